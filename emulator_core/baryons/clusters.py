"""The gas and stars within r500c of groups and clusters, from the profiles behind S and R."""

from functools import cache, partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import numpy.typing as npt

from emulator_core._jax.arrays import Array, ArrayLike
from emulator_core._jax.checks import Checks, Limit, check_finite
from emulator_core._jax.execution import run_pointwise
from emulator_core._jax.numerics import lookup, with_slope
from emulator_core.baryons.fractions import mass_fractions
from emulator_core.baryons.halo_model import CALIBRATED, split_point
from emulator_core.baryons.parameters import BARYON_BOX, Baryons
from emulator_core.baryons.profiles import (
    RADII,
    baryonified_profile,
    cloud_mass,
    galaxy_and_gas,
    grown_share,
)
from emulator_core.baryons.ranges import levelled
from emulator_core.baryons.responses.direct import HaloModel
from emulator_core.cosmology.epochs import Epochs, epochs_at
from emulator_core.cosmology.linear import analytic_spectrum
from emulator_core.cosmology.parameters import Cosmology
from emulator_core.haloes.nfw import nfw_extent
from emulator_core.haloes.population import MASSES, haloes

_MASS = Limit("m500c", 1e11, 5e15, "the range of the halo fractions in Msun/h")
#: The mean density within r500c over that within r200c.
_DENSER = 500 / 200


class HaloFractions(NamedTuple):
    """Shares of the total mass within r500c."""

    gas: Array
    stars: Array

    @property
    def baryons(self) -> Array:
        """Both together."""
        return self.gas + self.stars


def _enclosed(
    mass: Array, concentration: Array, epoch: Epochs, cosmo: Cosmology, baryons: Baryons
) -> jax.Array:
    """All matter, the gas and the stars within `RADII`, as shares of the gravity-only M200c."""
    cosmic = cosmo.Omega_b / cosmo.Omega_m
    f = mass_fractions(mass, epoch.z[0], cosmic, baryons)
    retained, _, width = baryonified_profile(mass, concentration, f, baryons, CALIBRATED)
    galaxy, gas = galaxy_and_gas(mass, f, baryons, CALIBRATED)
    satellites = (retained - galaxy - gas) * f.satellites / (1 - cosmic + f.satellites)
    # What a starved halo does not gather lies in its cloud, and has formed no stars.
    grown, cloud = grown_share(f.ejected, baryons, CALIBRATED), cloud_mass(RADII / width)
    _, whole = nfw_extent(concentration, epoch.Omega_m[0])
    return jnp.stack(
        [
            grown * retained + cloud * (grown * f.ejected + (1 - grown) * whole),
            grown * gas + cloud * (grown * f.ejected + (1 - grown) * whole * cosmic),
            grown * (galaxy + satellites),
        ]
    )


def _within_r500(enclosed: Array) -> jax.Array:
    """``enclosed`` at the radius where the mean density of all matter is 500 times critical."""
    excess = jnp.log(enclosed[0] / (_DENSER * RADII**3))
    place = jnp.sum(excess > 0) - 0.5
    for _ in range(2):
        value, slope = with_slope(lambda x: lookup(excess, x), place)
        place -= value / slope
    return lookup(enclosed, place)


def _of_one_halo(m500c: Array, epoch: Epochs, cosmo: Cosmology, baryons: Baryons) -> jax.Array:
    """Find the gravity-only M200c that feedback turns into ``m500c``, and give its fractions."""
    ln_concentration = jnp.log(haloes(epoch, cosmo).concentration)

    def within(ln_mass: Array) -> jax.Array:
        place = (ln_mass - np.log(MASSES[0])) / np.log(MASSES[1] / MASSES[0])
        concentration = jnp.exp(lookup(ln_concentration, place))
        return _within_r500(_enclosed(jnp.exp(ln_mass), concentration, epoch, cosmo, baryons))

    def newton_step(ln_mass: jax.Array, _: None) -> tuple[jax.Array, jax.Array]:
        shares, slopes = with_slope(within, ln_mass)
        mismatch = ln_mass + jnp.log(shares[0] / m500c)
        return ln_mass - mismatch / (1 + slopes[0] / shares[0]), shares[1:] / shares[0]

    return jax.lax.scan(newton_step, jnp.log(1.6 * m500c), length=6)[1][-1]


@cache
def _model() -> HaloModel:
    return HaloModel()


@jax.jit
def checked_fractions(
    m500c: Array, z: Array, cosmo: Cosmology, baryons: Baryons
) -> tuple[jax.Array, Checks]:
    """`halo_fractions` as [halo, (gas, stars)] for one-dimensional arrays, and its checks."""
    m500c, z = jnp.broadcast_arrays(m500c, z)
    point, checks = _model().prepare(z, cosmo, baryons)
    cold, evolved = split_point(levelled(point)[0])
    linear = analytic_spectrum(cold)

    def one(m500c: Array, z: Array, now: dict[str, ArrayLike]) -> jax.Array:
        return _of_one_halo(m500c, epochs_at(z[None], cold, linear), cold, Baryons(now))

    values = jax.vmap(one)(m500c, z, {name: evolved.given[name] for name in BARYON_BOX})
    return values, _MASS.check(m500c) + checks + check_finite("the halo fractions", values)


def _column(index: int, *arguments: object) -> tuple[Array, Checks]:
    values, checks = checked_fractions(*arguments)
    return values[:, index], checks


_COLUMNS = (partial(_column, 0), partial(_column, 1))


def halo_fractions(
    m500c: npt.ArrayLike, z: npt.ArrayLike, cosmo: Cosmology, baryons: Baryons
) -> HaloFractions:
    """M_gas / M500c and M_stars / M500c within r500c, in the model behind the `halo` response.

    The halo has the median concentration. Its gas includes what of the ejected cloud lies within
    r500c, and its stars include satellites. The fractions are not divided by Omega_b / Omega_m.

    Args:
        m500c: The true mass of all matter within r500c, after feedback, in Msun/h.
        z: The redshift. It broadcasts with ``m500c`` as in NumPy.
        cosmo: The cosmology.
        baryons: The feedback parameters, whose slopes are applied.

    Raises:
        OutOfRangeError: If a mass or a parameter is out of range. Traced input gives NaN.
    """
    points, context = {"m500c": m500c, "z": z}, (Cosmology.expect(cosmo), Baryons.expect(baryons))
    return HaloFractions(*(run_pointwise(x, points, *context, block_sizes=(16,)) for x in _COLUMNS))
