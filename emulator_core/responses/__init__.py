"""The sources of S and R, all behind `Response`."""
