"""The figures of the `bcm` commands."""
