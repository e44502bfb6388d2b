"""The ranges over which the `halo` response is trained."""

from collections.abc import Mapping

from emulator_core.baryons.parameters import PAPER_BARYON_BOX
from emulator_core.cosmology.grids import Z_MAX

K_MAX = 50.0
Box = Mapping[str, tuple[float, float]]

_EVERYWHERE = {**PAPER_BARYON_BOX, "a": (1 / (1 + Z_MAX), 1.0)}
#: The paper's Table 2, continued to z = 5.
PAPER_BOX = _EVERYWHERE | {
    "Omega_cold": (0.23, 0.40),
    "Omega_b": (0.04, 0.06),
    "sigma8_cold": (0.73, 0.90),
}
#: Holds Omega_m 0.1-0.6 and sigma8 0.5-1.5 for neutrinos of up to 0.6 eV.
WIDE_BOX = _EVERYWHERE | {
    "Omega_cold": (0.078, 0.6),
    "Omega_b": (0.03, 0.07),
    "sigma8_cold": (0.5, 1.8),
}

#: The range of the response.
BOUNDS = {
    "Omega_m": (0.1, 0.6),
    "sigma8": (0.5, 1.5),
    **{name: ends for name, ends in WIDE_BOX.items() if name != "a"},
    "z": (0.0, Z_MAX),
    "k": (0.0, K_MAX),
}
