"""Calibration methods: each turns a tally, or a matrix of class scores, into a map."""
