"""Simulation boxes: painting, P and B, rescaling and baryonification."""
