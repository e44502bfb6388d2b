"""A response made of one network for S and one for R."""

import jax
import jax.numpy as jnp

from emulator_core.arrays import Array
from emulator_core.checks import Limit, limits
from emulator_core.emulator.inputs import bispectrum_inputs, point_inputs, power_inputs, taper
from emulator_core.emulator.network import Network
from emulator_core.emulator.response import Point, Response
from emulator_core.errors import InputError
from emulator_core.triangles import Sides

#: The `Network.quantity` of each statistic.
POWER, BISPECTRUM = "ln S / taper", "ln R / taper"


def evaluate_power(network: Network, k: Array, point: Point) -> jax.Array:
    """S. A wavenumber past the network's largest is held there."""
    k = jnp.minimum(k, network.bounds["k"][1])
    return jnp.exp(taper(k) * network(point_inputs(point) | power_inputs(k))[..., 0])


def evaluate_bispectrum(network: Network, sides: Sides, point: Point) -> jax.Array:
    """R. Each side past the network's largest is held there, which keeps the triangle closed."""
    longest, middle, shortest = (jnp.minimum(side, network.bounds["k"][1]) for side in sides)
    inputs = point_inputs(point) | bispectrum_inputs((longest, middle, shortest))
    return jnp.exp(taper(longest) * network(inputs)[..., 0])


class NetworkResponse(Response):
    """S and R from two networks, over the range that they share."""

    def __init__(self, name: str, power: Network, bispectrum: Network) -> None:
        bounds: dict[str, tuple[float, float]] = {}
        for network, quantity in [(power, POWER), (bispectrum, BISPECTRUM)]:
            if network.quantity != quantity:
                raise InputError(f"{name}: a network gives {network.quantity}, not {quantity}")
            for key, (low, high) in network.bounds.items():
                other = bounds.get(key, (low, high))
                bounds[key] = (max(low, other[0]), min(high, other[1]))
        del bounds["k"]
        reason = f"the range of the {name} response"
        redshifts = Limit("z", *bounds.pop("z"), reason)
        super().__init__(name, limits(bounds, reason), redshifts)
        self.networks = {"power": power, "bispectrum": bispectrum}

    def power_at(self, k: Array, point: Point) -> jax.Array:
        """See `evaluate_power`."""
        return evaluate_power(self.networks["power"], k, point)

    def bispectrum_at(self, sides: Sides, point: Point) -> jax.Array:
        """See `evaluate_bispectrum`."""
        return evaluate_bispectrum(self.networks["bispectrum"], sides, point)
