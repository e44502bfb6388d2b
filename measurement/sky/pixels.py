"""Sizes and orders of HEALPix pixels."""

import numpy as np

from emulator_core._io.optional import require
from emulator_core.errors import InputError
from emulator_core.statistics.filters import ARCMIN

MAX_NSIDE = 16384
MAX_PATCHES = 10_000
#: What HEALPix puts in a pixel without data, and a bound that allows for its rounding.
UNSEEN = -1.6375e30
UNSEEN_BELOW = -1e30


def nside_of(count: int) -> int:
    """The resolution of a map of ``count`` pixels."""
    nside = round(np.sqrt(count / 12))
    if 12 * nside**2 != count or not 1 <= nside <= MAX_NSIDE:
        raise InputError(f"{count} pixels are not 12 nside^2, with nside up to {MAX_NSIDE}")
    return nside


def pixel_size(nside: int) -> float:
    """The root of a pixel's area, in arcmin."""
    return float(np.sqrt(np.pi / 3) / nside / ARCMIN)


def in_ring_order(values: np.ndarray) -> np.ndarray:
    """One NESTED map, reordered."""
    if (nside := nside_of(len(values))) & (nside - 1):
        raise InputError(f"A NESTED map needs nside to be a power of 2, not {nside}")
    return require("healpy", "measure").reorder(values, n2r=True)
