"""The nonlinear bispectrum of Takahashi et al. (2020, arXiv:1911.07886, Appendix B)."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from emulator_core._jax.arrays import Array
from emulator_core._jax.checks import Checks, Limit
from emulator_core._jax.numerics import quotient
from emulator_core.cosmology.epochs import Epochs
from emulator_core.cosmology.parameters import Cosmology
from emulator_core.gravity.nonlinear_scale import NonlinearScale
from emulator_core.triangles import Sides, second_order_kernels

_LN10 = np.log(10.0)

_TREE_LEVEL = Limit(
    "BiHalofit's B over tree level",
    0.7,
    1.5,
    "so the fit has broken down for this cosmology",
    ("k", "z", "n_eff"),
)


class Leg(NamedTuple):
    """The factors of the fit that depend on one side of the triangle, with q = k R*."""

    ln_q: Array
    q: Array
    power: Array  # P_E(k) I(q)
    damping: Array  # I(q)


def _ln(x: Array, *coefficients: float) -> jax.Array:
    """The natural log of a quantity whose log10 is the polynomial in ``x``, constant first."""
    total = jnp.zeros_like(x)
    for coefficient in reversed(coefficients):
        total = total * x + coefficient
    return _LN10 * total


def _leg(ln_k: Array, epochs: Epochs, scale: NonlinearScale) -> Leg:
    """Eq. B6 at ``ln_k[..., z]`` in h/Mpc."""
    n, s = scale.n_eff, jnp.log10(epochs.sigma8)
    f = jnp.exp(_ln(n, -10.533, -16.838, -9.3048, -1.8263))
    g = jnp.exp(_ln(n, 2.787, 2.405, 0.4577))
    h = jnp.exp(_ln(n, -1.118, -0.394))
    mu = jnp.exp(_ln(n, 15.312, 22.977, 10.9579, 1.6586))
    nu = jnp.exp(_ln(n, 1.347, 1.246, 0.4525))
    e = jnp.exp(_ln(n, -0.632, 0.646))
    p = jnp.exp(_ln(n, 0.071, -0.433))
    ln_m, ln_n = _ln(s, -2.605, -2.434, 5.710), _ln(s, -4.468, -3.080, 1.035)

    ln_q = ln_k + scale.ln_radius
    q = jnp.exp(ln_q)
    linear = jnp.exp(epochs.ln_linear_power(ln_k)) * quotient(1 + f * q**2, 1 + g * q + h * q**2)
    turnover = _bounded_exp(ln_m + mu * ln_q) + _bounded_exp(ln_n + nu * ln_q)
    halo = quotient((p * q) ** 3, (1 + (p * q) ** 3) * turnover)
    damping = quotient(1.0, 1 + e * q)
    return Leg(ln_q, q, (linear + halo) * damping, damping)


def _bounded_exp(x: Array) -> jax.Array:
    """exp(x), kept from overflowing, so that gradients stay finite."""
    return jnp.exp(jnp.clip(x, -100.0, 100.0))


def _one_halo(
    sides: Sides, legs: list[Leg], epochs: Epochs, scale: NonlinearScale, cosmo: Cosmology
) -> jax.Array:
    """Eqs. B4, B7 and B8."""
    n, s = scale.n_eff, jnp.log10(epochs.sigma8)
    gamma, c, slope = (
        jnp.exp(_ln(n, *fit)) for fit in [(0.182, 0.570), (0.159, -1.107), (-0.9, 0.2)]
    )
    ln_a, ln_b = _ln(s, -2.167, -2.944, -1.106, -2.865), _ln(s, -3.428, -2.681, 1.624, -0.095)
    ln_alpha, beta = (
        _ln(n, -4.348, -3.006, -0.5745),
        jnp.exp(_ln(n, -1.731, -2.845, -1.4995, -0.2811)),
    )

    longest, middle, shortest = sides
    ln_r1, r2 = jnp.log(shortest / longest), (middle + shortest - longest) / longest
    ln_a = ln_a - 0.310 * _LN10 * jnp.exp(gamma * ln_r1)
    alpha = jnp.minimum(jnp.exp(ln_alpha + _LN10 * slope * r2**2), 1 - 2 * cosmo.n_s / 3)
    beta = beta * jnp.exp(0.007 * _LN10 * r2)
    above = below = jnp.ones(())  # One division serves all three sides.
    for side in legs:
        turnover = jnp.exp(ln_a + alpha * side.ln_q) + _bounded_exp(ln_b + beta * side.ln_q)
        above, below = above * c * side.q, below * (1 + c * side.q) * turnover
    return quotient(above, below)


class BiHalofit(NamedTuple):
    """The fit at some redshifts, which run along the last axis."""

    epochs: Epochs
    scale: NonlinearScale
    cosmo: Cosmology

    def bispectrum(self, shape: Sides, ln_sides: Sides) -> jax.Array:
        """B = B_1h + B_3h in (Mpc/h)^6; the arguments are those of `Gravity.bispectrum`."""
        epochs = self.epochs
        legs = [_leg(ln_k, epochs, self.scale) for ln_k in ln_sides]
        d = jnp.exp(_ln(jnp.log10(epochs.sigma8), -0.483, 0.892) - 0.086 * _LN10 * epochs.Omega_m)
        three_halo = sum(
            (kernel + d * legs[i].q) * legs[i].damping * legs[i - 1].power * legs[i - 2].power
            for i, kernel in enumerate(second_order_kernels(shape))
        )
        return _one_halo(shape, legs, *self) + 2 * three_halo

    def check_large_scales(self) -> Checks:
        """Check on equilateral triangles that the fit tends to perturbation theory.

        It does not where n_eff is above about -1.3, nor near -2.6 while sigma8(z) is still large.
        In both, the halo term of P_E outgrows the linear one towards low k.
        """
        fit: BiHalofit = jax.lax.stop_gradient(self)
        ln_k = jnp.minimum(np.log([[1e-3], [1e-2], [3e-2]]), -fit.scale.ln_radius - np.log(20.0))
        tree_level = 12 / 7 * jnp.exp(2 * fit.epochs.ln_linear_power(ln_k))
        ratio = fit.bispectrum((np.ones(1),) * 3, (ln_k,) * 3) / tree_level
        return _TREE_LEVEL.check(ratio, jnp.exp(ln_k), fit.epochs.z, fit.scale.n_eff)
