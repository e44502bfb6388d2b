"""Telling from its values that a map is not in the order that it is said to be in."""

from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

from emulator_core._io.optional import require
from emulator_core._jax.arrays import Whole
from emulator_core.errors import InputError
from measurement.sky.pixels import nside_of

#: With this many, noise alone makes one ordering 1.25 times smoother only at 5 sigma.
_FEWEST_PAIRS = 1500
#: The pixels in a cell, and the most in all cells, with which a noisy map is tested in turn.
_CELL_TESTS = ((64, 2**18), (64, 2**22), (256, 2**22))
_FEWEST_CELLS = 50
_SIGMAS = 4.5


@lru_cache(maxsize=1)
def _neighbours(nside: int) -> Whole:
    """Some pixels, their neighbours if the map is RING, and those if it is NESTED.

    The NESTED ones are two rings or more away in RING order, where they are then no neighbours.
    """
    rng, base = np.random.default_rng(0), require("ducc0", "measure").healpix.Healpix_Base
    # Setting every other low bit moves a NESTED pixel to the edge of a block of this many.
    block = min(4 ** int(np.ceil(np.log2(12 * nside) / 2)), nside**2)
    pixels = np.unique(
        rng.integers(12 * nside**2, size=(20_000, 2)) | block // 3 * np.array([1, 2])
    )
    nested = base(nside, "NEST").neighbors(pixels)[:, ::2]
    far, side = np.nonzero(np.abs(nested - pixels[:, None]) >= 8 * nside)
    ring = base(nside, "RING").neighbors(pixels[far])[np.arange(len(far)), 2 * side]
    return np.array([pixels[far], ring, nested[far, side]])


def _refuse(what: str, *, nest: bool) -> None:
    stated, other = ("NESTED", "RING") if nest else ("RING", "NESTED")
    raise InputError(f"The {what} is taken as {stated}, but it is much smoother as {other}")


def _cell_correlation(
    components: NDArray[np.float32], seen: NDArray[np.bool_], size: int, most: int, *, nest: bool
) -> tuple[float, float]:
    """The mean product of two pixels in a cell of ``size``, over ``most`` pixels, and its error."""
    base = require("ducc0", "measure").healpix.Healpix_Base(nside_of(len(seen)), "NEST")
    firsts = np.arange(0, len(seen), size)
    firsts = firsts[seen[firsts if nest else base.nest2ring(firsts)]]
    pixels = firsts[:: len(firsts) * size // most + 1, None] + np.arange(size)
    if len(pixels) < _FEWEST_CELLS:
        return 0.0, np.inf
    pixels = pixels if nest else base.nest2ring(pixels)
    has_data, products = seen[pixels], np.zeros(len(pixels))
    for values in components:
        x = values[pixels]
        x = (x - x.mean(where=has_data)) * has_data
        products += x.sum(axis=1, dtype=float) ** 2 - (x**2).sum(axis=1, dtype=float)
    pairs = max(np.mean(has_data.sum(axis=1) * (has_data.sum(axis=1) - 1)), 1)
    return products.mean() / pairs, products.std() / pairs / np.sqrt(len(products))


def check_map_ordering(
    components: NDArray[np.float32], seen: NDArray[np.bool_], *, nest: bool
) -> None:
    """Raise if nearby pixels of ``components`` [map, pixel] are more alike in the other order.

    Neighbours show that unless noise dominates. Then the signal's correlation within small cells
    does, as noise adds nothing to the product of two different pixels.
    """
    nside = nside_of(len(seen))
    if nside & (nside - 1) or nside < 16:
        return
    triples = _neighbours(nside)
    centre, *beside = components[0, triples[:, seen[triples].all(axis=0)]]
    if len(centre) >= _FEWEST_PAIRS:
        unrelated = np.random.default_rng(0).permutation(centre)
        *steps, chance = np.median(np.abs(centre - [*beside, unrelated]), axis=1)
        if min(steps[nest], chance) > 1.25 * steps[not nest] > 0:
            _refuse("map", nest=nest)
        if 2 * min(steps) <= chance:
            return
    for size, most in _CELL_TESTS:
        stated, stated_error = _cell_correlation(components, seen, size, most, nest=nest)
        other, other_error = _cell_correlation(components, seen, size, most, nest=not nest)
        margin = _SIGMAS * np.hypot(stated_error, other_error)
        if other > stated + margin:
            _refuse("map", nest=nest)
        if stated > other + margin:
            return


def check_mask_ordering(weights: np.ndarray, *, nest: bool) -> None:
    """Raise if a mask or a map of weights is far more ragged than it is in the other order."""
    nside = nside_of(len(weights))
    if nside & (nside - 1) or nside < 8:
        return
    pixels = np.random.default_rng(0).integers(len(weights), size=20_000)
    base, steps = require("ducc0", "measure").healpix.Healpix_Base, []
    for scheme in ("RING", "NEST"):
        beside = base(nside, scheme).neighbors(pixels)[:, ::2]
        steps.append(np.abs(weights[beside] - weights[pixels, None]).sum(axis=1, dtype=float))
    stated, other = steps[nest], steps[not nest]
    significant = (stated - other).sum() > 2 * _SIGMAS * np.linalg.norm(stated - other)
    # A mask of a few base pixels, or of a few bands of latitude, is smooth in both orders.
    is_ragged = stated.mean() > 0.2 * np.abs(np.diff(weights[pixels])).mean()
    if significant and is_ragged and stated.sum() > 1.5 * other.sum():
        _refuse("mask or weight map", nest=nest)
