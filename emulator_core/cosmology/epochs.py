"""What Halofit and BiHalofit need to know about the linear field at each redshift."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from emulator_core.arrays import Array, ArrayLike
from emulator_core.checks import Checks, Limit
from emulator_core.cosmology.background import equation_of_state, matter_fraction
from emulator_core.cosmology.grids import (
    LN_X,
    LN_X_WEIGHTS,
    Z_MAX,
    epoch_position,
    wavenumber_position,
)
from emulator_core.cosmology.linear import LinearSpectrum
from emulator_core.cosmology.parameters import Cosmology
from emulator_core.numerics import lookup, lookup_columns, lookup_few, matmul

#: Trial values of ln(R / r_s) that bracket the nonlinear scale.
_LN_R = np.arange(-16.5, 0.1, 0.5)
_NONLINEAR_SCALE = Limit(
    "k_NL",
    0.02,
    1e4,
    "so sigma(R) = 1 has no root and Halofit and BiHalofit are undefined",
    ("z",),
)


class NonlinearScale(NamedTuple):
    """The radius R* in Mpc/h at which sigma(R*) = 1, and the spectrum's shape there."""

    ln_radius: Array
    n_eff: Array  # -3 - dln sigma^2 / dln R
    curvature: Array  # -d^2 ln sigma^2 / dln R^2


class Epochs(NamedTuple):
    """The linear field at a list of redshifts, which run along the last axis of each array."""

    z: Array
    ln_horizon: Array
    ln_power: Array
    scale: NonlinearScale
    sigma8: Array
    Omega_m: Array
    w: Array

    def ln_linear_power(self, ln_k: Array) -> jax.Array:
        """ln P_lin in (Mpc/h)^3 at ``ln_k[..., z]`` in h/Mpc."""
        return lookup_columns(self.ln_power, wavenumber_position(ln_k + self.ln_horizon))

    def check_scale(self) -> Checks:
        """Check that the nonlinear scale exists."""
        return _NONLINEAR_SCALE.check(jnp.exp(-self.scale.ln_radius), self.z)


def nonlinear_scale(linear: LinearSpectrum) -> NonlinearScale:
    """Solve sigma^2(R, z) = Int dln k Delta^2(k, z) exp(-k^2 R^2) = 1 on `EPOCHS`."""
    ln_k = LN_X - linear.ln_horizon
    terms = LN_X_WEIGHTS[:, None] / (2 * np.pi**2) * jnp.exp(linear.ln_power + 3 * ln_k[:, None])

    def log_derivatives(ln_r: Array) -> tuple[jax.Array, jax.Array, jax.Array]:
        y = jnp.minimum(np.exp(2 * LN_X)[:, None] * jnp.exp(2 * ln_r), 60.0)
        filtered = terms * jnp.exp(-y)
        variance = filtered.sum(axis=0)
        first, second = ((filtered * y**n).sum(axis=0) / variance for n in (1, 2))
        return jnp.log(variance), -2 * first, 4 * (second - first - first**2)

    # The bracket gives the root to 0.25, and two steps of Halley's method to 1e-9.
    trial = matmul(np.exp(-np.exp(2 * np.add.outer(_LN_R, LN_X))), terms)
    ln_r = jnp.asarray(_LN_R[0] - 0.25 + 0.5 * (trial > 1).sum(axis=0), terms.dtype)
    for _ in range(2):
        value, slope, bend = log_derivatives(jax.lax.stop_gradient(ln_r))
        step = value / slope / jnp.maximum(1 - value * bend / (2 * slope**2), 0.5)
        ln_r = jnp.clip(jax.lax.stop_gradient(ln_r) - step, _LN_R[0], _LN_R[-1])
    _, slope, bend = log_derivatives(ln_r)
    return NonlinearScale(ln_r + linear.ln_horizon, -3 - slope, -bend)


def epochs_at(z: Array, cosmo: Cosmology, linear: LinearSpectrum, scale: NonlinearScale) -> Epochs:
    """Interpolate to the one-dimensional array ``z``."""
    position, ln_a = epoch_position(z), -jnp.log1p(z)
    read = lookup_few if z.size < 1000 else lookup
    *at_z, ln_sigma8 = read(jnp.stack([*scale, jnp.log(linear.sigma8)]), position)
    return Epochs(
        z=z,
        ln_horizon=linear.ln_horizon,
        ln_power=read(linear.ln_power, position),
        scale=NonlinearScale(*at_z),
        sigma8=jnp.exp(ln_sigma8),
        Omega_m=matter_fraction(ln_a, cosmo),
        w=equation_of_state(ln_a, cosmo),
    )


def check_redshift(z: ArrayLike, cosmo: Cosmology) -> Checks:
    """Check that the linear spectrum reaches ``z``."""
    if cosmo.linear is None or cosmo.linear.z_max == Z_MAX:
        return Limit("z", 0, Z_MAX, "the range of the matter spectra").check(z)
    return Limit("z", 0, cosmo.linear.z_max, "the range of the linear table").check(z)
