"""The scale at which the linear field's variance is 1, on which Halofit and BiHalofit rest."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from emulator_core._jax.arrays import Array, ArrayLike
from emulator_core._jax.numerics import matmul
from emulator_core.cosmology.epochs import at_redshifts
from emulator_core.cosmology.grids import LN_X, LN_X_WEIGHTS
from emulator_core.cosmology.linear import LinearSpectrum

#: Trial values of ln(R / r_s) that bracket the nonlinear scale.
_LN_R = np.arange(-16.5, 0.6, 0.5)
#: Adding (R_floor / R)^3 to the variance gives every field a root. This is ln(R_floor / r_s).
_LN_FLOOR = -15.0


class NonlinearScale(NamedTuple):
    """The radius R* in Mpc/h at which sigma(R*) = 1, and the spectrum's shape there."""

    ln_radius: Array
    n_eff: Array  # -3 - dln sigma^2 / dln R
    curvature: Array  # -d^2 ln sigma^2 / dln R^2

    def at(self, z: Array) -> "NonlinearScale":
        """Interpolate from `EPOCHS` to the one-dimensional ``z``."""
        return NonlinearScale(*at_redshifts(jnp.stack(self), z))


def _floor(ln_r: Array) -> jax.Array:
    return jnp.exp(3 * (_LN_FLOOR - ln_r))


def nonlinear_scale(linear: LinearSpectrum) -> NonlinearScale:
    """Solve sigma^2(R, z) = Int dln k Delta^2(k, z) exp(-k^2 R^2) = 1 on `EPOCHS`.

    A weak field stays below 1 down to R_floor, about 3e-5 Mpc/h. Its shape is then taken there,
    and R* goes smoothly to zero as R_floor sigma^4, which leaves P linear and B at tree level.
    """
    ln_k = LN_X - linear.ln_horizon
    terms = LN_X_WEIGHTS[:, None] / (2 * np.pi**2) * jnp.exp(linear.ln_power + 3 * ln_k[:, None])

    def log_derivatives(ln_r: Array, floor: ArrayLike) -> tuple[jax.Array, jax.Array, jax.Array]:
        y = jnp.minimum(np.exp(2 * LN_X)[:, None] * jnp.exp(2 * ln_r), 60.0)
        filtered = terms * jnp.exp(-y)
        zeroth, first, second = ((filtered * y**n).sum(axis=0) for n in range(3))
        variance = zeroth + floor
        slope = (-2 * first - 3 * floor) / variance
        return jnp.log(variance), slope, (4 * (second - first) + 9 * floor) / variance - slope**2

    # The bracket gives the root to 0.25, and two steps of Halley's method to 1e-9.
    trial = matmul(np.exp(-np.exp(2 * np.add.outer(_LN_R, LN_X))), terms) + _floor(_LN_R[:, None])
    ln_r = jnp.asarray(_LN_R[0] - 0.25 + 0.5 * (trial > 1).sum(axis=0), terms.dtype)
    for _ in range(2):
        guess = jax.lax.stop_gradient(ln_r)
        value, slope, bend = log_derivatives(guess, _floor(guess))
        step = value / slope / jnp.maximum(1 - value * bend / (2 * slope**2), 0.5)
        ln_r = jnp.clip(guess - step, _LN_R[0], _LN_R[-1])
    ln_variance, slope, bend = log_derivatives(ln_r, 0.0)
    return NonlinearScale(ln_r + linear.ln_horizon + 2 * ln_variance, -3 - slope, -bend)
