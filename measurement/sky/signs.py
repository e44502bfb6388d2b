"""Telling from a shear map that its components have the wrong signs."""

from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from emulator_core.errors import InputError
from measurement.sky.harmonics import Rings, shear_per_convergence
from measurement.sky.map_files import read_maps
from measurement.sky.maps import Sky
from measurement.sky.pixels import nside_of

#: The multipoles at which E modes stand out most from the noise.
_LOWEST, _HIGHEST = 10, 300
_SIGMAS = 6.0


def check_relative_sign(sky: Sky) -> None:
    """Raise if the shear is of E modes only once one component is turned.

    The wrong relative sign shares the signal evenly between E and B. The sign of both together
    shows only in that of Map3.
    """
    lmax, rings = min(2 * sky.nside, _HIGHEST), Rings(sky.nside)
    modes = 2 * np.arange(_LOWEST, lmax + 1) + 1
    weighted = sky.fields[-1] * sky.weights_of(len(sky.fields) - 1)
    squares = sky.weights_of(len(sky.fields) - 1) ** 2
    count = modes.sum() * np.mean(squares, dtype=float) ** 2 / np.mean(squares**2, dtype=float)
    excesses = []
    for _ in range(2):
        e, b = (x.spectrum()[_LOWEST:] + 1e-300 for x in rings.analyse(weighted, lmax))
        excesses.append(modes @ ((e - b) / (e + b)) / max(modes.sum(), 1))
        weighted[1] *= -1
    given, turned = excesses
    if turned * np.sqrt(count) > _SIGMAS and turned > 2 * abs(given):
        raise InputError(
            "The shear has as much B as E mode, and is of E modes if one component is turned. "
            "Change one of shear_signs."
        )


def check_takahashi_signs(path: Path, shear: NDArray[np.complex64]) -> None:
    """Raise if other signs of ``shear`` would make it that of the convergence in its file."""
    rings, (kappa,) = Rings(nside_of(len(shear))), read_maps(path).maps
    lmax = min(rings.nside, 64)
    wanted = rings.analyse(kappa[None], lmax)[0].filtered(shear_per_convergence(lmax)).values
    q, u = (
        rings.analyse(np.array([part.real, part.imag]), lmax)[0].values
        for part in (shear.real + 0j, 1j * shear.imag)
    )
    for signs in [(1, -1), (-1, 1), (-1, -1)]:
        if np.linalg.norm(signs[0] * q + signs[1] * u - wanted) < 0.3 * np.linalg.norm(wanted):
            raise InputError(
                f"The shear in {path} is that of its convergence only if shear_signs are "
                f"multiplied by {list(signs)}"
            )
