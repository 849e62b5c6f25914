"""Rules that turn a capture into findings. docs/advice.md gives each rule's thresholds."""
