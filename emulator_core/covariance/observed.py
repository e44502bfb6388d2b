"""The convergence's spectra as a survey sees them, through its pixels and its footprint."""

from collections.abc import Callable
from itertools import combinations_with_replacement

import numpy as np
from scipy import fft
from scipy.interpolate import CubicSpline

from emulator_core._jax.arrays import Floats
from emulator_core.covariance.footprint import Footprint, positive_part
from emulator_core.datasets.rows import Edges
from emulator_core.lensing.pixel_window import pixel_window
from emulator_core.lensing.second_order import spectrum_nodes
from emulator_core.statistics.filters import ARCMIN

#: C_ell between two source bins, counted from 1.
Spectrum = Callable[[Floats, tuple[int, int]], Floats]

#: The multipoles of the Hankel transforms. Their inverses are the separations.
_LN_ELL, _STEP = np.linspace(np.log(1e-2), np.log(6e7), 2048, retstep=True)


def _spline(spectrum: Spectrum, n_bins: int, ends: Floats) -> Callable[[Floats], Floats]:
    nodes = spectrum_nodes(ends, accuracy=2)
    table = np.empty((n_bins, n_bins, len(nodes)))
    for i, j in combinations_with_replacement(range(n_bins), 2):
        table[i, j] = table[j, i] = np.exp(nodes) * spectrum(np.exp(nodes) - 0.5, (i + 1, j + 1))
    spline = CubicSpline(nodes, table, axis=-1)
    return lambda ell: spline(np.log(ell + 0.5)) / (ell + 0.5)


def signal_spectra(spectrum: Spectrum, n_bins: int, ell: Floats) -> Floats:
    """C_ell as [bin, bin, *ell.shape]."""
    return _spline(spectrum, n_bins, np.array([ell.min(), ell.max()]))(ell)


class Observed:
    """A field with the given spectrum, and how its statistics are measured.

    Args:
        spectrum: C_ell without a pixel window.
        footprint: The survey's.
        nside: Of the pixels on which second order is measured, or None.
        map3_nside: Likewise for Map3.
        map3_range: As for `LensingModel`.

    Attributes:
        noise: The spectrum of each bin's shape noise, in sr.
    """

    def __init__(
        self,
        spectrum: Spectrum,
        footprint: Footprint,
        nside: int | None = None,
        map3_nside: int | None = None,
        map3_range: Edges | None = None,
    ) -> None:
        self.footprint = footprint
        self.map3_range = map3_range
        self.noise = footprint.noise * ARCMIN**2
        self._nside = {2: nside, 3: map3_nside}
        self._spectra = _spline(spectrum, len(self.noise), np.exp(_LN_ELL[[0, -1]]))

    def window(self, ell: Floats, order: int) -> Floats:
        """Of the pixels on which the statistics of ``order`` 2 or 3 are measured."""
        return pixel_window(ell, self._nside[order])

    def signal(self, ell: Floats, order: int) -> Floats:
        """C_ell in sr with that window, as [bin, bin, *ell.shape]."""
        return self._spectra(ell) * self.window(ell, order) ** 2

    def masked_signal(self, ell: Floats, order: int) -> tuple[Floats, Floats]:
        """The E and B spectra of xi(r) h(r), into which holes and edges scatter long modes.

        The convergence is known only less its mean over the footprint, so its xi lacks the
        variance of that mean.
        """
        footprint, grid = self.footprint, np.exp(_LN_ELL)
        r = 1 / grid[::-1]
        link = footprint.counts.at(footprint.counts.link[:-1, :-1], r / ARCMIN)
        scaled = grid * self.signal(grid, order)
        of_mean = np.zeros(1)
        if not footprint.is_shear:
            of_mean = self.signal(footprint.multipoles, order) @ footprint.window

        def scattered(spin: int) -> Floats:
            # The transforms go between ell C and 2 pi r xi. The sphere is a disc of radius 2.
            change = fft.fht(scaled, _STEP, spin) * (link - link[..., :1])
            change -= 2 * np.pi * r * of_mean[..., None] * link * (r < 2)
            spline = CubicSpline(_LN_ELL, fft.ifht(change, _STEP, spin) / grid, axis=-1)
            return spline(np.log(np.maximum(ell, grid[0])))

        plus = scattered(0)
        minus = scattered(4) if footprint.is_shear else plus
        kept = np.einsum("ij,ij...->ij...", link[..., 0], self.signal(ell, order))
        return positive_part(kept + (plus + minus) / 2), positive_part((plus - minus) / 2)

    def separation(self, ell: Floats) -> Floats:
        """The typical distance in arcmin between an aperture's points, if it peaks at ``ell``."""
        return (3.5 if self.footprint.is_shear else 2.0) / (ell * ARCMIN)
