"""Parameters in, predictions out: matter spectra and lensing statistics with baryons."""

import lazy_loader

# Imported now, so that it notices a fork after JAX has run.
from emulator_core._jax import internals  # noqa: F401

# The public names are in __init__.pyi. Each is imported when it is first used.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
