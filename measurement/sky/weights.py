"""The weights of a map's pixels, and how many pairs and triplets of each shape they hold."""

import hashlib
from typing import Self

import numpy as np
from numpy.typing import NDArray
from tqdm import tqdm

from emulator_core._io.optional import require
from emulator_core._jax.arrays import Floats
from emulator_core.errors import InputError
from emulator_core.lensing.pixel_window import pixel_window
from emulator_core.statistics.filters import ARCMIN
from measurement.sky.harmonics import Rings
from measurement.sky.pixels import nside_of, pixel_size

#: Places at which triangles are laid on the weights. The counts are then good to about 0.2%.
_CENTRES, _CENTRES_AT_ONCE = 2**15, 2**11
#: Directions from each of them. The angles of a triangle are whole steps.
DIRECTIONS = 16


class Weights:
    """Weight maps in RING order, 0 where there are no data. Equal ones can stand in a cache.

    Attributes:
        maps: [map, pixel]: one for each source bin, or one for all.
        digest: A hash of them.
    """

    def __init__(self, maps: NDArray[np.float32]) -> None:
        shared = all(np.array_equal(x, maps[0]) for x in maps[1:])
        self.maps = np.ascontiguousarray(maps[:1] if shared else maps)
        self.digest = hashlib.sha256(self.maps.data).hexdigest()

    @classmethod
    def unless_even(cls, maps: NDArray[np.float32]) -> Self | None:
        """``maps``, scaled to a mean of 1 where there are data; None if they are 1 everywhere."""
        if not maps.any(axis=1).all():
            raise InputError("No pixel has data")
        means = maps.sum(axis=1, dtype=float) / np.count_nonzero(maps, axis=1)
        if (maps == maps[:, :1]).all():
            return None
        return cls(maps / means.astype(np.float32)[:, None])

    def __hash__(self) -> int:
        return hash(self.digest)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Weights) and self.digest == other.digest

    def index(self, source: int) -> int:
        """Which of ``maps`` belongs to a source bin, both counted from 0."""
        return source if len(self.maps) > 1 else 0

    def of_bin(self, source: int) -> NDArray[np.float32]:
        """The map of a source bin, counted from 0."""
        return self.maps[self.index(source)]

    @property
    def seen(self) -> NDArray[np.bool_]:
        """Where any bin has data."""
        return np.logical_or.reduce(self.maps > 0)

    @property
    def area(self) -> float:
        """In deg^2, of the pixels in which any bin has data."""
        pixel = pixel_size(nside_of(self.maps.shape[1])) / 60
        return float(np.count_nonzero(self.seen) * pixel**2)


def _for_lookup(weights: NDArray[np.float32], nside: int) -> NDArray[np.float32]:
    """A map of ``nside`` that, read as constant within its pixels, has the a_lm of ``weights``."""
    lmax = 3 * nside
    alm = Rings(nside_of(len(weights))).analyse(weights[None], lmax)[0]
    return Rings(nside).synthesise(alm.filtered(1 / pixel_window(np.arange(lmax + 1.0), nside)))


def _centres(
    weights: NDArray[np.float32], rng: np.random.Generator
) -> tuple[np.ndarray, NDArray[np.float32]]:
    """Unit vectors that sample the integral over ``weights``, and the arcmin^2 of each."""
    nside, healpy = nside_of(len(weights)), require("healpy", "measure")
    running = np.cumsum(np.abs(weights), dtype=float)
    shares = (np.arange(_CENTRES) + rng.random(_CENTRES)) / _CENTRES
    pixels = running.searchsorted(shares * running[-1])
    x, y, face = healpy.pix2xyf(nside, pixels)
    parts = 16
    x, y = parts * np.array([x, y]) + rng.integers(parts, size=(2, _CENTRES))
    vectors = healpy.pix2vec(parts * nside, healpy.xyf2pix(parts * nside, x, y, face))
    area = running[-1] * pixel_size(nside) ** 2 / _CENTRES
    return np.transpose(vectors), np.sign(weights[pixels]) * np.float32(area)


def _around(centres: Floats, distances: Floats, rng: np.random.Generator) -> Floats:
    """Unit vectors as [distance, centre, direction, 3], from a random first direction."""
    first = np.cross(centres, rng.standard_normal(centres.shape))
    first /= np.linalg.norm(first, axis=1, keepdims=True)
    turn = 2 * np.pi * np.arange(DIRECTIONS)[:, None] / DIRECTIONS
    heading = np.cos(turn) * first[:, None] + np.sin(turn) * np.cross(centres, first)[:, None]
    ends = np.stack(np.broadcast_arrays(centres[:, None], heading))
    return np.tensordot(np.transpose([np.cos(distances), np.sin(distances)]), ends, 1)


def count_shapes(weights: Weights, nside: int, distances: Floats) -> tuple[Floats, Floats]:
    """Int d^2x w_a(x) w_b(x + r) and Int d^2x w_a(x) w_b(x + r) w_c(x + s), in arcmin^2.

    Both are averaged over rotations and reflections, by Monte Carlo with a fixed seed.

    Args:
        weights: The maps w.
        nside: The weights are cut off at three times this multipole.
        distances: The lengths of r and of s, in arcmin.

    Returns:
        Pairs as [a, b, r], and triplets as [a, b, c, r, s, angle]. The angle between r and s runs
        from 0 to pi in steps of 2 pi / `DIRECTIONS`.
    """
    maps = [_for_lookup(x, nside) for x in weights.maps]
    base = require("ducc0", "measure").healpix.Healpix_Base(nside, "RING")
    n_maps, n_distances, n_modes = len(maps), len(distances), DIRECTIONS // 2 + 1
    pairs = np.zeros((n_maps, n_maps * n_distances))
    modes = np.zeros((n_maps, n_modes, n_maps * n_distances, n_maps * n_distances))
    phases = np.fft.rfft(np.eye(DIRECTIONS)).T
    waves = np.stack([phases.real, phases.imag], axis=1).astype(np.float32).reshape(-1, DIRECTIONS)
    rng = np.random.default_rng(0)
    for first, vertex in enumerate(tqdm(maps, "Counting triplets", delay=3)):
        centres, areas = _centres(vertex, rng)
        for start in range(0, _CENTRES, _CENTRES_AT_ONCE):
            some = slice(start, start + _CENTRES_AT_ONCE)
            pixels = base.vec2pix(_around(centres[some], distances * ARCMIN, rng))
            values = np.array([x[pixels] for x in maps]).reshape(-1, DIRECTIONS)
            # As [mode, real or imaginary, map and distance, centre].
            series = (waves @ values.T).reshape(n_modes, 2, n_maps * n_distances, -1)
            pairs[first] += series[0, 0] @ areas[some] / DIRECTIONS
            modes[first] += ((series * areas[some]) @ series.swapaxes(2, 3)).sum(axis=1)
    triplets = np.fft.irfft(modes, axis=1)[:, :n_modes] / DIRECTIONS
    triplets = triplets.reshape(n_maps, n_modes, n_maps, n_distances, n_maps, n_distances)
    return pairs.reshape(n_maps, n_maps, -1), triplets.transpose(0, 2, 4, 3, 5, 1)
