"""The formats of survey files. Each is one file."""
