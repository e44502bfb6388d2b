"""Plumbing for JAX: array types, precision, range checks, numerics and the cache."""
