"""Cosmologies whose amplitude is given as sigma8, S8 or A_s."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import jax

from emulator_core._jax.arrays import Array, ArrayLike, is_traced
from emulator_core._jax.checks import Checks, Limit
from emulator_core._jax.execution import run_masked
from emulator_core.cosmology.linear import check_cosmology, linear_spectrum
from emulator_core.cosmology.parameters import SPECIES, Cosmology
from emulator_core.errors import InputError, OutOfRangeError, refuse_unknown

AMPLITUDES = ("sigma8", "S8", "A_s")
COSMOLOGICAL = Cosmology.names() + AMPLITUDES[1:]
#: All that `cosmology_from` takes: those numbers, and the choice that is never sampled.
COSMOLOGY_ARGUMENTS = (*COSMOLOGICAL, SPECIES)
_REQUIRED = ("Omega_m", "Omega_b", "h", "n_s")
_A_S = Limit("A_s", 1e-12, 1e-6, "as it is the primordial amplitude itself")


@jax.jit
def _sigma8(unit: Cosmology, A_s: ArrayLike) -> tuple[Array, Checks]:
    return (A_s / linear_spectrum(unit).A_s) ** 0.5, check_cosmology(unit) + _A_S.check(A_s)


def check_names(names: Mapping[str, object] | list[str]) -> None:
    """Raise unless ``names`` are the parameters of a cosmology, with exactly one amplitude."""
    refuse_unknown(names, COSMOLOGY_ARGUMENTS, "cosmological parameter")
    given = [name for name in AMPLITUDES if name in names]
    if len(given) != 1:
        raise InputError(f"Give exactly one of sigma8, S8 and A_s, not {given or 'none'}")
    if missing := [name for name in _REQUIRED if name not in names]:
        raise InputError(f"The cosmology lacks {', '.join(missing)}")


def cosmology_from(**parameters: Any) -> Cosmology:
    """A `Cosmology` from its parameters and one of sigma8, S8 and A_s (at k = 0.05 / Mpc)."""
    check_names(parameters)
    s8, a_s = parameters.pop("S8", None), parameters.pop("A_s", None)
    cosmo = Cosmology(**{"sigma8": 1.0, **parameters})
    if a_s is not None:
        return replace(cosmo, sigma8=run_masked(_sigma8, cosmo, a_s))
    if s8 is None:
        return cosmo
    if not is_traced(cosmo) and cosmo.Omega_m <= 0:
        raise OutOfRangeError(f"Omega_m = {cosmo.Omega_m:g} is not above 0, as S8 needs", "Omega_m")
    return replace(cosmo, sigma8=s8 / cosmo.S8)
