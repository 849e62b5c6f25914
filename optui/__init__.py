"""Live profiling and tuning in the terminal, for Ascend NPUs and GPUs."""
