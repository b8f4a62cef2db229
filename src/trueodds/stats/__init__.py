"""Statistics of a tally."""
