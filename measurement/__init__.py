"""Simulations and maps in, numbers out."""
