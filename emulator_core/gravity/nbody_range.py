"""The cosmologies that the public N-body emulators cover, and how far outside them one lies."""

from collections.abc import Mapping
from typing import TypeAlias

import jax
import jax.numpy as jnp
import numpy as np

from emulator_core._jax.checks import Checks, Limit
from emulator_core.cosmology.parameters import Cosmology

Box: TypeAlias = Mapping[str, tuple[float, float]]

#: GokuNEmu. It bounds A_s, which a table does not have; S8 stands in for that here.
GOKU: Box = {
    "Omega_m": (0.22, 0.4),
    "Omega_b": (0.04, 0.055),
    "h": (0.6, 0.76),
    "n_s": (0.8, 1.1),
    "m_nu": (0.0, 0.6),
    "w0": (-1.3, 0.25),
    "wa": (-3.0, 0.5),
    "w0 + wa": (-np.inf, -0.3),  # Above, it begins to miss its own linear spectrum.
    "S8": (0.38, 1.25),
}
#: Dark Emulator 2. EuclidEmulator2 adds next to nothing to these two.
DARK: Box = {
    "Omega_m": (0.08, 0.62),
    "omega_b": (0.015, 0.03),
    "h": (0.5, 0.9),
    "n_s": (0.917, 1.012),
    "m_nu": (0.0, 0.5),
    "w0": (-1.5, -0.5),
    "wa": (-0.5, 0.5),
    "S8": (0.6, 0.95),
}
#: The unit of distance in each parameter: about the width that the emulators span together. It is
#: twice that for those that only shape the linear spectrum, which the models read as it is.
_WIDTHS = {
    "Omega_m": 0.55,
    "Omega_b": 0.16,
    "omega_b": 0.08,
    "h": 0.8,
    "n_s": 0.5,
    "m_nu": 0.6,
    "w0": 1.75,
    "wa": 3.5,
    "w0 + wa": 1.0,
    "S8": 0.75,
}
_FADED = 0.4
_CALIBRATED = Limit(
    "the cosmology's distance from the nearest N-body emulator",
    0,
    0.1,
    "in widths of their ranges, so P is extrapolated",
    soft=True,
)


def _squared_distances(cosmo: Cosmology) -> jax.Array:
    """For each emulator, the sum over parameters of (excess over its range / width)^2."""
    values = cosmo.numbers() | {"S8": cosmo.S8, "omega_b": cosmo.Omega_b * cosmo.h**2}
    values["w0 + wa"] = cosmo.w0 + cosmo.wa
    point = jnp.stack([values[name] for name in _WIDTHS])
    ends = np.array([[box.get(x, (-np.inf, np.inf)) for x in _WIDTHS] for box in (GOKU, DARK)])
    excess = jnp.maximum(ends[..., 0] - point, 0) + jnp.maximum(point - ends[..., 1], 0)
    return ((excess / np.array(list(_WIDTHS.values()))) ** 2).sum(axis=-1)


def trust(cosmo: Cosmology) -> jax.Array:
    """1 within either range, and falling as exp[-(d / 0.4)^4] at a distance d beyond the nearer."""
    return 1 - jnp.prod(-jnp.expm1(-((_squared_distances(cosmo) / _FADED**2) ** 2)))


def check_range(cosmo: Cosmology) -> Checks:
    """Mark ``cosmo`` if no emulator constrains it."""
    return _CALIBRATED.check(jnp.sqrt(jax.lax.stop_gradient(_squared_distances(cosmo)).min()))
