"""How the shipped networks are made, and how responses are trained, fetched and fitted."""
