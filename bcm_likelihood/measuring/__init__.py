"""From the settings of `bcm measure` and `bcm campaign` to their results."""
