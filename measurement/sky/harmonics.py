"""Spherical harmonic transforms of HEALPix maps in RING order, cut at a band limit, with ducc0."""

from collections.abc import Iterator
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from emulator_core.arrays import Floats, Whole
from emulator_core.optional import require
from measurement.ranks import cores

#: Up to this nside, the pixels' plain sum is refined once. Above it that changes under 1e-4.
_COARSE = 256


class Harmonics(NamedTuple):
    """a_lm in healpy's order; of a shear field, those of its E mode."""

    values: NDArray[np.complex64]
    lmax: int

    def filtered(self, window: Floats) -> Self:
        """Times ``window[ell]``, up to where that ends."""
        lmax, window32 = len(window) - 1, window.astype(np.float32)
        starts = (m * (2 * self.lmax + 3 - m) // 2 for m in range(lmax + 1))
        parts = [self.values[i : i + lmax + 1 - m] * window32[m:] for m, i in enumerate(starts)]
        return type(self)(np.concatenate(parts), lmax)


class Rings:
    """The rings ``chosen`` of a HEALPix map, by default all, with their pixels in a row."""

    def __init__(self, nside: int, chosen: Whole | slice = slice(None)) -> None:
        ducc = require("ducc0", "measure")
        self.nside, self._sht = nside, ducc.sht
        self._geometry = {
            name: x[chosen]
            for name, x in ducc.healpix.Healpix_Base(nside, "RING").sht_info().items()
        }
        first, lengths = self._geometry["ringstart"], self._geometry["nphi"]
        self._spans = [slice(int(a), int(a + n)) for a, n in zip(first, lengths, strict=True)]
        self._geometry["ringstart"] = np.cumsum(lengths) - lengths
        self.size = int(lengths.sum())

    def bands(self, count: int) -> Iterator["Rings"]:
        """The whole sky in ``count`` parts. A ring goes with its mirror, which shares its work."""
        last = 4 * self.nside - 2
        pixels = np.cumsum(self._geometry["nphi"][: 2 * self.nside])
        part = (pixels - 1) * count // pixels[-1]
        for north in (np.flatnonzero(part == x) for x in np.unique(part)):
            yield Rings(self.nside, np.union1d(north, last - north))

    def pixels(self, whole: NDArray[Any]) -> NDArray[Any]:
        """These rings' part of a ``whole`` map."""
        return np.concatenate([whole[span] for span in self._spans])

    def _options(self, lmax: int, spin: int) -> dict[str, Any]:
        # Interpolating in latitude pays once the rings are denser than the band limit needs.
        dense = len(self._spans) > 1.5 * lmax > 200
        return self._geometry | {
            "lmax": lmax,
            "spin": spin,
            "nthreads": cores(),
            "theta_interpol": dense,
        }

    def synthesise(
        self, alm: Harmonics, out: NDArray[np.float32] | None = None
    ) -> NDArray[np.float32]:
        """The scalar map of ``alm``."""
        target = None if out is None else out[None]
        return self._sht.synthesis(alm=alm.values[None], map=target, **self._options(alm.lmax, 0))[
            0
        ]

    def analyse(self, components: NDArray[np.float32], lmax: int) -> Harmonics:
        """Of a whole map, as [1, pixel] for a scalar and as [2, pixel] for HEALPix's Q and U."""
        options = self._options(lmax, 2 * (len(components) - 1))
        area = np.float32(4 * np.pi / components.shape[1])
        alm = self._sht.adjoint_synthesis(map=components, **options) * area
        if self.nside <= _COARSE:
            rest = components - self._sht.synthesis(alm=alm, **options)
            alm += self._sht.adjoint_synthesis(map=rest, **options) * area
        return Harmonics(alm[0], lmax)
