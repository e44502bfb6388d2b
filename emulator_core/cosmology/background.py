"""Expansion, distances and growth of a flat w0waCDM universe."""

import jax.numpy as jnp
import numpy as np
from numpy.polynomial import legendre

from emulator_core._jax.arrays import Array, ArrayLike, Floats
from emulator_core._jax.numerics import gauss_legendre, lookup, matmul
from emulator_core.cosmology.grids import DISTANCE_EPOCHS, epoch_position
from emulator_core.cosmology.parameters import Cosmology

#: c / H0 in Mpc/h.
HUBBLE_DISTANCE = 2997.92458
#: Omega h^2 of photons at 2.7255 K, and of N_eff = 3.044 relativistic neutrinos.
PHOTON_DENSITY = 2.47298e-5
NEUTRINO_DENSITY = 3.044 * 7 / 8 * (4 / 11) ** (4 / 3) * PHOTON_DENSITY


def _dark_energy_scaling(ln_a: ArrayLike, cosmo: Cosmology) -> Array:
    return jnp.exp(-3 * (1 + cosmo.w0 + cosmo.wa) * ln_a + 3 * cosmo.wa * jnp.expm1(ln_a))


def equation_of_state(ln_a: ArrayLike, cosmo: Cosmology) -> Array:
    """w(a) = w0 + wa (1 - a)."""
    return cosmo.w0 - cosmo.wa * jnp.expm1(ln_a)


def matter_fraction(ln_a: ArrayLike, cosmo: Cosmology) -> Array:
    """Omega_m(a), leaving out radiation as the fitting formulas that use it do."""
    matter = cosmo.Omega_m * jnp.exp(-3 * ln_a)
    return matter / (matter + (1 - cosmo.Omega_m) * _dark_energy_scaling(ln_a, cosmo))


def expansion_rate(ln_a: ArrayLike, cosmo: Cosmology) -> Array:
    """H(a) / H0, with radiation, and massive neutrinos passing from radiation to matter."""
    while_light = NEUTRINO_DENSITY * cosmo.num_massive_neutrinos / 3 / cosmo.h**2
    massless = (PHOTON_DENSITY + NEUTRINO_DENSITY) / cosmo.h**2 - while_light

    def without_dark_energy(a: ArrayLike) -> Array:
        massive = jnp.hypot(while_light, cosmo.Omega_nu * a)
        return (cosmo.Omega_cold * a + massive + massless) / a**4

    dark_energy = (1 - without_dark_energy(1.0)) * _dark_energy_scaling(ln_a, cosmo)
    return jnp.sqrt(without_dark_energy(jnp.exp(ln_a)) + dark_energy)


def distance_table(cosmo: Cosmology) -> Array:
    """chi / ln(1 + z) in Mpc/h on `DISTANCE_EPOCHS`, where chi = c Int dz / H.

    A `LinearTable`'s distances take over where it has them, and set the scale beyond.
    """
    nodes, weights = gauss_legendre(0, 1, 16)
    x = np.outer(DISTANCE_EPOCHS, nodes)
    own = HUBBLE_DISTANCE * matmul(np.exp(x) / expansion_rate(-x, cosmo), weights)
    if cosmo.linear is None or cosmo.linear.reduced_distance is None:
        return own
    last = np.searchsorted(DISTANCE_EPOCHS, np.log1p(cosmo.linear.z_max)) + 1
    return own * (cosmo.linear.reduced_distance / own)[np.minimum(np.arange(len(own)), last)]


def comoving_distance(z: ArrayLike, table: Array) -> Array:
    """chi(z) in Mpc/h from a `distance_table`."""
    return jnp.log1p(z) * lookup(table, epoch_position(z))


def _antiderivatives(nodes: Floats, points: Floats, order: int) -> Floats:
    """The matrix from values at ``nodes`` to their integral from -1, taken ``order`` times."""
    coefficients = np.linalg.inv(legendre.legvander(nodes, len(nodes) - 1))
    return np.asarray(
        legendre.legval(points, legendre.legint(coefficients, order, lbnd=-1)), float
    ).T


def growth(epochs: Floats, cosmo: Cosmology, start: float = 1e-3, slope: ArrayLike = 0.0) -> Array:
    """The growth D of matter without radiation or free streaming, equal to a at a = ``start``.

    With G = D / a and primes for d/dln a, G'' + (4 + H'/H) G' + (3 + H'/H - 3 Omega_m(a) / 2) G
    = 0. It is solved for G'' by collocation and read at ``epochs`` = ln(1 + z). G' starts at
    ``slope``.
    """
    nodes, _ = gauss_legendre(-1, 1, 40)
    half = -np.log(start) / 2
    ln_a = half * (nodes - 1)
    dark = 1 - matter_fraction(ln_a, cosmo)
    w = equation_of_state(ln_a, cosmo)
    friction, restoring = 2.5 - 1.5 * w * dark, 1.5 * (1 - w) * dark
    system = (
        np.eye(len(nodes))
        + friction[:, None] * half * _antiderivatives(nodes, nodes, 1)
        + restoring[:, None] * half**2 * _antiderivatives(nodes, nodes, 2)
    )
    curvature = jnp.linalg.solve(
        system, -restoring * (1 + slope * (ln_a + 2 * half)) - friction * slope
    )
    twice = half**2 * _antiderivatives(nodes, 1 - epochs / half, 2)
    return np.exp(-epochs) * (1 + slope * (2 * half - epochs) + matmul(twice, curvature))
