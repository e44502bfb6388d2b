"""Shells of wavenumber, and the triangles that they form.

A mode of a periodic box is a vector n of whole numbers, with k = n times the fundamental 2 pi / L.
Shells are ranges of the whole number n^2, so that no mode is on an edge or in two shells.
"""

from functools import lru_cache
from itertools import combinations_with_replacement
from typing import Any, NamedTuple, Self

import numpy as np
import numpy.typing as npt

from emulator_core._jax.arrays import Floats, Whole, ascending, positive_number, whole_number
from emulator_core.errors import InputError, refuse_unknown

MAX_SHELLS, MAX_POWER_SHELLS = 200, 10_000
TRIANGLES = ("all", "equilateral", "squeezed", "none")
#: An edge within this share of a mode's wavenumber is taken to be on it.
ROUNDING = 1e-9


def shell_edges(
    k_min: float, k_max: float, count: int, spacing: str = "linear", *, narrowest: float = 0.0
) -> Floats:
    """The edges of ``count`` shells in h/Mpc, evenly spaced in k ("linear") or in ln k ("log").

    Logarithmic shells start at least ``narrowest`` wide; with the box's fundamental, none is empty.
    """
    refuse_unknown([spacing], ("linear", "log"), "spacing of shells")
    edges = [positive_number("k_min", k_min)]
    count = whole_number("The number of shells", count, 1, MAX_POWER_SHELLS)
    if not positive_number("k_max", k_max) > k_min:
        raise InputError(f"k_max = {k_max:g} must be above k_min = {k_min:g}")
    if spacing == "linear":
        return np.linspace(k_min, k_max, count + 1)
    for left in range(count, 1, -1):
        edges.append(max(edges[-1] * (k_max / edges[-1]) ** (1 / left), edges[-1] + narrowest))
    if edges[-1] >= k_max:
        raise InputError(f"{count} shells of at least {narrowest:.4g} h/Mpc do not fit; use fewer")
    return np.array([*edges, k_max])


def checked_edges(name: str, given: npt.ArrayLike, most: int) -> Floats:
    """``given`` as the edges of 1 to ``most`` shells."""
    edges = ascending(name, given)
    if not 1 < edges.size <= most + 1 or edges[0] < 0:
        raise InputError(f"{name} must be the edges of 1 to {most} shells, from 0 or above")
    # Single precision puts an edge that was meant to be on a mode to either side of it.
    return edges * (1 - 2e-7) if np.asarray(given).dtype == np.float32 else edges


def radial_sums(weights: Floats) -> Floats:
    """For each n^2 up to K^2, the sum over its modes of w(nx) w(ny) w(nz), given w(0..K)."""
    squares = np.arange(len(weights)) ** 2
    both_signs, size = weights * np.where(squares > 0, 2, 1), squares[-1] + 1
    plane = np.bincount(
        np.add.outer(squares, squares).ravel(), np.outer(both_signs, both_signs).ravel()
    )
    total = np.zeros(size)
    for square, weight in zip(squares, both_signs, strict=True):
        total[square:] += weight * plane[: size - square]
    return total


@lru_cache(maxsize=16)
def _mode_counts(reach: int) -> Floats:
    return radial_sums(np.ones(reach + 1))


class Shells(NamedTuple):
    """Shell i holds the modes with ``low[i]`` <= n^2 < ``high[i]``. Hashable."""

    low: tuple[int, ...]
    high: tuple[int, ...]

    @classmethod
    def between(cls, edges: Floats, fundamental: float) -> Self:
        """From ``edges`` in h/Mpc. The mean of the box, n = 0, is in no shell."""
        squares = np.maximum(np.ceil((edges / fundamental * (1 - ROUNDING)) ** 2), 1).astype(int)
        return cls(tuple(squares[:-1].tolist()), tuple(squares[1:].tolist()))

    def take(self, indices: Whole) -> Self:
        """Some of the shells."""
        return type(self)(*(tuple(ends[i] for i in indices) for ends in self))

    @property
    def radii(self) -> Floats:
        """No mode of a shell is longer than this."""
        return np.sqrt(np.array(self.high, dtype=float) - 1)

    @property
    def reach(self) -> int:
        """K, the largest component of any mode, rounded up so that K^2 bounds n^2 too."""
        return int(np.ceil(self.radii.max(initial=0)))

    def sums(self, by_square: Floats) -> Floats:
        """Add up, over each shell, a quantity that is given for each n^2."""
        return np.array([by_square[low:high].sum() for low, high in zip(*self, strict=True)])

    def n_modes(self) -> Floats:
        """The number of modes in each shell, n and -n both counted."""
        return self.sums(_mode_counts(self.reach))

    def means(self, by_square: Floats) -> Floats:
        """`sums` over `n_modes`."""
        return self.sums(by_square) / self.n_modes()

    def mean_radii(self) -> Floats:
        """The mean of |n| in each shell."""
        counts = _mode_counts(self.reach)
        return self.means(counts * np.sqrt(np.arange(counts.size)))


def candidate_bins(edges: Floats, triangles: str) -> Whole:
    """The ascending triples of shells of one kind whose edges allow a closed triangle.

    "squeezed" has its short side in the first shell, and both others in one later shell.
    """
    refuse_unknown([triangles], TRIANGLES, "choice of triangles")
    shells = range(len(edges) - 1)
    triples: Any = {
        "all": combinations_with_replacement(shells, 3),
        "equilateral": ((i, i, i) for i in shells),
        "squeezed": ((0, i, i) for i in shells[1:]),
        "none": (),
    }[triangles]
    bins = np.fromiter(triples, dtype=(np.int64, 3))
    return bins[edges[bins[:, 2]] < edges[bins[:, 0] + 1] + edges[bins[:, 1] + 1]]
