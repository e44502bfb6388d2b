"""The abundance, bias and profile of haloes without baryons."""
