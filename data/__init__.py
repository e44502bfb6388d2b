"""Trained weights and the example data set."""
