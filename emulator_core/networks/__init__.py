"""A dense network, its file and its trainer. Nothing here knows any physics."""
