"""Spherical harmonic transforms of HEALPix maps in RING order, cut at a band limit, with ducc0."""

from collections.abc import Iterator
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from emulator_core._io.optional import require
from emulator_core._jax.arrays import Floats, Whole
from emulator_core.statistics.filters import ARCMIN, aperture_filter
from measurement.ranks import cores

#: Above this nside, refining the pixels' plain sum changes it by under 1e-4.
_COARSE = 256
#: A filter ends at this radius times ell, where it has fallen to 3e-4 of its peak.
_FILTER_END = 4.8


class Harmonics(NamedTuple):
    """a_lm in healpy's order."""

    values: NDArray[np.complex64]
    lmax: int

    def filtered(self, window: Floats) -> Self:
        """Times ``window[ell]``, up to where that ends."""
        lmax, window32 = len(window) - 1, window.astype(np.float32)
        starts = (m * (2 * self.lmax + 3 - m) // 2 for m in range(lmax + 1))
        parts = [self.values[i : i + lmax + 1 - m] * window32[m:] for m, i in enumerate(starts)]
        return type(self)(np.concatenate(parts), lmax)

    def spectrum(self, other: Self | None = None) -> Floats:
        """C_ell, with itself or with ``other``."""
        second = None if other is None else other.values.astype(complex)
        return require("healpy", "measure").alm2cl(self.values.astype(complex), second)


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
        self.spans = [slice(int(a), int(a + n)) for a, n in zip(first, lengths, strict=True)]
        self._geometry["ringstart"] = np.cumsum(lengths) - lengths
        self.size = int(lengths.sum())

    def bands(self, count: int) -> Iterator["Rings"]:
        """The whole sky in ``count`` parts. A ring goes with its mirror, which shares its work."""
        last = 4 * self.nside - 2
        pixels = np.cumsum(self._geometry["nphi"][: 2 * self.nside])
        part = (pixels - 1) * count // pixels[-1]
        for north in (np.flatnonzero(part == x) for x in np.unique(part)):
            yield Rings(self.nside, np.union1d(north, last - north))

    def pixels(self, whole: np.ndarray) -> np.ndarray:
        """These rings' part of a ``whole`` map."""
        return np.concatenate([whole[span] for span in self.spans])

    def _options(self, lmax: int, spin: int) -> dict[str, object]:
        # Interpolating in latitude pays once the rings are denser than the band limit needs.
        dense = len(self.spans) > 1.5 * lmax > 200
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

    def analyse(
        self, components: NDArray[np.float32], lmax: int, *, refine: bool = False
    ) -> list[Harmonics]:
        """Of a whole map: of a scalar as [1, pixel], or E and B of Q and U as [2, pixel].

        This is the plain sum over pixels, in which white noise stays white. With ``refine``, a
        coarse map's is iterated once, which suits a smooth field better.
        """
        options = self._options(lmax, 2 * (len(components) - 1))
        area = np.float32(4 * np.pi / components.shape[1])
        alm = self._sht.adjoint_synthesis(map=components, **options) * area
        if refine and self.nside <= _COARSE:
            rest = components - self._sht.synthesis(alm=alm, **options)
            alm += self._sht.adjoint_synthesis(map=rest, **options) * area
        return [Harmonics(x, lmax) for x in alm]

    def shear(self, convergence: NDArray[np.float32]) -> NDArray[np.float32]:
        """Q and U of a whole map of the convergence."""
        lmax = 3 * self.nside - 1
        alm = self.analyse(convergence[None], lmax, refine=True)[0]
        e_mode = alm.filtered(shear_per_convergence(lmax)).values
        return self._sht.synthesis(alm=e_mode[None], mode="GRAD_ONLY", **self._options(lmax, 2))


def shear_per_convergence(lmax: int) -> Floats:
    """E_lm / kappa_lm, from ell = 0."""
    ell = np.arange(1.0, lmax + 1)
    return np.append(0, np.sqrt((ell + 2) * (ell - 1) / (ell * (ell + 1))))


def aperture_window(radius: float, lmax: int | None = None, *, is_shear: bool) -> Floats:
    """What turns a_lm into those of the aperture mass, up to where it ends or to ``lmax``."""
    last = int(_FILTER_END / (radius * ARCMIN))
    last = max(2, last if lmax is None else min(last, lmax))
    window = aperture_filter(radius, np.arange(last + 1.0))
    if is_shear:
        window[2:] /= shear_per_convergence(last)[2:]
        window[:2] = 0
    return window


def variance_of(first: Floats, second: Floats, spectrum: Floats | None = None) -> float:
    """Sum (2 ell + 1) first second C_ell / (4 pi), for two windows. By default C_ell is 1."""
    count = min(len(first), len(second))
    terms = (2 * np.arange(count) + 1) * first[:count] * second[:count] / (4 * np.pi)
    return float(terms.sum() if spectrum is None else terms @ spectrum[:count])
