"""Neural networks: their file, their training, and the responses made from them."""
