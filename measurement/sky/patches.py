"""Several realisations from one sky: patches of equal area, and copies of a footprint."""

from itertools import combinations
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.spatial import KDTree

from emulator_core._io.optional import require
from emulator_core._jax.arrays import Whole, whole_number
from measurement.sky.harmonics import Rings
from measurement.sky.pixels import MAX_PATCHES, nside_of

#: The share of a footprint that two of its copies may have in common.
_OVERLAP = 0.01
_SAMPLE = 100_000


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


def nearest_patch(labels: NDArray[np.int16], nside: int) -> NDArray[np.int16]:
    """For all pixels of ``nside``, with data or not, the patch whose centre is nearest."""
    healpy, pixels = require("healpy", "measure"), np.flatnonzero(labels >= 0)
    pixels = pixels[:: len(pixels) // (_SAMPLE + 100 * int(labels.max())) + 1]
    vectors = healpy.pix2vec(nside_of(len(labels)), pixels)
    centres = np.transpose([np.bincount(labels[pixels], x) for x in vectors])
    tree = KDTree(centres / np.linalg.norm(centres, axis=1, keepdims=True))
    parts = np.array_split(np.arange(12 * nside**2), nside // 64 + 1)
    found = [tree.query(np.transpose(healpy.pix2vec(nside, part)))[1] for part in parts]
    return np.concatenate(found, dtype=np.int16, casting="same_kind")


class Symmetry(NamedTuple):
    """A turn by quarters about the poles, and a mirror in the equator. Pixels map to pixels."""

    quarters: int = 0
    mirrored: bool = False

    def __call__(self, maps: np.ndarray) -> np.ndarray:
        """A moved copy of ``maps`` [..., pixel] in RING order. U has yet to change its sign."""
        rings = [maps[..., span] for span in Rings(nside_of(maps.shape[-1])).spans]
        turned = [np.roll(x, self.quarters * x.shape[-1] // 4, axis=-1) for x in rings]
        return np.concatenate(turned[::-1] if self.mirrored else turned, axis=-1)


def separate_copies(seen: NDArray[np.bool_], most: int) -> tuple[Symmetry, ...]:
    """As many moves of a whole sky, up to ``most``, as bring separate parts of it to ``seen``."""
    moves = [Symmetry(quarters, mirrored) for mirrored in (False, True) for quarters in range(4)]
    origins = {x: Symmetry(-x.quarters, x.mirrored)(seen) for x in moves[: 1 if most == 1 else 8]}
    allowed = _OVERLAP * np.count_nonzero(seen)
    clashes = {
        (a, b) for a, b in combinations(origins, 2) if (origins[a] & origins[b]).sum() > allowed
    }
    choices = (x for size in range(min(most, 8), 0, -1) for x in combinations(origins, size))
    return next(x for x in choices if clashes.isdisjoint(combinations(x, 2)))
