"""Spherical collapse and the growth of structure as HMcode-2020 has them (arXiv:2009.01858)."""

from dataclasses import replace
from functools import cache
from typing import NamedTuple

import jax.numpy as jnp
import numpy as np

from emulator_core._jax.arrays import Array, Floats
from emulator_core._jax.numerics import matmul, spline_basis
from emulator_core.cosmology.background import growth, matter_fraction
from emulator_core.cosmology.parameters import Cosmology

_START = 1e-4
#: ln(1 + z) at which the growth is tabulated.
HISTORY = np.linspace(0, -np.log(_START), 64)
#: The epoch at which the growth is compared with that under a cosmological constant.
_EARLY = np.log(11.0)


class Collapse(NamedTuple):
    """One value for each epoch, except for ``ln_history``."""

    ln_history: Array  # ln g on HISTORY
    ln_growth: Array  # ln g, with g = a while matter dominates
    threshold: Array  # delta_c
    overdensity: Array  # Delta_v, against the mean density
    ln_dark_energy_factor: Array  # on concentrations (Eq. 22; Dolag et al. 2004)


@cache
def _matrices(epochs: tuple[float, ...]) -> tuple[Floats, Floats]:
    """From values on `HISTORY` to those at ``epochs``, and to their integral from the start."""
    basis = spline_basis(HISTORY)
    integral = basis.antiderivative()
    return basis(epochs), integral(HISTORY[-1]) - integral(epochs)


def spherical_collapse(epochs: Floats, cosmo: Cosmology, f_nu: Array) -> Collapse:
    """The fits of Appendix A at ``epochs`` = ln(1 + z), where a share ``f_nu`` does not cluster.

    They depend on how far g and its integral G = Int g dln a have fallen behind a.
    """
    values, integrals = _matrices((*epochs, _EARLY))
    # Where dark energy is present from the start, the growing mode is a^(1 + slope).
    slope = -0.6 * (1 - matter_fraction(np.log(_START), cosmo))
    history = growth(HISTORY, cosmo, _START, slope) * _START**slope
    ln_growth = matmul(values, jnp.log(history))
    lag = 1 - jnp.exp(ln_growth[:-1] + epochs)
    summed_lag = 1 - (matmul(integrals[:-1], history) + history[-1]) * np.exp(epochs)

    def fit(constant: float, linear: float, square: float, summed: float) -> Array:
        return constant + linear * lag + square * lag**2 + summed * summed_lag

    log_matter = jnp.log10(matter_fraction(-epochs, cosmo))
    threshold = 1 + fit(-0.0069, -0.0208, 0.0312, 0.0021) * log_matter
    threshold += fit(0.0001, -0.0647, -0.0417, 0.0646)
    overdensity = 1 + fit(-0.79, -10.17, 2.51, 6.51) * log_matter
    overdensity += fit(-1.89, 0.38, 18.8, -15.87) * log_matter**2

    # As in CAMB, the growth under a cosmological constant has dln g / dln a = Omega_m(a)^0.55.
    rate = matter_fraction(-HISTORY, replace(cosmo, w0=-1.0, wa=0.0)) ** 0.55
    ln_excess = ln_growth - matmul(integrals, rate)
    return Collapse(
        ln_history=jnp.log(history),
        ln_growth=ln_growth[:-1],
        threshold=3 / 20 * (12 * np.pi) ** (2 / 3) * threshold * (1 - 0.041 * f_nu),
        overdensity=18 * np.pi**2 * overdensity * (1 + 0.763 * f_nu),
        ln_dark_energy_factor=ln_excess[-1] - ln_excess[:-1],
    )
