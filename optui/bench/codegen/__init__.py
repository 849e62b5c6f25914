"""Triton source for each kind of group. Shapes and tile sizes are written into it as literals."""
