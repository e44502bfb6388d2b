"""The linear spectrum of total matter, from the embedded networks or from a table."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from emulator_core._jax.arrays import Array, ArrayLike, Floats
from emulator_core._jax.checks import Checks, Limit, check_scalars, limits
from emulator_core._jax.numerics import lookup, matmul
from emulator_core.cosmology.background import growth
from emulator_core.cosmology.correction import Correction, dark_energy_share, shipped_correction
from emulator_core.cosmology.eisenstein_hu import ln_smooth_power, sound_horizon
from emulator_core.cosmology.grids import EPOCHS, LN_X, wavenumber_position
from emulator_core.cosmology.parameters import TABLE_AMPLITUDE, Cosmology
from emulator_core.cosmology.table import LN_SOUND_HORIZON, LinearTable
from emulator_core.cosmology.variance import SIGMA8_LN_K, SIGMA8_WEIGHTS

_AMPLITUDE = limits({"sigma8": (1e-5, 6.0)}, "the range of the matter spectra")
_WITH_TABLE = limits(
    {
        "Omega_m": (0.05, 1.0),
        "Omega_b": (0.005, 0.2),
        "h": (0.3, 1.3),
        "n_s": (0.5, 1.4),
        "m_nu": (0.0, 3.0),
        "w0": (-4.0, 0.0),
        "wa": (-4.0, 2.0),
    },
    "the range of the matter spectra",
)
#: No box of w0 and wa can keep to it, so it is not among the `parameter_limits`.
EARLY_MATTER = Limit(
    "w0 + wa", -np.inf, -1e-12, "as dark energy must give way to matter at early times"
)
_WELL_LEARNED = limits(
    {"Omega_b / Omega_cold": (0, 0.6), "dark energy's share at z = 1000": (0, 0.03)},
    "the range in which the embedded linear spectrum is accurate",
    soft=True,
)
_COLD_DARK_MATTER = Limit("Omega_m - Omega_b - Omega_nu", 0, 1, "as it is a density")
_DISTANCE_UNIT = Limit(
    "the table's dchi/dz today", 2950, 3050, "so its distances are not comoving ones in Mpc/h"
)


class LinearSpectrum(NamedTuple):
    """ln P[k, z] in (Mpc/h)^3 at ln k = `LN_X` - ``ln_horizon`` and on `EPOCHS`."""

    ln_horizon: Array
    ln_power: Array
    sigma8: Array  # on EPOCHS
    A_s: Array  # NaN for a table


def parameter_limits(*, tabulated: bool) -> tuple[Limit, ...]:
    """The range of each cosmological parameter."""
    if tabulated:
        return _WITH_TABLE + _AMPLITUDE
    bounds = shipped_correction().early.bounds
    return limits(bounds, "the range of the embedded linear spectrum") + _AMPLITUDE


def check_cosmology(cosmo: Cosmology) -> Checks:
    """Check the parameters against the range of their linear spectrum."""
    checks = check_scalars(parameter_limits(tabulated=cosmo.linear is not None), cosmo.numbers())
    checks += EARLY_MATTER.check(cosmo.w0 + cosmo.wa)
    if cosmo.linear is None:
        shares = cosmo.Omega_b / cosmo.Omega_cold, dark_energy_share(1000, cosmo)
        return sum(map(Limit.check, _WELL_LEARNED, shares), checks)
    checks += _COLD_DARK_MATTER.check(cosmo.Omega_cold - cosmo.Omega_b)
    checks += TABLE_AMPLITUDE.check(cosmo.sigma8 / cosmo.linear.sigma8)
    if cosmo.linear.reduced_distance is not None:
        checks += _DISTANCE_UNIT.check(cosmo.linear.reduced_distance[0])
    return checks


def ln_analytic_power(ln_k: Array, epochs: Floats, cosmo: Cosmology) -> jax.Array:
    """ln (P / A_s)[k, z] of the analytic fit that the networks correct."""
    return ln_smooth_power(ln_k, cosmo)[:, None] + 2 * jnp.log(growth(epochs, cosmo))


def _sigma8(ln_horizon: ArrayLike, ln_power: Array) -> jax.Array:
    ln_fine = lookup(ln_power.T, wavenumber_position(SIGMA8_LN_K + ln_horizon))
    return jnp.sqrt(matmul(jnp.exp(ln_fine), SIGMA8_WEIGHTS))


def analytic_spectrum(cosmo: Cosmology, correction: ArrayLike = 0.0) -> LinearSpectrum:
    """The fit without wiggles times exp(``correction[k, z]``), normalised to sigma8."""
    trial_amplitude = 2e-9
    ln_horizon = jnp.log(sound_horizon(cosmo))
    ln_shape = ln_analytic_power(LN_X - ln_horizon, EPOCHS, cosmo) + correction
    sigma8 = _sigma8(ln_horizon, ln_shape + np.log(trial_amplitude))
    scale = cosmo.sigma8 / sigma8[0]
    amplitude = trial_amplitude * scale**2
    return LinearSpectrum(ln_horizon, ln_shape + jnp.log(amplitude), sigma8 * scale, amplitude)


def _from_table(cosmo: Cosmology, table: LinearTable) -> LinearSpectrum:
    ln_k = LN_X - LN_SOUND_HORIZON
    inside = jnp.clip(ln_k, table.ln_k_range[0], table.ln_k_range[1])
    continuation = ln_smooth_power(ln_k, cosmo) - ln_smooth_power(inside, cosmo)
    ln_power = table.ln_power + continuation[:, None] + 2 * jnp.log(cosmo.sigma8 / table.sigma8)
    ln_horizon = jnp.asarray(LN_SOUND_HORIZON)
    return LinearSpectrum(ln_horizon, ln_power, _sigma8(ln_horizon, ln_power), jnp.asarray(jnp.nan))


def linear_spectrum(cosmo: Cosmology, correction: Correction | None = None) -> LinearSpectrum:
    """Tabulate the linear spectrum; ``correction`` stands in for the shipped one in training."""
    if cosmo.linear is not None:
        return _from_table(cosmo, cosmo.linear)
    return analytic_spectrum(cosmo, (correction or shipped_correction())(cosmo))
