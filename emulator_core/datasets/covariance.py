"""Checking and factorising covariances, always as correlation matrices in float64."""

from typing import Any

import numpy as np
from scipy.linalg import lapack

from emulator_core.arrays import Floats, finite_floats
from emulator_core.errors import InputError

#: A value whose variance, given the earlier ones, is a smaller share than this repeats them.
_SINGULAR = 1e-13


def symmetric_covariance(values: Any, size: int) -> Floats:
    """``values`` as a covariance of ``size`` rows, with its rounding errors symmetrised."""
    matrix = np.atleast_2d(finite_floats("The covariance", values))
    if matrix.shape != (size, size):
        raise InputError(f"The covariance has shape {matrix.shape} for {size} data points")
    variances = np.diag(matrix)
    for row in np.flatnonzero(variances <= 0):
        raise InputError(
            f"The covariance is not positive definite: variance {row + 1} is {variances[row]:g}"
        )
    asymmetry = np.abs(matrix - matrix.T) / np.sqrt(np.outer(variances, variances))
    if asymmetry.max() > 1e-4:
        row, column = np.unravel_index(asymmetry.argmax(), matrix.shape)
        raise InputError(f"The covariance is not symmetric in rows {row + 1} and {column + 1}")
    return (matrix + matrix.T) / 2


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
