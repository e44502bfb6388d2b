"""The mass profile of a halo before and after baryonification (Arico et al. 2021).

Radii are in units of r200c and masses in units of M200c. Haloes run along the leading axes and
radii along the last.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax.scipy.special import erf

from emulator_core._jax.arrays import Array, ArrayLike
from emulator_core._jax.numerics import with_slope
from emulator_core.baryons.fractions import Fractions
from emulator_core.baryons.parameters import Baryons, ProfileConstants
from emulator_core.haloes.nfw import nfw_mass

#: The outer radii of the shells on which profiles are given.
RADII = np.geomspace(1e-3, 1.0, 80)

_EDGES = np.concatenate([[0.0], RADII])
_MIDDLES = (_EDGES[1:] + _EDGES[:-1]) / 2
_ESCAPE_RADIUS = 0.5 * np.sqrt(200.0)
_GALAXY_RADIUS = 0.015
#: Between these values of log_theta_out, feedback goes from a halo's edge into its surroundings.
_PAST_THE_EDGE = (0.2, 0.6)


class Profile(NamedTuple):
    """A baryonified halo: what stays inside r200c, and a Gaussian cloud of ejected gas."""

    retained: Array  # enclosed mass at RADII
    ejected: Array
    ejected_width: ArrayLike


def outreach(log_theta_out: ArrayLike) -> jax.Array:
    """How far feedback acts beyond haloes: a smooth step from 0 to 1.

    It is 0 while theta_out is within 1.6 r200c, about a halo's edge, and 1 from 4 r200c on.
    """
    start, end = _PAST_THE_EDGE
    x = jnp.clip((log_theta_out - start) / (end - start), 0, 1)
    return x**3 * (10 - 15 * x + 6 * x**2)


def grown_share(ejected: Array, baryons: Baryons, constants: ProfileConstants) -> jax.Array:
    """The share of its matter that a halo still gathers if feedback clears its surroundings.

    It is exp(-starvation log_theta_out `outreach` f_ejected). The rest stays in the ejected cloud.
    """
    cleared = baryons.log_theta_out * outreach(baryons.log_theta_out)
    return jnp.exp(-constants.starvation * cleared * ejected)


def _enclosed(density: Array) -> Array:
    """The share of the mass within `RADII`, from the density in the middle of each shell."""
    mass = jnp.cumsum(density * _MIDDLES**2 * np.diff(_EDGES), axis=-1)
    return mass / mass[..., -1:]


def _bound_gas(mass: Array, baryons: Baryons, constants: ProfileConstants) -> Array:
    """rho = (1 + x / theta_inn)^-b [1 + (x / theta_out)^2]^-2, b = max(3 - (M_inn/M)^0.31, -1)."""
    slope = jnp.maximum(3 - (10**baryons.log_m_inn / mass) ** 0.31, -1)
    inner = 1 + _MIDDLES / (constants.core * 10**baryons.log_theta_inn)
    outer = 1 + (_MIDDLES / 10**baryons.log_theta_out) ** 2
    return _enclosed(jnp.exp(-slope * jnp.log(inner)) / outer**2)


def cloud_mass(y: Array) -> Array:
    """The share of a Gaussian cloud that is within ``y`` times its width."""
    return erf(y / np.sqrt(2)) - np.sqrt(2 / np.pi) * y * jnp.exp(-(y**2) / 2)


def _relaxed(concentration: Array, share: Array, baryonic: Array, strength: ArrayLike) -> Array:
    """The enclosed collisionless mass once it has responded to the ``baryonic`` mass.

    A shell moves by r_f / r_i = 1 + strength [(M_i / M_f)^2 - 1], divided by its value at r200c
    so that the halo's edge stays where it is.
    """

    def expansion(initial: ArrayLike, baryonic: Array) -> Array:
        return 1 + strength * ((initial / (share * initial + baryonic)) ** 2 - 1)

    at_edge = expansion(1.0, baryonic[..., -1:])

    def mismatch(ln_ratio: Array) -> Array:
        initial = nfw_mass(RADII * jnp.exp(-ln_ratio), concentration)
        return ln_ratio - jnp.log(expansion(initial, baryonic) / at_edge)

    def newton_step(_: int, ln_ratio: Array) -> Array:
        value, slope = with_slope(mismatch, ln_ratio)
        return ln_ratio - value / slope

    start = jnp.zeros(jnp.broadcast_shapes(concentration.shape, baryonic.shape))
    ln_ratio = jax.lax.fori_loop(0, 3, newton_step, start)
    return share * nfw_mass(RADII * jnp.exp(-ln_ratio), concentration)


def galaxy_and_gas(
    mass: Array, fractions: Fractions, baryons: Baryons, constants: ProfileConstants
) -> tuple[Array, Array]:
    """The mass within `RADII` of the central galaxy, and of the gas that is not ejected.

    The galaxy has rho = x^-2 exp[-(x / 0.03)^2], and the reaccreted gas is a Gaussian shell at 0.3
    of width 0.1.
    """
    f = Fractions(*(share[..., None] for share in fractions))
    bound = f.bound * _bound_gas(mass[..., None], baryons, constants)
    reaccreted = f.reaccreted * _enclosed(np.exp(-(((_MIDDLES - 0.3) / 0.1) ** 2) / 2))
    return f.central * erf(RADII / (2 * _GALAXY_RADIUS)), bound + reaccreted


def baryonified_profile(
    mass: Array,
    concentration: Array,
    fractions: Fractions,
    baryons: Baryons,
    constants: ProfileConstants,
) -> Profile:
    """The profile of haloes of ``mass`` = M200c in Msun/h. Satellites follow the dark matter."""
    f = Fractions(*(share[..., None] for share in fractions))
    width = constants.ejection * 10**baryons.log_eta * _ESCAPE_RADIUS
    central, gas = galaxy_and_gas(mass, fractions, baryons, constants)
    collisionless = _relaxed(
        concentration[..., None],
        1 - f.central - f.bound - f.reaccreted - f.ejected,
        central + gas + f.ejected * cloud_mass(RADII / width),
        constants.relaxation,
    )
    return Profile(central + gas + collisionless, fractions.ejected, width)
