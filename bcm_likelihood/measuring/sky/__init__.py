"""From the settings of `bcm measure sky` to a data set."""
