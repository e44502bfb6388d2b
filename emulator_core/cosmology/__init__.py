"""Gravity only: background, linear spectrum, Halofit and BiHalofit."""
