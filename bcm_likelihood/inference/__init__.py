"""Priors, the posterior, and what is made of it: Fisher matrices, chains and emulators."""
