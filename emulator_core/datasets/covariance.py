"""Checking and factorising covariances, always as correlation matrices in float64."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy.linalg import lapack

from emulator_core.arrays import Floats, finite_floats
from emulator_core.datasets.rows import CORRELATIONS, Row
from emulator_core.errors import InputError

#: A value whose variance, given the earlier ones, is a smaller share than this repeats them.
_SINGULAR = 1e-13
_ROUGH = 0.02


def symmetric_covariance(values: Any, size: int, name: str = "The covariance") -> Floats:
    """``values`` as a covariance of ``size`` rows, with its rounding errors symmetrised."""
    matrix = np.atleast_2d(finite_floats(name, values))
    if matrix.shape != (size, size):
        raise InputError(f"{name} has shape {matrix.shape} for {size} data points")
    variances = np.diag(matrix)
    for row in np.flatnonzero(variances <= 0):
        raise InputError(
            f"{name} is not positive definite: variance {row + 1} is {variances[row]:g}"
        )
    asymmetry = np.abs(matrix - matrix.T) / np.sqrt(np.outer(variances, variances))
    if asymmetry.max() > 1e-4:
        row, column = np.unravel_index(asymmetry.argmax(), matrix.shape)
        raise InputError(f"{name} is not symmetric in rows {row + 1} and {column + 1}")
    return (matrix + matrix.T) / 2


def with_theory_error(covariance: Floats, values: Floats, share: float) -> Floats:
    """``covariance`` plus independent errors of ``share`` of each of ``values`` (Eq. 26)."""
    return covariance + np.diag((share * values) ** 2)


def cholesky_factor(covariance: Floats) -> Floats:
    """The lower triangular L of the correlation matrix; raises unless it is positive definite."""
    sigma = np.sqrt(np.diag(covariance))
    factor, failed_at = lapack.dpotrf(covariance / np.outer(sigma, sigma), lower=True)
    if failed_at or np.diag(factor).min() ** 2 < _SINGULAR:
        row = failed_at or np.diag(factor).argmin() + 1
        raise InputError(
            f"The covariance is not positive definite, from row {row} of the {len(sigma)} in use. "
            "It may come from too few mocks, be saved with too few digits, or hold one "
            "measurement twice."
        )
    return factor


def whitening_matrix(covariance: Floats) -> Floats:
    """The lower triangular W with W C W^T = 1, so that chi^2 = |W r|^2."""
    inverse, _ = lapack.dtrtri(cholesky_factor(covariance), lower=True)
    return inverse / np.sqrt(np.diag(covariance))


def shows_sampling_noise(covariance: Floats, rows: Sequence[Row]) -> bool:
    """Whether a covariance that names no mocks is evidently made from some.

    Away from its diagonal, an analytic correlation matrix is smooth along narrow angular bins.
    One from N mocks has noise of 1 / sqrt(N), which second differences bring out.
    """
    middle = np.array(
        [
            i
            for i in range(1, len(rows) - 1)
            if rows[i].statistic in CORRELATIONS
            and rows[i - 1][:2] == rows[i][:2] == rows[i + 1][:2]
            and rows[i].scales[1] < 1.6 * rows[i].scales[0]
        ]
    )
    if middle.size < 20:
        return False
    sigma = np.sqrt(np.diag(covariance))
    bends = np.diff(np.diff(covariance / np.outer(sigma, sigma), 2, axis=0), 2, axis=1)
    return bool(np.median(np.abs(bends[np.ix_(middle - 1, middle - 1)])) > _ROUGH)
