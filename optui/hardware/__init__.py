"""Chip specifications, and finding out which chip a capture or a host has."""
