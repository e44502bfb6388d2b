"""Sources, the rows of a data vector, and their files."""
