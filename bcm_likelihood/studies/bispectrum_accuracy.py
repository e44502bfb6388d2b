"""How accurate B must be for a survey, from the Fisher matrix at the truth."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from bcm_likelihood.inference.posterior import Posterior
from bcm_likelihood.likelihood.gravity_error import gravity_error_vectors
from bcm_likelihood.likelihood.lensing import Likelihood
from bcm_likelihood.settings.likelihood import GravityError
from emulator_core._jax.arrays import Floats

#: The sizes of B's error that are tried, in units of our estimate.
_SCALES = (0.0, 0.05, 0.1, 0.2, 0.5, 1.0, 2.0)
#: The bias in sigma that a survey is taken to tolerate.
TOLERATED_BIAS = 0.3


class Accuracy(NamedTuple):
    """Each error of B is given as the median relative error that it causes in Map3.

    Attributes:
        today: Our estimate of it.
        errors: The sizes tried.
        sigma: The errors of the parameters with each marginalised, as [size, parameter].
        needed: For each parameter, the error at which taking B as exact gives an rms bias of
            `TOLERATED_BIAS`.
    """

    today: float
    errors: Floats
    sigma: Floats
    needed: Floats


def bispectrum_accuracy(posterior: Posterior, names: Sequence[str]) -> Accuracy:
    """For the parameters ``names`` of a ``posterior`` of noise-free data with Map3.

    A change t of the data moves the parameters by F^-1 J^T C^-1 t. P's error stays as it is.
    """
    data, model = posterior.likelihood.data, posterior.likelihood.model
    own = posterior.likelihood.options.gravity_error
    is_third = np.array([len(row.bins) == 3 for row in data.rows])
    power = {} if is_third.all() else {"power": own.scale * own.power}
    index = [list(posterior.priors).index(name) for name in names]
    jacobian = posterior.jacobian(posterior.start)

    def fit(scale: float) -> tuple[Floats, Floats]:
        """The parameters' errors, and their shifts for a unit change of each row."""
        likelihood = Likelihood(data, model=model, gravity_error=power | {"bispectrum": scale})
        weighted = jacobian.T @ likelihood.precision()
        covariance = posterior.covariance(weighted @ jacobian)
        return np.sqrt(np.diag(covariance))[index], (covariance @ weighted)[index]

    modes = gravity_error_vectors(GravityError(), data, model) * is_third
    today = float(
        np.median(np.linalg.norm(modes, axis=0)[is_third] / np.abs(data.values[is_third]))
    )
    sigma, shifts = zip(*map(fit, _SCALES), strict=True)
    bias = np.linalg.norm(shifts[0] @ modes.T, axis=1) / sigma[0]
    return Accuracy(
        today, today * np.array(_SCALES), np.array(sigma), today * TOLERATED_BIAS / bias
    )
