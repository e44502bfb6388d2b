"""The scale at which the linear field's variance is 1, on which Halofit and BiHalofit rest."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from emulator_core._jax.arrays import Array
from emulator_core._jax.checks import Checks, Limit
from emulator_core._jax.numerics import matmul
from emulator_core.cosmology.epochs import at_redshifts
from emulator_core.cosmology.grids import LN_X, LN_X_WEIGHTS
from emulator_core.cosmology.linear import LinearSpectrum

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

    def at(self, z: Array) -> "NonlinearScale":
        """Interpolate from `EPOCHS` to the one-dimensional ``z``."""
        return NonlinearScale(*at_redshifts(jnp.stack(self), z))

    def check(self, z: Array) -> Checks:
        """Check that it exists, if it is that at ``z``."""
        return _NONLINEAR_SCALE.check(jnp.exp(-self.ln_radius), z)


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
