"""The linear spectrum of total matter, from the embedded network or from a table."""

from functools import cache
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from emulator_core._io.archive import shipped
from emulator_core._jax.arrays import Array, ArrayLike, Floats
from emulator_core._jax.checks import Checks, Limit, check_scalars, limits
from emulator_core._jax.numerics import lookup, matmul, spline_basis
from emulator_core.cosmology.background import growth, matter_fraction
from emulator_core.cosmology.eisenstein_hu import ln_smooth_power, sound_horizon
from emulator_core.cosmology.grids import EPOCHS, LN_X, wavenumber_position
from emulator_core.cosmology.parameters import TABLE_AMPLITUDE, Cosmology
from emulator_core.cosmology.table import LN_SOUND_HORIZON, LinearTable
from emulator_core.cosmology.variance import SIGMA8_LN_K, SIGMA8_WEIGHTS
from emulator_core.errors import InputError
from emulator_core.networks.network import Network

#: The network gives ln(P_CAMB / P_analytic) at these redshifts and nodes of `LN_X`. Beyond them,
#: at k below 0.0002 or above 50 h/Mpc at the least, that ratio is held constant.
NETWORK_Z = np.array([0.0, 0.1, 0.25, 0.45, 0.7, 1.0, 1.4, 1.9, 2.5, 3.2, 4.0, 5.0])
NETWORK_NODES = np.flatnonzero((np.log(0.03) < LN_X) & (np.log(1.5e4) > LN_X))

_AMPLITUDE = limits({"sigma8": (0.1, 3.0)}, "the range of the matter spectra")
_WITH_TABLE = limits(
    {
        "Omega_m": (0.05, 1.0),
        "Omega_b": (0.005, 0.2),
        "h": (0.3, 1.3),
        "n_s": (0.5, 1.4),
        "m_nu": (0.0, 3.0),
        "w0": (-4.0, -0.2),
        "wa": (-4.0, 2.0),
    },
    "the range of the matter spectra",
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


@cache
def linear_network() -> Network:
    """The shipped network."""
    return Network.load(shipped("linear_power.npz"))


def parameter_limits(*, tabulated: bool) -> tuple[Limit, ...]:
    """The range of each cosmological parameter."""
    if tabulated:
        return _WITH_TABLE + _AMPLITUDE
    return limits(linear_network().bounds, "the range of the embedded linear spectrum") + _AMPLITUDE


def check_cosmology(cosmo: Cosmology) -> Checks:
    """Check the parameters against the range of their linear spectrum."""
    checks = check_scalars(parameter_limits(tabulated=cosmo.linear is not None), cosmo.numbers())
    if cosmo.linear is not None:
        checks += _COLD_DARK_MATTER.check(cosmo.Omega_cold - cosmo.Omega_b)
        checks += TABLE_AMPLITUDE.check(cosmo.sigma8 / cosmo.linear.sigma8)
        if cosmo.linear.reduced_distance is not None:
            checks += _DISTANCE_UNIT.check(cosmo.linear.reduced_distance[0])
    return checks


def network_inputs(cosmo: Cosmology, epochs: ArrayLike) -> dict[str, ArrayLike]:
    """The parameters, combined as the physics has them, at ``epochs`` = ln(1 + z)."""
    return {
        "ln_omega_cold": jnp.log(cosmo.Omega_cold * cosmo.h**2),
        "ln_omega_b": jnp.log(cosmo.Omega_b * cosmo.h**2),
        "baryon_share": cosmo.Omega_b / cosmo.Omega_cold,
        "neutrino_share": cosmo.Omega_nu / cosmo.Omega_m,
        "ln_m_nu": jnp.log(cosmo.m_nu + 0.05),
        "ln_Omega_m": jnp.log(cosmo.Omega_m),
        "w0": cosmo.w0,
        "wa": cosmo.wa,
        "early_dark_energy": 1 - matter_fraction(-np.log(1000.0), cosmo),
        "dark_energy_at_z_30": 1 - matter_fraction(-np.log(31.0), cosmo),
        "Omega_m_at_z": matter_fraction(-epochs, cosmo),
        "ln_1_plus_z": epochs,
    }


def ln_analytic_power(ln_k: Array, epochs: Floats, cosmo: Cosmology) -> jax.Array:
    """ln (P / A_s)[k, z] of the analytic fit that the network corrects."""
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


def _from_network(cosmo: Cosmology, network: Network) -> LinearSpectrum:
    epochs = np.log1p(NETWORK_Z)
    correction = matmul(spline_basis(epochs)(EPOCHS), network(network_inputs(cosmo, epochs))).T
    edges = (NETWORK_NODES[0], len(LN_X) - 1 - NETWORK_NODES[-1])
    return analytic_spectrum(cosmo, jnp.pad(correction, (edges, (0, 0)), mode="edge"))


def _from_table(cosmo: Cosmology, table: LinearTable) -> LinearSpectrum:
    ln_k = LN_X - LN_SOUND_HORIZON
    inside = jnp.clip(ln_k, table.ln_k_range[0], table.ln_k_range[1])
    continuation = ln_smooth_power(ln_k, cosmo) - ln_smooth_power(inside, cosmo)
    ln_power = table.ln_power + continuation[:, None] + 2 * jnp.log(cosmo.sigma8 / table.sigma8)
    ln_horizon = jnp.asarray(LN_SOUND_HORIZON)
    return LinearSpectrum(ln_horizon, ln_power, _sigma8(ln_horizon, ln_power), jnp.asarray(jnp.nan))


def linear_spectrum(cosmo: Cosmology, network: Network | None = None) -> LinearSpectrum:
    """Tabulate the linear spectrum; ``network`` stands in for the shipped one during training."""
    if cosmo.linear is not None:
        return _from_table(cosmo, cosmo.linear)
    if cosmo.num_massive_neutrinos != 1:
        raise InputError("The embedded linear spectrum has one massive neutrino; give a table")
    return _from_network(cosmo, network or linear_network())
