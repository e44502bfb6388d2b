"""HEALPix maps of the convergence or of the shear, checked and in one form."""

from functools import lru_cache
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from emulator_core.arrays import Floats, Whole
from emulator_core.errors import InputError
from emulator_core.lensing.filters import ARCMIN
from emulator_core.optional import require

MAX_NSIDE = 16384
#: What HEALPix puts in a pixel without data, and a bound that allows for its rounding.
UNSEEN = -1.6375e30
UNSEEN_BELOW = -1e30
#: With this many, noise alone makes one ordering 1.25 times smoother only at 5 sigma.
_FEWEST_PAIRS = 1500


def nside_of(count: int) -> int:
    """The resolution of a map of ``count`` pixels."""
    nside = round(np.sqrt(count / 12))
    if 12 * nside**2 != count or not 1 <= nside <= MAX_NSIDE:
        raise InputError(f"{count} pixels are not 12 nside^2, with nside up to {MAX_NSIDE}")
    return nside


def pixel_size(nside: int) -> float:
    """The root of a pixel's area, in arcmin."""
    return float(np.sqrt(np.pi / 3) / nside / ARCMIN)


def in_ring_order(values: NDArray[Any]) -> NDArray[Any]:
    """One NESTED map, reordered."""
    if (nside := nside_of(len(values))) & (nside - 1):
        raise InputError(f"A NESTED map needs nside to be a power of 2, not {nside}")
    return require("healpy", "measure").reorder(values, n2r=True)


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


def _refuse_other_ordering(values: NDArray[Any], seen: NDArray[np.bool_], *, nest: bool) -> None:
    """Neighbouring pixels are alike, which tells the orderings apart unless noise dominates."""
    nside = nside_of(len(values))
    if nside & (nside - 1):
        return
    triples = _neighbours(nside)
    centre, *beside = values[triples[:, seen[triples].all(axis=0)]]
    if len(centre) < _FEWEST_PAIRS:
        return
    unrelated = np.random.default_rng(0).permutation(centre)
    *steps, chance = np.median(np.abs(centre - [*beside, unrelated]), axis=1)
    if min(steps[nest], chance) > 1.25 * steps[not nest] > 0:
        stated, other = ("NESTED", "RING") if nest else ("RING", "NESTED")
        raise InputError(f"The map is taken as {stated}, but it is much smoother as {other}")


def _footprint(mask: Any, count: int) -> NDArray[np.bool_]:
    given = np.ma.filled(mask, 0)
    if given.shape != (count,):
        raise InputError(f"The mask has shape {given.shape} for a map of {count} pixels")
    if not ((given == 0) | (given == 1) | (given < UNSEEN_BELOW)).all():
        raise InputError("The mask must be 1 where there are data and 0 elsewhere; it is no weight")
    return np.asarray(given == 1)


class Sky(NamedTuple):
    """Maps in RING order.

    Attributes:
        fields: As [bin, component, pixel]: the convergence, or the shear's Q and U. Zero where
            there are no data.
        seen: Where all bins have data, or None for the whole sky.
    """

    fields: NDArray[np.float32]
    seen: NDArray[np.bool_] | None

    @classmethod
    def of(cls, maps: Any, mask: Any = None, *, nest: bool = False) -> Self:
        """From a map or a map for each bin, real for the convergence and Q + iU for the shear."""
        maps = np.ma.stack(maps) if isinstance(maps, list | tuple) and np.ndim(maps[0]) else maps
        values = np.atleast_2d(np.ma.getdata(maps))
        if values.ndim != 2 or values.dtype.kind not in "fiuc" or not len(values):
            raise InputError(f"Expected maps as (pixels,) or (bins, pixels), not {values.shape}")
        nside_of(values.shape[1])
        seen = np.ones(values.shape[1], bool) if mask is None else _footprint(mask, values.shape[1])
        if np.ma.is_masked(maps):
            seen &= ~np.atleast_2d(np.ma.getmask(maps)).any(axis=0)
        parts = (values.real, values.imag) if values.dtype.kind == "c" else (values,)
        fields = np.stack(parts, axis=1, dtype=np.float32)
        flat = fields.reshape(-1, len(seen))
        for row in flat:
            seen &= ~((row < UNSEEN_BELOW) & (row > -np.inf))
        if not seen.any():
            raise InputError("No pixel has data")
        whole = seen.all()
        for row in flat:
            if not whole:
                row[~seen] = 0
            if not np.isfinite(row).all():
                raise InputError(
                    f"Pixel {np.isfinite(row).argmin()} is NaN or infinite. If it has no data, "
                    "mask it or set it to UNSEEN."
                )
            _refuse_other_ordering(row, seen, nest=nest)
            if nest:
                row[:] = in_ring_order(row)
        return cls(fields, None if whole else in_ring_order(seen) if nest else seen).centred()

    @property
    def nside(self) -> int:
        """The resolution."""
        return nside_of(self.fields.shape[-1])

    @property
    def is_shear(self) -> bool:
        """Whether the maps are of the shear."""
        return self.fields.shape[1] == 2

    @property
    def area(self) -> float:
        """Of the data, in deg^2."""
        count = self.fields.shape[-1] if self.seen is None else np.count_nonzero(self.seen)
        return float(count * (pixel_size(self.nside) / 60) ** 2)

    def centred(self) -> Self:
        """Take out the convergence's mean in place, as lensing does not measure it."""
        where = True if self.seen is None else self.seen
        for row in () if self.is_shear else self.fields[:, 0]:
            np.subtract(row, np.float32(row.mean(dtype=float, where=where)), row, where=where)
        return self

    def add_noise(self, noise: Floats, rng: np.random.Generator) -> None:
        """Add to each component the variance ``noise[bin]`` / A_pixel (Eq. 7), both in arcmin^2."""
        for components, variance in zip(self.fields, noise, strict=True):
            for row in components:
                draw = rng.standard_normal(len(row), np.float32)
                draw *= np.sqrt(variance) / pixel_size(self.nside)
                np.add(row, draw, row, where=True if self.seen is None else self.seen)
