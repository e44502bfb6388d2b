"""The lensing likelihood, and the ways in to it."""

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from bcm_likelihood.likelihood import Likelihood

__all__ = ["Likelihood"]


def __getattr__(name: str) -> Any:
    # Importing JAX takes a second, which `bcm --help` should not wait for.
    if name == "Likelihood":
        from bcm_likelihood.likelihood import Likelihood

        return Likelihood
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
