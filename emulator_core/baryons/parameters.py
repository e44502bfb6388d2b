"""The free parameters and the fixed constants of the baryonification."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from emulator_core.arrays import ArrayLike
from emulator_core.parameters import Parameters

#: Table 2 of Burger et al. (2025).
PAPER_BARYON_BOX = {
    "log_mc": (10.0, 16.0),
    "log_m1": (9.0, 13.0),
    "log_beta": (-1.0, 0.7),
    "log_eta": (-0.7, 0.2),
    "log_theta_inn": (-2.0, 0.0),
}


@dataclass(frozen=True, kw_only=True)
class Baryons(Parameters):
    """Baryonic feedback. All parameters are log10, with masses in Msun/h.

    Attributes:
        log_mc: The halo mass at which half of the gas is ejected.
        log_m1: The halo mass at which the central galaxy holds 2.3% of it, at z = 0.
        log_beta: The steepness of the ejected share with halo mass.
        log_eta: The reach of the ejected gas, in escape radii.
        log_theta_inn: The inner radius of the bound gas, in r200c.
        log_mc_slope: At scale factor a, log_mc + log_mc_slope (a - 1) is used. Each of the
            other four has such a slope too.
    """

    log_mc: ArrayLike
    log_m1: ArrayLike
    log_beta: ArrayLike
    log_eta: ArrayLike
    log_theta_inn: ArrayLike
    log_mc_slope: ArrayLike = 0.0
    log_m1_slope: ArrayLike = 0.0
    log_beta_slope: ArrayLike = 0.0
    log_eta_slope: ArrayLike = 0.0
    log_theta_inn_slope: ArrayLike = 0.0

    def at(self, z: ArrayLike) -> dict[str, ArrayLike]:
        """The five parameters at redshift ``z``."""
        past = -z / (1 + z)
        return {x: getattr(self, x) + getattr(self, f"{x}_slope") * past for x in PAPER_BARYON_BOX}


#: Table 4 of the paper.
FIDUCIAL = Baryons(log_mc=14.0, log_m1=11.0, log_beta=-0.35, log_eta=-0.35, log_theta_inn=-1.0)


class ProfileConstants(NamedTuple):
    """What the baryonification holds fixed. The defaults are the published values.

    Attributes:
        ejection: The ejected gas's width is this times eta times the escape radius.
        relaxation: The strength of the dark matter's response to the baryons.
        core: A factor on theta_inn.
        log_theta_out: The outer radius of the bound gas, in r200c.
        log_m_inn: The halo mass at which the bound gas's inner slope is 2.
    """

    ejection: ArrayLike = 0.75
    relaxation: ArrayLike = 0.3
    core: ArrayLike = 1.0
    log_theta_out: ArrayLike = 0.0
    log_m_inn: ArrayLike = float(np.log10(2.3e13))


#: Our name for each of baccoemu's, whose values are log10 too.
BACCOEMU_NAMES = {
    "M_c": "log_mc",
    "M1_z0_cen": "log_m1",
    "beta": "log_beta",
    "eta": "log_eta",
    "theta_inn": "log_theta_inn",
}
