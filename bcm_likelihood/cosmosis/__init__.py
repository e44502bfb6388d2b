"""CosmoSIS modules. A pipeline names a one-line file that imports `setup` and `execute`."""
