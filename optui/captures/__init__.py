"""Finding captures on disk, telling their state, and grouping them into runs."""
