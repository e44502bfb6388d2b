"""How each shipped network is made."""
