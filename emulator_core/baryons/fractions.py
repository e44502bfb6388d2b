"""How a halo's baryons divide between stars and gas (Arico et al. 2021, arXiv:2009.14225)."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from emulator_core._jax.arrays import Array, ArrayLike
from emulator_core.baryons.parameters import Baryons

_LN10 = np.log(10.0)
#: Satellites take the centrals' M1, epsilon, alpha, gamma and delta times these.
_SATELLITE_FACTORS = (1.59, 0.2, 0.16, 1.67, 0.99)


class Fractions(NamedTuple):
    """Shares of M200c. Together they are the cosmic baryon fraction."""

    central: Array
    satellites: Array
    bound: Array
    reaccreted: Array
    ejected: Array


def _stellar_fraction(
    mass: Array, m1: Array, epsilon: Array, alpha: Array, gamma: Array, delta: Array
) -> jax.Array:
    """f = epsilon (M1 / M) 10^[g(x) - g(0)] with x = log10(M / M1), from Behroozi et al. (2013)."""

    def g(x: ArrayLike) -> jax.Array:
        rise = (jax.nn.softplus(x) / _LN10) ** gamma * jax.nn.sigmoid(-(10.0**-x))
        return delta * rise - jax.nn.softplus(_LN10 * alpha * x) / _LN10

    return epsilon * m1 / mass * 10 ** (g(jnp.log10(mass / m1)) - g(0.0))


def mass_fractions(mass: Array, z: ArrayLike, cosmic: ArrayLike, baryons: Baryons) -> Fractions:
    """The fractions in haloes of ``mass`` = M200c in Msun/h, for ``cosmic`` = Omega_b / Omega_m.

    Of the gas, 1 / (1 + (M_c / M)^beta) stays in the halo (the paper's Eq. 1, with a plus).
    Stars are capped at the cosmic fraction, and reaccreted gas at the gas that stays.
    """
    past = 1 / (1 + z) - 1
    nu = jnp.exp(-4 / (1 + z) ** 2)
    centrals = (
        10 ** (baryons.log_m1 + nu * (-1.793 * past - 0.251 * z)),
        0.023 * 10 ** (-0.006 * nu * past - 0.119 * past),
        -1.779 + 0.731 * nu * past,
        0.547 + nu * (1.319 * past + 0.279 * z),
        4.394 - 0.043 * nu * past,
    )
    central = _stellar_fraction(mass, *centrals)
    satellites = _stellar_fraction(
        mass, *(x * factor for x, factor in zip(centrals, _SATELLITE_FACTORS, strict=True))
    )
    cap = jnp.minimum(1, cosmic / (central + satellites))
    gas = jnp.maximum(cosmic - central - satellites, 0)
    kept = gas / (1 + (10**baryons.log_mc / mass) ** (10**baryons.log_beta))
    reaccreted = jnp.minimum((gas - kept) / (1 + (1e16 / mass) ** 2), kept)
    return Fractions(cap * central, cap * satellites, kept - reaccreted, reaccreted, gas - kept)
