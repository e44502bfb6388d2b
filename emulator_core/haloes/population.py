"""The abundance, bias and concentration of haloes defined by M200c."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from emulator_core._jax.arrays import Array, ArrayLike
from emulator_core._jax.numerics import lookup, matmul, with_slope
from emulator_core.cosmology.epochs import Epochs
from emulator_core.cosmology.parameters import Cosmology
from emulator_core.cosmology.variance import top_hat_weights

#: In h^2 Msun / Mpc^3.
CRITICAL_DENSITY = 2.77536627e11
_COLLAPSE = 1.686
#: Of concentrations at a given mass, in dex.
CONCENTRATION_SCATTER = 0.16

_LN_MASS_EDGES = np.linspace(np.log(1e10), np.log(1e16), 49)
MASSES = np.exp((_LN_MASS_EDGES[1:] + _LN_MASS_EDGES[:-1]) / 2)

_LN_K = np.linspace(np.log(1e-4), np.log(2e3), 512)
_LN_R = np.linspace(np.log(0.1), np.log(100.0), 32)

#: Table 2 of Tinker et al. (2008): overdensity against the mean, then A, a, b and c.
_TINKER = np.array(
    [
        [200, 300, 400, 600, 800, 1200, 1600, 2400, 3200],
        [0.186, 0.200, 0.212, 0.218, 0.248, 0.255, 0.260, 0.260, 0.260],
        [1.47, 1.52, 1.56, 1.61, 1.87, 2.13, 2.30, 2.53, 2.66],
        [2.57, 2.25, 2.05, 1.87, 1.59, 1.51, 1.46, 1.44, 1.41],
        [1.19, 1.27, 1.34, 1.45, 1.58, 1.80, 1.97, 2.24, 2.44],
    ]
)


class Haloes(NamedTuple):
    """A population at one redshift, with one entry for each bin of mass."""

    mass: Array  # M200c in Msun/h
    density: Array  # number in the bin per (Mpc/h)^3
    radius: Array  # comoving r200c in Mpc/h
    concentration: Array  # median
    b1: Array
    b2: Array


def _multiplicity(sigma: Array, overdensity: Array, z: ArrayLike) -> jax.Array:
    """f(sigma) of Tinker et al. (2008), Eqs. 3 and 5-8."""
    big_a, a, b, c = (jnp.interp(jnp.log(overdensity), np.log(_TINKER[0]), x) for x in _TINKER[1:])
    b *= (1 + z) ** -(10 ** -((0.75 / jnp.log10(overdensity / 75)) ** 1.2))
    power_law = (sigma / b) ** (-a * (1 + z) ** -0.06) + 1
    return big_a * (1 + z) ** -0.14 * power_law * jnp.exp(-c / sigma**2)


def _bias(nu: Array, overdensity: Array) -> jax.Array:
    """Tinker et al. (2010), Eq. 6 and Table 2."""
    y = jnp.log10(overdensity)
    cut, a = jnp.exp(-((4 / y) ** 4)), 0.44 * y - 0.88
    low = (1 + 0.24 * y * cut) * nu**a / (nu**a + _COLLAPSE**a)
    return 1 - low + 0.183 * nu**1.5 + (0.019 + 0.107 * y + 0.19 * cut) * nu**2.4


def _concentration(nu: Array, slope: Array) -> Array:
    """Diemer & Kravtsov (2015), Eqs. 9-10, with the constants of Diemer & Joyce (2019)."""
    x = nu / (7.28 + 1.56 * slope)
    return (6.58 + 1.27 * slope) / 2 * (x**-1.08 + x**1.77)


def halo_radius(mass: Array, Omega_m: ArrayLike, Omega_m_then: ArrayLike) -> Array:
    """The comoving r200c in Mpc/h of M200c in Msun/h, given Omega_m today and at its time."""
    return (3 * mass * Omega_m_then / (800 * np.pi * CRITICAL_DENSITY * Omega_m)) ** (1 / 3)


def haloes(epoch: Epochs, cosmo: Cosmology) -> Haloes:
    """Haloes from 1e10 to 1e16 Msun/h at one epoch; b2(b1) is from Lazeyras et al. (2016)."""
    mean_density = CRITICAL_DENSITY * cosmo.Omega_m
    overdensity = 200 / epoch.Omega_m[0]

    def ln_power(ln_k: Array) -> jax.Array:
        return epoch.ln_linear_power(ln_k[:, None])[:, 0]

    def ln_sigma_at(ln_r: Array) -> jax.Array:
        variance = matmul(top_hat_weights(_LN_K, np.exp(_LN_R)), jnp.exp(ln_power(_LN_K)))
        return lookup(jnp.log(variance) / 2, (ln_r - _LN_R[0]) / (_LN_R[1] - _LN_R[0]))

    ln_lagrangian = jnp.log(3 * MASSES / (4 * np.pi * mean_density)) / 3
    ln_sigma, d_ln_sigma = with_slope(ln_sigma_at, ln_lagrangian)
    _, slope = with_slope(ln_power, np.log(2 * np.pi) - ln_lagrangian)
    sigma = jnp.exp(ln_sigma)
    per_ln_mass = _multiplicity(sigma, overdensity, epoch.z[0]) * -d_ln_sigma / 3
    b1 = _bias(_COLLAPSE / sigma, overdensity)
    return Haloes(
        mass=MASSES,
        density=per_ln_mass * np.diff(_LN_MASS_EDGES) * mean_density / MASSES,
        radius=halo_radius(MASSES, cosmo.Omega_m, epoch.Omega_m[0]),
        concentration=_concentration(_COLLAPSE / sigma, slope),
        b1=b1,
        b2=0.412 - 2.143 * b1 + 0.929 * b1**2 + 0.008 * b1**3,
    )
