"""The likelihood: its forms, its compression, and the independence of data sets."""
