"""The modes that lensing does not make, and whether they are consistent with zero."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from emulator_core._jax.arrays import Floats
from emulator_core.datasets.rows import Row

#: For each null mode: the statistic that it goes with, and its number of factors of Mx.
#: An odd number changes sign in a mirror.
NULL_MODES = {
    "xi_cross": ("xi_minus", 1),
    "map_mx": ("map2", 1),
    "mx2": ("map2", 2),
    "map2_mx": ("map3", 1),
    "map_mx2": ("map3", 2),
    "mx3": ("map3", 3),
}
#: With fewer patches or mocks there is no p-value.
FEWEST = 8
_DRAWS, _AT_ONCE = 20_000, 500


def _p_value(deviations: Floats, parts: Floats, *, are_mocks: bool) -> float:
    """How often a random sum of parts[part, row] is as large as ``deviations``, both in sigma."""
    if len(parts) < FEWEST:
        return np.nan
    rng, larger = np.random.default_rng(0), 0
    overlaps = parts @ parts.T
    for _ in range(_DRAWS // _AT_ONCE):
        shape = _AT_ONCE, len(parts)
        if are_mocks:
            # The mocks' variance is itself uncertain, which makes this Student's distribution.
            scatter = np.sqrt(rng.chisquare(len(parts), (_AT_ONCE, 1)) / len(parts))
            factors = rng.normal(size=shape) / scatter
        else:
            factors = rng.choice([-1.0, 1.0], shape)
        squares = np.vecdot(factors @ overlaps, factors)
        larger += int(np.count_nonzero(squares >= deviations @ deviations * (1 - 1e-9)))
    return (larger + 1) / (_DRAWS + 1)


@dataclass(frozen=True)
class NullTest:
    """One null mode, at all its scales and source bins.

    The test's statistic is Sum (value / sigma)^2. Its distribution is drawn, and not taken as
    chi^2, so it allows for correlated rows and needs no inverse of a covariance.

    Attributes:
        rows: Those of the E mode that it goes with.
        values: The mode at each.
        errors: Their standard deviations.
        p_value: The chance of a larger statistic if the mode is zero, or NaN if it cannot be told.
    """

    rows: tuple[Row, ...]
    values: Floats
    errors: Floats
    p_value: float

    @classmethod
    def from_patches(cls, rows: Sequence[Row], parts: Floats) -> Self:
        """If the mode is zero, each patch's part[patch, row] is as likely to have either sign."""
        values, sigma = parts.sum(axis=0), np.linalg.norm(parts, axis=0).clip(1e-100)
        chance = _p_value(values / sigma, parts / sigma, are_mocks=False)
        return cls(tuple(rows), values, scatter_of_sum(parts), chance)

    @classmethod
    def from_mocks(cls, rows: Sequence[Row], values: Floats, mocks: Floats) -> Self:
        """Against the scatter about zero of mocks[mock, row]."""
        sigma = np.sqrt(np.mean(mocks**2, axis=0)).clip(1e-100)
        parts = mocks / sigma / np.sqrt(len(mocks))
        return cls(tuple(rows), values, sigma, _p_value(values / sigma, parts, are_mocks=True))


def scatter_of_sum(parts: Floats) -> Floats:
    """The standard deviation of the sum of alike and independent parts[part, row]."""
    if len(parts) < 2:
        return np.full(parts.shape[1], np.nan)
    return np.sqrt(len(parts)) * parts.std(axis=0, ddof=1)
