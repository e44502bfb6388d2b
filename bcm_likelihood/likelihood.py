"""The likelihood that every interface calls."""

import os
from collections.abc import Collection, Mapping
from dataclasses import replace
from functools import cached_property
from typing import Any, Self

import jax.numpy as jnp
import numpy as np
from scipy.linalg import blas

from bcm_likelihood.forms import log_likelihood_of_chi2, resolve_form
from emulator_core import Baryons, Cosmology, InputError, LensingModel, Systematics, load_response
from emulator_core.arrays import Array, is_traced
from emulator_core.datasets.covariance import cholesky_factor, whitening_matrix
from emulator_core.datasets.dataset import DataSet
from emulator_core.execution import run
from emulator_core.lensing.prediction import Prediction
from emulator_core.numerics import matmul
from emulator_core.responses.loading import ResponseSource


class Likelihood:
    """The likelihood of a data set, normalised to ln L = 0 at chi^2 = 0.

    Args:
        data: The data set.
        statistics: The statistics to use; by default all.
        scale_cuts: For example ``{"xi_kappa": [5, None], "map3 1 1 2": [4, 16]}``, in arcmin.
        form: "gaussian", "hartlap" or "percival" (Eqs. 27-30 of the paper). "auto" is Percival's
            for a covariance from mocks, and Gaussian for an analytic one.
        n_mocks: The number of mocks, instead of the one that the data set records.
        n_parameters: The number of sampled parameters, which Percival's form needs.
        theory_error: An independent error of this share of each value is added to the covariance
            (Eq. 26). Without it, combinations that the covariance pins down more tightly than the
            model can be computed would drive the fit.
        response: The source of S and R.
        accuracy: See `LensingModel`.

    Attributes:
        data: The data set after the cuts.
        form: The form in use.
    """

    def __init__(
        self,
        data: DataSet,
        *,
        statistics: Collection[str] | None = None,
        scale_cuts: Mapping[str, Any] | None = None,
        form: str = "auto",
        n_mocks: int | None = None,
        n_parameters: int | None = None,
        theory_error: float = 1e-3,
        response: ResponseSource = "halo",
        accuracy: float = 1.0,
    ) -> None:
        if not isinstance(data, DataSet):
            raise InputError(f"Expected a DataSet, not {type(data).__name__}; see from_file")
        if not (isinstance(theory_error, int | float) and 0 <= theory_error < 1):
            raise InputError(f"theory_error = {theory_error!r} is outside [0, 1)")
        data = data.select(statistics, scale_cuts)
        self.data = data = data if n_mocks is None else replace(data, n_mocks=n_mocks)
        self.response, self.accuracy = load_response(response), accuracy
        self.form = resolve_form(form, data.n_mocks, len(data.rows))
        self._of_chi2 = log_likelihood_of_chi2(
            self.form, data.n_mocks, len(data.rows), n_parameters
        )
        cholesky_factor(data.covariance)  # The theory's error must not hide a faulty covariance.
        self.covariance = data.covariance + np.diag((theory_error * data.values) ** 2)
        self._whitening = np.asfortranarray(whitening_matrix(self.covariance))

    @classmethod
    def from_file(cls, path: str | os.PathLike[str], **options: Any) -> Self:
        """The likelihood of a data set's file, or of the example "euclid_dr1"."""
        return cls(DataSet.load(path), **options)

    @cached_property
    def model(self) -> LensingModel:
        """The model of the rows in use."""
        return LensingModel(**self.data.survey(), response=self.response, accuracy=self.accuracy)

    def log_likelihood(
        self, cosmo: Cosmology, baryons: Baryons | None, systematics: Systematics | None = None
    ) -> Array:
        """ln L; ``baryons=None`` is gravity only.

        Outside the model's range this raises `OutOfRangeError`; under jit, grad or vmap it is -inf.
        """
        return self.score(self.model.predict(cosmo, baryons, systematics))

    def chi2(
        self, cosmo: Cosmology, baryons: Baryons | None, systematics: Systematics | None = None
    ) -> Array:
        """chi^2 (Eq. 28), with the theory's error in the covariance."""
        return self.distance(self.model.predict(cosmo, baryons, systematics))

    def score(self, prediction: Prediction) -> Array:
        """ln L of a prediction for the rows in use."""
        return self._of_chi2(self.distance(prediction))

    def distance(self, prediction: Prediction) -> Array:
        """chi^2 of a prediction for the rows in use."""
        if is_traced(prediction):
            return run(self._trace_distance, prediction)
        whitened = blas.dtrmv(self._whitening, prediction.vector - self.data.values, lower=True)
        return whitened @ whitened

    def _trace_distance(self, prediction: Prediction) -> Array:
        residual = jnp.where(prediction.valid, prediction.vector - self.data.values, 0)
        chi2 = jnp.sum(matmul(self._whitening, residual) ** 2)
        return jnp.where(prediction.valid, chi2, jnp.inf)
