"""Limber projection of the matter spectra to weak-lensing statistics."""
