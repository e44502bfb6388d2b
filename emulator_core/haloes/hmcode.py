"""The haloes of HMcode-2020 (Mead et al. 2021, arXiv:2009.01858), on few masses and redshifts.

Its P without baryons and its feedback both rest on them. Where the paper leaves a choice, this
follows CAMB.
"""

from functools import cache
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax.scipy.stats import norm

from emulator_core._jax.arrays import Array, ArrayLike, Floats
from emulator_core._jax.numerics import (
    lookup,
    lookup_columns,
    lookup_few,
    matmul,
    spline_basis,
    with_slope,
)
from emulator_core.cosmology.background import matter_fraction
from emulator_core.cosmology.epochs import at_redshifts
from emulator_core.cosmology.grids import EPOCHS, LN_X, wavenumber_position
from emulator_core.cosmology.parameters import Cosmology
from emulator_core.cosmology.universe import Universe
from emulator_core.cosmology.variance import top_hat_weights
from emulator_core.haloes.collapse import HISTORY, spherical_collapse
from emulator_core.haloes.nfw_window import nfw_window

#: The `EPOCHS` at which haloes are tabulated. They are closer where dark energy sets in.
COLUMNS = np.array([0, 2, 5, 8, 12, 16, 21, 26, 32])
HALO_EPOCHS = EPOCHS[COLUMNS]
#: ln k in h/Mpc at which one-halo terms are tabulated. Beyond, they are power laws.
LN_K = np.log(0.01) + 0.44 * np.arange(32)

_INDEX = np.arange(40.0)
#: ln(R / r_s) of the Lagrangian radii, for masses from about 1 to 1e18 Msun/h. Their steps narrow
#: from 0.9 to 0.23 towards the clusters.
_LN_R = 0.15 - 0.23 * _INDEX[::-1] - 4.7 * np.exp(-_INDEX / 7)
_STEPS = 0.23 + 4.7 / 7 * np.exp(-_INDEX / 7)
#: A halo has formed once this share of its mass has collapsed.
_SEED = 0.01
#: CAMB continues the linear spectrum as a power law beyond this ln k.
_LN_K_LAST = np.log(100.0)
#: Neutrinos that still cluster at this k in h/Mpc count as cold matter, as from CAMB 2.1 on.
_K_HALOES = 3.0


class Population(NamedTuple):
    """Haloes as [mass, epoch], and the field that they form from as [epoch], on `HALO_EPOCHS`."""

    ln_radius: Array  # Lagrangian, in Mpc/h, as [mass, 1]
    ln_virial_radius: Array  # comoving, in Mpc/h
    ln_peak_height: Array  # nu = delta_c / sigma
    ln_concentration: Array  # without its amplitude B
    weight: Array  # n M^2 / rho^2 of each bin in (Mpc/h)^3, over exp(ln_rarity)
    ln_rarity: Array  # kept apart, since it may underflow
    cold_share: Array  # of the matter, which haloes can hold
    ln_sigma8: Array  # of cold matter
    n_eff: Array  # -3 - dln sigma^2 / dln R where nu = 1

    def window(self, ln_k: Floats, amplitude: ArrayLike, bloating: ArrayLike = 0.0) -> jax.Array:
        """W(nu^eta k)[k, mass, epoch] for eta = ``bloating`` and B = ``amplitude``."""
        ln_size = self.ln_virial_radius + bloating * self.ln_peak_height
        return nfw_window(ln_k[:, None, None] + ln_size, self.ln_concentration + jnp.log(amplitude))

    def ln_one_halo(self, windows: Array) -> jax.Array:
        """ln Int dM n(M) (M / rho)^2 ``windows`` in (Mpc/h)^3 as [k, epoch].

        A spline halves the steps in k, so that a look-up is accurate enough.
        """
        count = len(windows)
        refine = spline_basis(np.arange(0.0, 2 * count, 2))(np.arange(2 * count - 1))
        # XLA sums over a middle axis several times faster as a matrix product.
        weights = self.weight[..., None] * np.eye(len(HALO_EPOCHS))
        summed = matmul(windows.reshape(count, -1), weights.reshape(self.weight.size, -1))
        return matmul(refine, jnp.log(summed)) + self.ln_rarity


def to_redshifts(table: Array, z: Array) -> jax.Array:
    """Interpolate ``table[i, epoch]`` from `HALO_EPOCHS` to the one-dimensional ``z``."""
    return at_redshifts(matmul(table, spline_basis(HALO_EPOCHS)(EPOCHS).T), z)


def damped_one_halo(ln_table: Array, ln_k: Array, ln_sigma8: Array) -> jax.Array:
    """ln P_1h at ``ln_k[..., z]`` from `ln_one_halo`'s table, falling as k^4 below k*."""
    ln_k_star = np.log(0.05618) - 1.013 * ln_sigma8
    ln_power = lookup_columns(ln_table, 2 * (ln_k - LN_K[0]) / (LN_K[1] - LN_K[0]))
    return ln_power - jnp.log(1 + jnp.exp(4 * (ln_k_star - ln_k)))


@cache
def _variance_weights() -> Floats:
    """From Delta^2 on `LN_X` to sigma^2(R), its slope -d/dln R, and sigma^2 of the seeds."""
    fine = np.arange(LN_X[0], LN_X[-1], 0.005)
    basis = spline_basis(LN_X)
    whole, seed = (
        top_hat_weights(fine, np.exp(_LN_R) * share ** (1 / 3)) * 2 * np.pi**2 * np.exp(-3 * fine)
        for share in (1, _SEED)
    )
    values = basis(fine)
    return np.concatenate([whole @ values, whole @ basis(fine, 1), seed @ values])


def _clustered_share(k: ArrayLike, cosmo: Cosmology) -> Array:
    """delta / delta_cold on `HALO_EPOCHS`, along a last axis.

    The neutrinos' contrast falls below delta beyond their free-streaming scale k_fs. The form is
    about 1 / (1 + k / k_fs)^2, with constants fitted to CAMB's transfer functions.
    """
    mass, f_nu = cosmo.m_nu / cosmo.num_massive_neutrinos, cosmo.Omega_nu / cosmo.Omega_m
    k_fs = 1.51 * mass * jnp.sqrt(cosmo.Omega_m * np.exp(-HALO_EPOCHS))
    lag = 1.91 * matter_fraction(-HALO_EPOCHS, cosmo) ** -0.116
    return (1 - f_nu) / (1 - f_nu * k_fs**2 / (k_fs**2 + lag * k_fs * k + 1.75 * k**2))


def _ln_baryon_pressure(ln_k: Array, cosmo: Cosmology) -> Array:
    """What the embedded ln P lacks of the baryons' Jeans damping, which grows as k^2.

    It has the damping to 55 h/Mpc, and its tangent beyond. The rest, fitted to CAMB's, is under 3%
    at 100 h/Mpc. But it sets the slope there, and so n_eff in a field that is barely nonlinear.
    """
    beyond = 2 * jnp.clip(ln_k - np.log(55.0), 0, 1)
    return -0.0075 * cosmo.Omega_b / cosmo.Omega_m**2 * (jnp.exp(beyond) - 1 - beyond)


def _cold_variance_per_ln_k(universe: Universe) -> jax.Array:
    """Delta^2[k, epoch] of cold matter on `LN_X`."""
    linear = universe.linear
    ln_k, ln_power = LN_X - linear.ln_horizon, linear.ln_power[:, COLUMNS]
    if universe.cosmo.linear is None:
        ln_power += _ln_baryon_pressure(ln_k, universe.cosmo)[:, None]
    ends = wavenumber_position(_LN_K_LAST - np.array([0.02, 0.0]) + linear.ln_horizon)
    before, last = lookup(ln_power.T, ends).T
    beyond = (ln_k - _LN_K_LAST)[:, None]
    ln_power = jnp.where(beyond > 0, last + (last - before) / 0.02 * beyond, ln_power)
    clustered = _clustered_share(jnp.minimum(jnp.exp(ln_k), _K_HALOES)[:, None], universe.cosmo)
    return jnp.exp(ln_power + 3 * ln_k[:, None]) / (2 * np.pi**2 * clustered**2)


def _position_of(value: Array, falling: Array) -> Array:
    """The fractional index at which each column of ``falling`` equals ``value[..., column]``."""
    passed = (falling[:-1] - value[..., None, :]) * (1 / (falling[:-1] - falling[1:]))
    guess = jnp.clip(passed, 0, 1).sum(axis=-2)  # Linear interpolation, then a step of Newton's.
    found, slope = with_slope(lambda x: lookup_columns(falling, x), guess)
    return guess + (value - found) / slope


def _rounded_ramp(x: Array, width: float = 0.08) -> jax.Array:
    """max(x, 0) without its corner but with its integral, which few masses then suffice for."""
    return x * norm.cdf(x / width) + width / 2 * norm.pdf(x / width)


def population(universe: Universe) -> Population:
    """Sheth & Tormen's (1999) mass function, and the concentrations of Bullock et al. (2001)."""
    cold_share = _clustered_share(_K_HALOES, universe.cosmo)
    collapse = spherical_collapse(HALO_EPOCHS, universe.cosmo, 1 - cold_share)
    variances = matmul(_variance_weights(), _cold_variance_per_ln_k(universe))
    variance, fall, of_seed = jnp.split(variances, 3)
    ln_radius, ln_sigma = _LN_R + universe.linear.ln_horizon, jnp.log(variance) / 2
    ln_threshold, steepness = jnp.log(collapse.threshold), fall / variance / 2

    # A halo that would form in the future forms now.
    ln_growth_since = _rounded_ramp(jnp.log(of_seed) / 2 - ln_threshold)
    ln_growth_then = (collapse.ln_growth - ln_growth_since)[..., None]
    formation = HISTORY[1] * _position_of(ln_growth_then, collapse.ln_history[:, None])[..., 0]

    ln_nu = ln_threshold - ln_sigma
    square = 0.707 * jnp.exp(2 * ln_nu)
    per_ln_nu = 0.21616 * (1 + square**-0.3) * jnp.exp(ln_nu - (square - square[0]) / 2)
    volume = 4 * np.pi / 3 * jnp.exp(3 * ln_radius)

    at_8 = _position_of(-np.log([8.0]), -ln_radius[:, None])
    nonlinear = _position_of(jnp.minimum(ln_threshold, ln_sigma[0]), ln_sigma)
    return Population(
        ln_radius=ln_radius[:, None],
        ln_virial_radius=ln_radius[:, None] - jnp.log(collapse.overdensity) / 3,
        ln_peak_height=ln_nu,
        ln_concentration=formation - HALO_EPOCHS + collapse.ln_dark_energy_factor,
        weight=per_ln_nu * steepness * (volume * _STEPS)[:, None],
        ln_rarity=-square[0] / 2,
        cold_share=cold_share,
        ln_sigma8=lookup_few(ln_sigma.T, at_8)[:, 0],
        n_eff=2 * lookup_columns(steepness, nonlinear) - 3,
    )
