"""Plumbing for files: archives, text tables and typed settings."""
