"""What networks for S and R read, their training tables, and other codes' files of them."""
