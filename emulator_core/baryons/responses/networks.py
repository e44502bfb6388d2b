"""A response made of one network for S and one for R."""

from collections.abc import Callable
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np

from emulator_core._jax.arrays import Array
from emulator_core._jax.numerics import fractional_index, lookup_each
from emulator_core.baryons.networks.inputs import PARAMETERS, point_inputs, taper, wave_inputs
from emulator_core.baryons.responses.base import Response, Values, shared_bounds, within_k_range
from emulator_core.errors import InputError, refuse_unknown
from emulator_core.networks.network import Network
from emulator_core.triangles import Waves

#: The file of each statistic in a response's folder.
FILES = {"S": "power.npz", "R": "bispectrum.npz"}
#: What a network may put out, with {} for S or R, and how to undo that given the longest side.
QUANTITIES: dict[str, Callable[[Array, Array], Array]] = {
    "{}": lambda y, _: y,
    "ln {}": lambda y, _: jnp.exp(y),
    "log10 {}": lambda y, _: jnp.exp(np.log(10) * y),
    "ln {} / taper": lambda y, k: jnp.exp(taper(k) * y),
}
_DECODERS = {form.format(x): (x, undo) for form, undo in QUANTITIES.items() for x in FILES}


def symbol_of(network: Network) -> str:
    """Whether ``network`` gives S or R. Raises unless it has all that a response needs."""
    refuse_unknown([network.quantity], _DECODERS, "quantity for a response")
    symbol = _DECODERS[network.quantity][0]
    waves = (np.ones(()),) * (1 if symbol == "S" else 3)
    # Tracing lists the names without computing anything.
    known = jax.eval_shape(
        lambda: point_inputs(dict.fromkeys(PARAMETERS, 1.0)) | wave_inputs(waves)
    )
    refuse_unknown(network.inputs, known, f"input of a network for {symbol}")
    refuse_unknown(network.bounds, [x for x in PARAMETERS if x != "a"] + ["k"], "bound")
    for name in ("k", "z"):
        if name not in network.bounds:
            raise InputError(f"The network for {symbol} has no bounds on {name}")
    if network.output_mean.size != (1 if network.output_k is None else network.output_k.size):
        raise InputError(f"The network for {symbol} has {network.output_mean.size} outputs, not 1")
    return symbol


def evaluate(network: Network, waves: Waves, point: Values) -> Array:
    """S or R from one network."""

    def inside(waves: Waves) -> Array:
        output = network(point_inputs(point) | wave_inputs(waves))
        if network.output_k is None:
            value = output[..., 0]
        else:
            value = lookup_each(
                output, fractional_index(jnp.log(waves[0]), np.log(network.output_k))
            )
        return _DECODERS[network.quantity][1](value, waves[0])

    return within_k_range(inside, waves, *network.bounds["k"])


def networks_in(folder: Path) -> list[Network]:
    """Those of `FILES` that ``folder`` holds."""
    return [Network.load(folder / file) for file in FILES.values() if (folder / file).exists()]


class NetworkResponse(Response):
    """S and R from networks, over the range that they share.

    Attributes:
        networks: The network for "S", for "R", or both.
    """

    def __init__(self, name: str, *networks: Network) -> None:
        self.networks = {symbol_of(network): network for network in networks}
        if not 0 < len(self.networks) == len(networks):
            raise InputError(
                f"{name} must hold {' or '.join(FILES.values())}, one for S and one for R"
            )
        bounds = shared_bounds(*(network.bounds for network in networks))
        del bounds["k"]
        super().__init__(name, bounds, tuple(self.networks))
        if "R" in self.networks:
            self.shapes = self.networks["R"].provenance.get("shapes", {})

    def evaluate(self, waves: Waves, point: Values) -> Array:
        """From the network for this statistic."""
        return evaluate(self.networks["S" if len(waves) == 1 else "R"], waves, point)
