"""Fitted maps: immutable data with one formula each. Predicting needs NumPy alone."""
