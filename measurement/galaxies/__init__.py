"""Shear statistics of galaxy catalogues."""
