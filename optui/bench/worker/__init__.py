"""What runs in the user's Python. It needs the standard library, torch and Triton, and nothing else."""
