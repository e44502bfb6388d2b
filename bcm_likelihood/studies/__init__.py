"""Analyses that take many runs: the paper's forecast, and contamination by baryons."""
