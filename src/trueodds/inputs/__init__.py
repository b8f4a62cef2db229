"""The input gate: what users bring is checked here, once."""
