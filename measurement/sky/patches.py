"""Splitting a footprint into patches of equal area."""

import numpy as np
from numpy.typing import NDArray

from emulator_core.arrays import Whole, whole_number
from emulator_core.optional import require

MAX_PATCHES = 10_000


def _zone_counts(count: int) -> Whole:
    """The patches in each zone of latitude: two caps, and collars of nearly square ones.

    This is the partition of Leopardi (2006); 19 patches are 1, 5, 7, 5 and 1.
    """
    if count < 3:
        return np.ones(count, np.int64)
    cap = np.arccos(1 - 2 / count)
    collars = max(round((np.pi - 2 * cap) / np.sqrt(4 * np.pi / count)), 1)
    above = count * (1 - np.cos(np.linspace(cap, np.pi - cap, collars + 1))) / 2
    return np.diff(np.rint(above).astype(np.int64), prepend=0, append=count)


def equal_area_patches(
    nside: int, count: int, seen: NDArray[np.bool_] | None = None
) -> NDArray[np.int16]:
    """The patch of each pixel in RING order, or -1 where it is not ``seen``."""
    pixels = np.arange(12 * nside**2) if seen is None else np.flatnonzero(seen)
    zones = _zone_counts(whole_number("patches", count, 1, min(MAX_PATCHES, len(pixels))))
    labels, first = np.full(12 * nside**2, -1, np.int16), np.cumsum(zones) - zones
    for zone, start, size in zip(
        np.split(pixels, first[1:] * len(pixels) // count), first, zones, strict=True
    ):
        longitude = require("healpy", "measure").pix2ang(nside, zone)[1]
        labels[zone[np.argsort(longitude, kind="stable")]] = start + np.arange(
            len(zone)
        ) * size // len(zone)
    return labels
