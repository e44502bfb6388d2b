"""The models of S and R. Each is one file, with a subclass of `Response`."""
