"""The number of triangles in each bin and their mean sides (Eqs. 11-13 of the paper).

With I_s(x) = Sum_{n in shell s} exp(i n x), the count is the mean of I_i I_j I_l over a grid, and
a factor |n| in one sum gives that side's total. These fields are even in each axis and symmetric
among the axes, so only the wedge x >= y >= z of one octant is visited: 1/48 of the grid.
"""

from collections.abc import Iterator
from functools import lru_cache

import numpy as np
from tqdm import tqdm

from emulator_core._jax.arrays import Floats, Whole
from measurement.box.shells import Shells
from measurement.pairing import Pairing

_PLANES, _POINTS = 32, 1024


def _wedge_fields(shells: Shells, size: int) -> Iterator[tuple[Floats, Floats]]:
    """For each x of a grid of odd ``size``: fields [1 or |n|, shell, point], and their weights."""
    n, x = np.arange(shells.reach + 1), np.arange(size // 2 + 1)
    cosines = np.cos(2 * np.pi / size * (np.outer(x, n) % size)) * np.where(n > 0, 2, 1)
    # The sum over nx depends on ny and nz only through ny^2 + nz^2.
    across, place = np.unique(np.add.outer(n**2, n**2), return_inverse=True)
    widths = shells.radii.astype(int) + 1

    def along_x(planes: Whole, low: int, high: int, width: int) -> Floats:
        squares = n[:width, None] ** 2 + across[: np.searchsorted(across, high) + 1]
        inside = (low <= squares) & (squares < high)
        return cosines[planes, :width] @ np.stack([inside, inside * np.sqrt(squares)])

    mirrors = np.where(x > 0, 2, 1)
    for planes in np.split(x, x[_PLANES::_PLANES]):
        sums = [along_x(planes, *shell) for shell in zip(*shells, widths, strict=True)]
        for row, i in enumerate(planes):
            j, k = np.tril_indices(i + 1)
            fields = np.empty((2, len(sums), len(j)))
            for shell, (summed, width) in enumerate(zip(sums, widths, strict=True)):
                modes = summed[:, row].take(place[:width, :width], axis=1, mode="clip")
                basis = cosines[: i + 1, :width]
                square = (basis @ modes @ basis.T).reshape(2, -1)
                fields[:, shell] = square.take(j * (i + 1) + k, axis=1)
            orders = np.array([6, 3, 1])[(j == i).astype(int) + (k == j)]
            yield fields, orders * mirrors[i] * mirrors[j] * mirrors[k] / size**3


@lru_cache(maxsize=64)
def _counted(shells: Shells, packed_bins: bytes) -> tuple[Whole, Floats]:
    bins = np.frombuffer(packed_bins, np.int64).reshape(-1, 3)
    pairing, count = Pairing.of(bins), len(shells.low)
    first, second = pairing.pairs
    size = int(shells.radii[bins].sum(axis=1).max() + 1) | 1
    totals = np.zeros((4, len(first), count))
    planes = tqdm(_wedge_fields(shells, size), "Counting triangles", size // 2 + 1, delay=3)
    for fields, weights in planes:
        for start in range(0, len(weights), _POINTS):
            plain, radial = block = fields[..., start : start + _POINTS]
            weighted = (block * weights[start : start + _POINTS]).transpose(0, 2, 1)
            left, right = plain[first], plain[second]
            totals[:2] += (left * right) @ weighted
            totals[2] += (radial[first] * right) @ weighted[0]
            totals[3] += (left * radial[second]) @ weighted[0]
    number, third, *pair = totals[:, pairing.pair, pairing.third]
    sides = np.where(pairing.third_is_first, [third, *pair], [*pair, third])
    return np.rint(number).astype(np.int64), (sides / np.maximum(number, 0.5)).T


def count_triangles(shells: Shells, bins: Whole) -> tuple[Whole, Floats]:
    """The number of ordered triples of modes that close in each bin, and their mean |n| [bin, 3].

    Results are kept, so a geometry is counted once, whatever the size of the box.
    """
    return _counted(shells, bins.astype(np.int64).tobytes())
