"""The command line: one thin module per command, with heavy libraries imported late."""
