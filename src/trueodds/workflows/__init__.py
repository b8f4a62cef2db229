"""The public verbs, from the input gate to a result."""
