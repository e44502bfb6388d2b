"""All that we use of Cobaya and that it does not promise. This is why its version is bounded."""

import sys
from collections.abc import Mapping

from cobaya.theory import Provider, Theory


def providers(provider: Provider) -> Mapping[str, Theory]:
    """The component that provides each product that something in the model requires."""
    return provider.requirement_providers


def response_being_installed() -> str:
    """Within ``is_installed``: the option ``response`` that `cobaya-install` has read, as text.

    Cobaya passes no options there, so it is taken from the installer's own variables. For any
    other caller this is "bacco", the one response that can be missing.
    """
    caller = sys._getframe(2).f_locals
    return str(caller["info"].get("response")) if caller.get("kind") == "theory" else "bacco"


def derived_by_class(classy: Theory) -> Mapping[str, float]:
    """The parameters that were requested of CLASS as derived, even those that are also inputs."""
    return classy.current_state["derived_extra"]


def input_names(code: Theory) -> list[str]:
    """The parameters of a Boltzmann code, with those of CAMB's transfer functions."""
    helper = getattr(code, "_camb_transfers", None)
    return [*code.input_params, *(helper.input_params if helper else ())]
