"""Two networks that turn the analytic linear spectrum into CAMB's.

The first gives ln(P_CAMB / P_analytic) at z = 5. It has the baryon wiggles, and depends on little
but the physical densities. The second adds what changes after that: the growth that neutrinos and
dark energy make depend on scale. It is smooth in k, and so needs few nodes.
"""

from functools import cache
from typing import NamedTuple

import jax.numpy as jnp
import numpy as np

from emulator_core._io.archive import shipped
from emulator_core._jax.arrays import Array, ArrayLike
from emulator_core._jax.numerics import matmul, spline_basis
from emulator_core.cosmology.background import equation_of_state, matter_fraction
from emulator_core.cosmology.grids import EPOCHS, LN_X
from emulator_core.cosmology.parameters import Cosmology
from emulator_core.networks.network import Network

FILES = ("linear_power.npz", "linear_growth.npz")
#: The correction is known at these redshifts and nodes of `LN_X`. Beyond them, at k below 0.0006
#: or above 50 h/Mpc at the least, it is held constant.
NETWORK_Z = np.array([0.0, 0.1, 0.25, 0.45, 0.7, 1.0, 1.4, 1.9, 2.5, 3.2, 4.0, 5.0])
NETWORK_EPOCHS = np.log1p(NETWORK_Z)
NETWORK_NODES = np.flatnonzero((np.log(0.03) < LN_X) & (np.log(1.5e4) > LN_X))
_LN_X = LN_X[NETWORK_NODES]
#: From the second network's outputs to the first's, as [fine node, coarse node].
COARSE_TO_FINE = spline_basis(np.linspace(_LN_X[0], _LN_X[-1], 32))(_LN_X)
_NEAREST_NODE = np.clip(np.arange(len(LN_X)) - NETWORK_NODES[0], 0, len(NETWORK_NODES) - 1)


def dark_energy_share(z: float, cosmo: Cosmology) -> Array:
    """Of the density of matter and dark energy at ``z``."""
    return 1 - matter_fraction(-np.log1p(z), cosmo)


def _densities(cosmo: Cosmology) -> dict[str, ArrayLike]:
    """Without a mass, none of them depends on how many neutrinos would share it."""
    share = cosmo.Omega_nu / cosmo.Omega_m
    return {
        "ln_omega_cold": jnp.log(cosmo.Omega_cold * cosmo.h**2),
        "ln_omega_b": jnp.log(cosmo.Omega_b * cosmo.h**2),
        "neutrino_share": share,
        "share_of_one_neutrino": share / cosmo.num_massive_neutrinos,
        "ln_m_nu": jnp.log(cosmo.m_nu + 0.05),
        "ln_mass_of_one_neutrino": jnp.log(cosmo.m_nu / cosmo.num_massive_neutrinos + 0.02),
    }


def early_inputs(cosmo: Cosmology) -> dict[str, ArrayLike]:
    """What the first network reads. Dark energy enters only as far as it is there by z = 5."""
    shares = {f"dark_energy_at_z_{z}": dark_energy_share(z, cosmo) for z in (5, 20, 150, 1500)}
    pressure = shares["dark_energy_at_z_5"] * equation_of_state(-np.log1p(5), cosmo)
    others = {"baryon_share": cosmo.Omega_b / cosmo.Omega_cold, "pressure_at_z_5": pressure}
    return _densities(cosmo) | shares | others


def late_inputs(cosmo: Cosmology, epochs: ArrayLike) -> dict[str, ArrayLike]:
    """What the second network reads at ``epochs`` = ln(1 + z)."""
    shares = {f"dark_energy_at_z_{z}": dark_energy_share(z, cosmo) for z in (5, 150)}
    matter = matter_fraction(-epochs, cosmo)
    return {
        **_densities(cosmo),
        **shares,
        "ln_Omega_m": jnp.log(cosmo.Omega_m),
        "w0": cosmo.w0,
        "wa": cosmo.wa,
        "Omega_m_at_z": matter,
        "pressure_at_z": (1 - matter) * equation_of_state(-epochs, cosmo),
        "ln_1_plus_z": epochs,
    }


class Correction(NamedTuple):
    """The two networks. The first holds the bounds and the accuracy of both."""

    early: Network
    late: Network

    def __call__(self, cosmo: Cosmology) -> Array:
        """ln(P_CAMB / P_analytic)[k, z] on `LN_X` and `EPOCHS`."""
        late = self.late(late_inputs(cosmo, NETWORK_EPOCHS))
        late = matmul(late.T, spline_basis(NETWORK_EPOCHS)(EPOCHS).T)
        early = self.early(early_inputs(cosmo))[_NEAREST_NODE, None]
        return early + matmul(COARSE_TO_FINE[_NEAREST_NODE], late)


@cache
def shipped_correction() -> Correction:
    """The shipped networks."""
    return Correction(*(Network.load(shipped(name)) for name in FILES))
