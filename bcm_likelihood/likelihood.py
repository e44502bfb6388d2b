"""The likelihood that every interface calls."""

from collections.abc import Collection, Mapping
from dataclasses import replace
from typing import Any, Self

import jax.numpy as jnp
import numpy as np
from scipy.linalg import blas

from bcm_likelihood.compression import moped_weights
from bcm_likelihood.data_files import DataSource, load_data
from bcm_likelihood.forms import log_likelihood_of_chi2, resolve_form
from emulator_core import Baryons, Cosmology, InputError, LensingModel, Systematics
from emulator_core.arrays import Array, Floats, is_traced
from emulator_core.datasets.covariance import (
    cholesky_factor,
    shows_sampling_noise,
    whitening_matrix,
    with_theory_error,
)
from emulator_core.datasets.dataset import Cuts, DataSet
from emulator_core.errors import refuse_unknown
from emulator_core.execution import run
from emulator_core.lensing.emulated import lensing_model
from emulator_core.lensing.model import MODEL_OPTIONS
from emulator_core.lensing.prediction import Prediction
from emulator_core.numerics import matmul

THEORY_ERROR = 1e-3


class Likelihood:
    """The likelihood of a data set, normalised to ln L = 0 at chi^2 = 0.

    Args:
        data: The data set.
        statistics: The statistics to use; by default all.
        scale_cuts: For example ``{"xi_kappa": [5, None], "map3 1 1 2": [4, 16]}``, in arcmin,
            or a file of such cuts.
        form: "gaussian", "hartlap" or "percival" (Eqs. 27-30 of the paper). "auto" is Percival's
            for a covariance from mocks, and Gaussian for an analytic one.
        n_mocks: The number of mocks, instead of the one that the data set records.
        n_parameters: The number of sampled parameters, which Percival's form needs.
        theory_error: An independent error of this share of each value is added to the covariance
            (Eq. 26). Without it, combinations that the covariance pins down more tightly than the
            model can be computed would drive the fit.
        compression: Settings of `moped_weights`, to fit one number for each parameter. The forms
            then count those numbers as the data.
        model: The model of the rows in use, if it is already built.
        model_options: Otherwise ``response``, ``accuracy`` and ``beyond_range`` of `LensingModel`,
            and ``emulator``, a file from `bcm train` to use in place of the integrals.

    Attributes:
        data: The data set after the cuts.
        model: Its model.
        form: The form in use.
        covariance: That of `compress`'s result, with the theory's error.
        of_chi2: ln L as a function of chi^2.
    """

    def __init__(
        self,
        data: DataSet,
        *,
        statistics: Collection[str] | None = None,
        scale_cuts: Cuts = None,
        form: str = "auto",
        n_mocks: int | None = None,
        n_parameters: int | None = None,
        theory_error: float = THEORY_ERROR,
        compression: Mapping[str, Any] | None = None,
        model: LensingModel | None = None,
        **model_options: Any,
    ) -> None:
        if not isinstance(data, DataSet):
            raise InputError(f"Expected a DataSet, not {type(data).__name__}; see from_file")
        if not (isinstance(theory_error, int | float) and 0 <= theory_error < 1):
            raise InputError(f"theory_error = {theory_error!r} is outside [0, 1)")
        known = ("statistics", "scale_cuts", "form", "n_mocks", "n_parameters", "theory_error")
        refuse_unknown(model_options, (*known, "compression", "emulator", *MODEL_OPTIONS), "option")
        data = data.select(statistics, scale_cuts)
        self.data = data = data if n_mocks is None else replace(data, n_mocks=n_mocks)
        if data.n_mocks is None and {"xi_plus", "xi_kappa"} <= {row.statistic for row in data.rows}:
            raise InputError(
                "xi_plus and xi_kappa are the same function, which an analytic covariance would "
                "count twice; leave one out of statistics"
            )
        if (
            form == "auto"
            and data.n_mocks is None
            and shows_sampling_noise(data.covariance, data.rows)
        ):
            raise InputError(
                "The covariance has the noise of one made from mocks, but does not say how many. "
                "Set n_mocks, or set form to 'gaussian' to take it as exact."
            )
        if model is not None and (model_options or model.rows != data.rows):
            raise InputError("A model that is passed in must have the rows in use, and no options")
        self.model = model or lensing_model(**data.survey(), **model_options)

        self._weights = None
        if compression is not None:
            self._weights = moped_weights(compression, data, self.model, theory_error)
        self._target = self.compress(data.values)
        self.form = resolve_form(form, data.n_mocks, len(self._target))
        self.of_chi2 = log_likelihood_of_chi2(
            self.form, data.n_mocks, len(self._target), n_parameters
        )
        own, self.covariance = (
            self.compress(self.compress(matrix).T)
            for matrix in (
                data.covariance,
                with_theory_error(data.covariance, data.values, theory_error)
                + self.model.error_covariance,
            )
        )
        cholesky_factor(own)  # The theory's error must not hide a faulty covariance.
        self._whitening = np.asfortranarray(whitening_matrix(self.covariance))

    @classmethod
    def from_file(cls, path: DataSource, **options: Any) -> Self:
        """The likelihood of anything that `load_data` reads, or of the example "euclid_dr1"."""
        return cls(load_data(path), **options)

    def log_likelihood(
        self, cosmo: Cosmology, baryons: Baryons | None, systematics: Systematics | None = None
    ) -> Array:
        """ln L; ``baryons=None`` is gravity only.

        Outside the model's range this raises `OutOfRangeError`; under jit, grad or vmap it is -inf.
        """
        return self.of_chi2(self.chi2(cosmo, baryons, systematics))

    def chi2(
        self, cosmo: Cosmology, baryons: Baryons | None, systematics: Systematics | None = None
    ) -> Array:
        """chi^2 (Eq. 28), with the theory's error in the covariance."""
        point = cosmo, baryons, systematics
        # Traced as one piece, it stays in float64 throughout and its gradient takes one pass.
        return run(self._chi2, *point) if is_traced(point) else self._chi2(*point)

    def _chi2(self, *point: Any) -> Array:
        return self.distance(self.model.predict(*point))

    def score(self, prediction: Prediction) -> Array:
        """ln L of a prediction for the rows in use."""
        return self.of_chi2(self.distance(prediction))

    def distance(self, prediction: Prediction) -> Array:
        """chi^2 of a prediction for the rows in use."""
        if is_traced(prediction):
            return run(self._trace_distance, prediction)
        return self.chi2_of_vector(np.asarray(prediction.vector))

    def compress(self, vector: Any) -> Any:
        """What is fitted of a data vector: itself, unless there is a compression."""
        return vector if self._weights is None else self._weights @ vector

    def chi2_of_vector(self, vector: Floats) -> Array:
        """chi^2 of concrete values for the rows in use."""
        whitened = self.whitened(vector)
        return whitened @ whitened

    def whitened(self, vector: Floats) -> Floats:
        """The residuals whose squares add up to that."""
        return blas.dtrmv(self._whitening, self.compress(vector) - self._target, lower=True)

    def precision(self) -> Floats:
        """The inverse of ``covariance``, scaled to be the curvature of -ln L at the best fit."""
        step = np.float64(1e-9)
        return -2 * self.of_chi2(step) / step * self._whitening.T @ self._whitening

    def _trace_distance(self, prediction: Prediction) -> Array:
        residual = jnp.where(prediction.valid, prediction.vector - self.data.values, 0)
        chi2 = jnp.sum(matmul(self._whitening, self.compress(residual)) ** 2)
        return jnp.where(prediction.valid, chi2, jnp.inf)
