"""The SoC and environment panels: a summary beside the table, and a full page one key away."""
