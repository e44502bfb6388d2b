"""Neural networks: their file, their inputs, training, and importing those of others."""
