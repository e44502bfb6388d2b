"""The lensing likelihood, and the ways in to it."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from bcm_likelihood.data_files import load_data
    from bcm_likelihood.likelihood import Likelihood

__all__ = ["Likelihood", "load_data"]
_MODULES = {"Likelihood": "likelihood", "load_data": "data_files"}


def __getattr__(name: str) -> Any:
    # Importing JAX takes a second, which `bcm --help` should not wait for.
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(f"{__name__}.{_MODULES[name]}"), name)
