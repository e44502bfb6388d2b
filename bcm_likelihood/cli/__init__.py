"""The `bcm` command."""
