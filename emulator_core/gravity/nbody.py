"""Halofit times a small network, trained towards the mean of the public N-body emulators."""

import hashlib
from functools import cache
from typing import NamedTuple

import jax.numpy as jnp
import numpy as np

from emulator_core._io.archive import shipped
from emulator_core._jax.arrays import Array, ArrayLike, Floats
from emulator_core._jax.checks import Checks
from emulator_core._jax.numerics import lookup_columns, matmul, spline_basis
from emulator_core.cosmology.background import matter_fraction
from emulator_core.cosmology.eisenstein_hu import sound_horizon
from emulator_core.cosmology.epochs import at_redshifts
from emulator_core.cosmology.grids import EPOCHS, LN_X, wavenumber_position
from emulator_core.cosmology.universe import Universe
from emulator_core.gravity import GRAVITY, Gravity
from emulator_core.gravity.halofit import Halofit
from emulator_core.gravity.nbody_range import check_range, trust
from emulator_core.gravity.nonlinear_scale import NonlinearScale
from emulator_core.networks.network import Network

FILE = "nbody.npz"
#: The network is evaluated at these redshifts, which end where the emulators do.
NETWORK_Z = np.expm1(np.linspace(0, np.log(4.0), 8))
_STRIDE, _MARGIN = 3, 3
_NODES = np.flatnonzero((np.log(0.1) < LN_X) & (np.log(5e4) > LN_X))[::_STRIDE]
#: ln(k r_s) of its outputs, which resolve the baryon wiggles. Beyond them the correction is zero.
NETWORK_LN_X = LN_X[_NODES]


class Correction(NamedTuple):
    """What `NBody` tabulates for a cosmology."""

    scale: NonlinearScale
    ln_ratio: Array  # ln(P / P_Halofit)[k, z] on NETWORK_LN_X with margins of zeros, and EPOCHS
    ln_horizon: Array


@cache
def nbody_network() -> Network:
    """The shipped network for ln(P / P_Halofit)."""
    return Network.load(shipped(FILE))


def faded(value: Floats, slope: Floats, beyond: Floats, width: float) -> Floats:
    """A function's continuation ``beyond`` its end, which starts smoothly and falls to zero."""
    return (value + slope * beyond * np.exp(-2 * beyond / width)) * np.exp(-((beyond / width) ** 2))


def _to_epochs() -> Floats:
    """The matrix from values at `NETWORK_Z` to `EPOCHS`."""
    last = np.log1p(NETWORK_Z[-1])
    basis, beyond = spline_basis(np.log1p(NETWORK_Z)), (EPOCHS - last)[:, None]
    return np.where(beyond > 0, faded(basis(last), basis(last, 1), beyond, 0.5), basis(EPOCHS))


def network_inputs(universe: Universe, scale: NonlinearScale) -> dict[str, ArrayLike]:
    """The linear field and the history of dark energy at `NETWORK_Z`.

    The network reads these rather than the parameters, so that it serves any linear spectrum,
    and so that what one emulator teaches carries over to the range of another.
    """
    cosmo, epochs, at_z = universe.cosmo, universe.at(NETWORK_Z), scale.at(NETWORK_Z)
    ln_a, horizon = -np.log1p(NETWORK_Z), sound_horizon(cosmo)
    dark = 1 - matter_fraction(ln_a - np.log([[1.0], [2.0], [6.0]]), cosmo)
    return {
        "n_eff": at_z.n_eff,
        "curvature": at_z.curvature,
        "ln_nonlinear_radius": jnp.log(jnp.exp(at_z.ln_radius) / horizon + 1e-4),
        "ln_sigma8": jnp.log(epochs.sigma8 + 0.05),
        "dark_energy": dark[0],
        "dark_energy_at_a/2": dark[1],
        "dark_energy_at_a/6": dark[2],
        "dark_energy_times_1+w": dark[0] * (1 + epochs.w),
        "ln_a": ln_a,
        "neutrino_share": cosmo.Omega_nu / cosmo.Omega_m,
        "baryon_share": cosmo.Omega_b / cosmo.Omega_m,
        "ln_omega_m": jnp.log(cosmo.Omega_m * cosmo.h**2),
        "ln_horizon": jnp.log(horizon),
        "n_s": cosmo.n_s,
    }


@GRAVITY.add
class NBody(Halofit):
    """P = P_Halofit exp(network), and BiHalofit for B.

    The correction fades beyond the emulators' parameters, beyond z = 3 and beyond k = 10 h/Mpc.
    """

    name = "nbody"
    power_error = 1.0

    def __init__(self, universe: Universe, z: Array, tables: Correction) -> None:
        super().__init__(universe, z, tables.scale)
        self._correction = tables._replace(ln_ratio=at_redshifts(tables.ln_ratio, z))

    @classmethod
    def network(cls) -> Network:
        """The weights. A subclass may give others."""
        return nbody_network()

    @classmethod
    def fingerprint(cls) -> str:
        """The name and a digest of the weights."""
        weights = b"".join(layer.weight.tobytes() for layer in cls.network().layers)
        return f"{cls.name} {hashlib.sha256(weights).hexdigest()[:8]}"

    @classmethod
    def tabulate(cls, universe: Universe) -> Correction:  # type: ignore[override]
        """The nonlinear scale and the network's correction."""
        scale = super().tabulate(universe)
        inputs = network_inputs(universe, scale)
        ln_ratio = matmul(trust(universe.cosmo) * cls.network()(inputs).T, _to_epochs().T)
        padded = jnp.pad(ln_ratio, ((_MARGIN, _MARGIN), (0, 0)))
        return Correction(scale, padded, jnp.asarray(inputs["ln_horizon"]))

    def power(self, ln_k: Array) -> Array:
        """P in (Mpc/h)^3 at ``ln_k[..., z]`` in h/Mpc."""
        among_all = wavenumber_position(ln_k + self._correction.ln_horizon)
        position = (among_all - _NODES[0]) / _STRIDE + _MARGIN
        return super().power(ln_k) * jnp.exp(lookup_columns(self._correction.ln_ratio, position))

    def checks(self, order: int) -> Checks:
        """P is marked where no emulator constrains it, and B where BiHalofit is."""
        if order == 3:
            return super().checks(order)
        return Gravity.checks(self, order) + check_range(self.cosmo)
