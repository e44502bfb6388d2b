"""Every option, typed, in one place. Python, Cobaya, CosmoSIS and the command all read these."""
