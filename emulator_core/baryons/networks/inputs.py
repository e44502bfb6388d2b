"""Everything that a network for S or R may read, by name. Its file lists the ones it does."""

from collections.abc import Mapping

import jax.numpy as jnp

from emulator_core._jax.arrays import Array, ArrayLike
from emulator_core.baryons.parameters import BACCOEMU_NAMES, BARYON_BOX
from emulator_core.baryons.profiles import outreach
from emulator_core.cosmology.parameters import Cosmology
from emulator_core.errors import refuse_unknown
from emulator_core.triangles import flatness

#: What a response may depend on, besides the wavenumbers.
PARAMETERS = (*Cosmology.names(), "Omega_cold", "sigma8_cold", *BARYON_BOX, "z", "a")
WAVENUMBERS = ("k", "k1", "k2", "k3")
#: baccoemu's names.
_ALIASES = {
    **BACCOEMU_NAMES,
    "expfactor": "a",
    "omega_baryon": "Omega_b",
    "omega_matter": "Omega_m",
}

#: In h/Mpc. Baryons hardly act on longer waves, so the logarithms of k level off here.
_SOFTENING = 0.02
_TAPER_SCALE = 0.3


def _spellings(others: tuple[str, ...]) -> dict[str, str]:
    ours = {name.lower(): name for name in PARAMETERS + WAVENUMBERS + others}
    return ours | {theirs.lower(): name for theirs, name in _ALIASES.items()}


def is_known(name: str, others: tuple[str, ...] = ()) -> bool:
    """Whether `standard_name` has a spelling for ``name``."""
    return str(name).lower() in _spellings(others)


def standard_name(name: str, others: tuple[str, ...] = ()) -> str:
    """Our spelling of a parameter, a wavenumber or one of ``others``, given in any letter case."""
    if not is_known(name, others):
        refuse_unknown([name], PARAMETERS + WAVENUMBERS + others, "quantity")
    return _spellings(others)[name.lower()]


def taper(k: Array) -> Array:
    """k^2 / (k^2 + (0.3 h/Mpc)^2): mass conservation makes ln S and ln R vanish as k^2."""
    return k**2 / (k**2 + _TAPER_SCALE**2)


def _soft_log(k: Array) -> Array:
    return jnp.log(k**2 + _SOFTENING**2) / 2


def point_inputs(point: Mapping[str, ArrayLike]) -> dict[str, ArrayLike]:
    """Add to the parameters ``point`` those combinations that they allow."""
    inputs = {**point, "a": 1 / (1 + point["z"]), "ln_a": -jnp.log1p(point["z"])}
    inputs |= {f"ln_{x}": jnp.log(point[x]) for x in ("Omega_cold", "sigma8_cold") if x in point}
    if {"Omega_b", "Omega_cold"} <= point.keys():
        inputs["baryon_share"] = point["Omega_b"] / point["Omega_cold"]
    if "log_theta_out" in point:
        inputs["outreach"] = outreach(point["log_theta_out"])
    return inputs


def wave_inputs(waves: tuple[Array, ...]) -> dict[str, ArrayLike]:
    """What depends on one wavenumber, or on three descending sides, in h/Mpc.

    As in the paper, the names have k1 <= k2 <= k3.
    """
    if len(waves) == 1:
        return {"k": waves[0], "soft_ln_k": _soft_log(waves[0])}
    longest, middle, shortest = waves
    sides = {"k1": shortest, "k2": middle, "k3": longest}
    return {
        **sides,
        **{f"soft_ln_{name}": _soft_log(side) for name, side in sides.items()},
        "k1_over_k3": shortest / (longest + 1e-15),
        "flatness": flatness((longest, middle, shortest)),
    }


#: The part of `wave_inputs` that we train on, by the number of wavenumbers.
TRAINING_WAVE_INPUTS = {
    1: ("soft_ln_k",),
    3: ("soft_ln_k1", "soft_ln_k2", "soft_ln_k3", "k1_over_k3", "flatness"),
}
