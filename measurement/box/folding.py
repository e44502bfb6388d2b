"""The part of a measurement that one folding of the box gives.

A box folded f times has the modes n f of the whole one. With delta(k) = Sum m exp(-i k x) / Sum m,
P = V <|delta|^2> and B = V^2 <delta delta delta>, where V is the volume of the whole box.
"""

from functools import cached_property
from typing import NamedTuple

import numpy as np
import numpy.typing as npt

from emulator_core._jax.arrays import Array, Floats, Whole
from measurement.box.counts import count_triangles
from measurement.box.modes import SLAB, cross_by_square
from measurement.box.products import TripleProducts
from measurement.box.shells import Shells


class ShotNoise(NamedTuple):
    """What the discreteness of the particles depends on."""

    moments: Floats  # the sums of m^0, m, m^2 and m^3
    signal: Floats  # the mesh's factor on the signal's power, summed over the modes of each n^2
    white: Floats  # likewise for white noise
    heavy: Array | None  # the modes of the field weighted by m^2, if the masses differ


class Folding:
    """The shells of P and the bins of B that are measured on one folding."""

    def __init__(
        self,
        factor: int,
        box_size: float,
        power: Shells,
        shells: Shells,
        bins: Whole,
        dtype: npt.DTypeLike,
    ) -> None:
        self.factor, self._power = factor, power
        self._volume, self._fundamental = box_size**3, 2 * np.pi * factor / box_size
        used, local = np.unique(bins, return_inverse=True)
        self._shells, self._bins, self._local = shells.take(used), bins, local.reshape(-1, 3)
        self.reach = max(power.reach, self._shells.reach)
        self._products = TripleProducts(self._shells, self._local, dtype) if len(bins) else None
        self._itemsize = np.dtype(dtype).itemsize

    def memory(self, n_mesh: int, painted: bool) -> float:
        """The fewest bytes that the measurement needs; ``painted`` adds the mesh itself."""
        width = 2 * self.reach + 1
        cube = self._itemsize * width**3
        transform = cube + 4 * SLAB * self._itemsize * n_mesh**2 + painted * 8 * (n_mesh + 2) ** 3
        counting = 8 * len(self._shells.low) * (SLAB + 12) * self.reach**2 / 2
        products = self._products.memory(1) if self._products else 0
        return (1 + painted) * cube + max(transform, counting, products)

    @cached_property
    def _triangles(self) -> tuple[Whole, Floats]:
        if self._products is None:
            return np.zeros(0, np.int64), np.zeros((0, 3))
        return count_triangles(self._shells, self._local)

    def measure(self, cube: Array, noise: ShotNoise | None, budget: float) -> dict[str, Array]:
        """The fields of a `BoxSpectra`, from the modes ``cube`` of delta."""
        squares = self._volume * cross_by_square(cube, cube)
        power, power_noise = self._power.means(squares), np.zeros(len(self._power.low))
        counts, sides = self._triangles
        closed = counts > 0
        sums = self._products(cube, budget - 2 * cube.nbytes) if self._products else np.zeros(0)
        bispectrum = self._volume**2 * sums[closed] / counts[closed]
        bispectrum_noise = np.zeros_like(bispectrum)
        if noise is not None:
            _, m1, m2, _ = noise.moments
            power_noise = self._volume * m2 / m1**2 * self._power.means(noise.white)
            if noise.heavy is not None:
                squares = self._volume * cross_by_square(cube, noise.heavy)
            bispectrum_noise = self._bispectrum_noise(squares, noise)[closed]
        return {
            "k": self._fundamental * self._power.mean_radii(),
            "n_modes": np.rint(self._power.n_modes()).astype(np.int64),
            "power": power - power_noise,
            "power_noise": power_noise,
            "power_folding": np.full(len(power), self.factor),
            "bins": self._bins[closed],
            "k_eff": self._fundamental * sides[closed],
            "n_triangles": counts[closed],
            "bispectrum": bispectrum - bispectrum_noise,
            "bispectrum_noise": bispectrum_noise,
            "folding": np.full(len(bispectrum), self.factor),
        }

    def _bispectrum_noise(self, cross: Floats, noise: ShotNoise) -> Floats:
        """V^2 <m^3> / (N^2 <m>^3) + V <m^2> / (N <m>^2) Sum_sides X, times the sides' windows.

        X is the cross spectrum of the fields weighted by m and by m^2, without its own shot noise.
        For equal masses this is 1 / n^2 + (P1 + P2 + P3) / n.
        """
        (_, m1, m2, m3), shells, volume = noise.moments, self._shells, self._volume
        window = shells.means(noise.signal)
        x = (shells.means(cross) - volume * m3 / (m1 * m2) * shells.means(noise.white)) / window
        total = volume**2 * m3 / m1**3 + volume * m2 / m1**2 * x[self._local].sum(axis=1)
        return total * np.sqrt(window)[self._local].prod(axis=1)
