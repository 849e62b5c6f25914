"""Pure functions over the task table."""
