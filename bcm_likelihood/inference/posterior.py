"""A likelihood with priors, as a function of one vector of parameters."""

from collections.abc import Mapping
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from scipy.optimize import least_squares

from bcm_likelihood.likelihood.lensing import Likelihood
from emulator_core import InputError, OutOfRangeError, Systematics
from emulator_core._jax.arrays import Array, Floats
from emulator_core._jax.execution import run
from emulator_core.baryons.parameters import WITH_SLOPES
from emulator_core.cosmology.amplitude import COSMOLOGY_ARGUMENTS, check_names
from emulator_core.cosmology.parameters import SPECIES
from emulator_core.errors import refuse_unknown
from emulator_core.lensing.jacobian import jacobian
from emulator_core.lensing.point import Point

_STEP = 1e-7


class Prior(NamedTuple):
    """Uniform on [low, high], or with ``sigma`` normal about the middle."""

    low: float
    high: float
    start: float
    sigma: float | None = None
    latex: str = ""


class Posterior:
    """The ``parameters`` are named as in Cobaya, each with a `Prior` or a fixed value.

    Attributes:
        priors: Of the sampled ones, in the order of every vector x below.
        start: Their starting values.
    """

    def __init__(
        self,
        likelihood: Likelihood,
        parameters: Mapping[str, Prior | float],
        *,
        baryons: bool = True,
    ) -> None:
        self.likelihood, self.parameters, self.baryons = likelihood, dict(parameters), baryons
        self.priors = {name: x for name, x in parameters.items() if isinstance(x, Prior)}
        model = likelihood.model
        feedback = [x.name for x in (*model.response.parameters, *WITH_SLOPES)] if baryons else []
        nuisance = Systematics.flat_parameters(model.sources.n_bins)
        refuse_unknown(parameters, [*COSMOLOGY_ARGUMENTS, *feedback, *nuisance], "parameter")
        check_names([name for name in parameters if name in COSMOLOGY_ARGUMENTS])
        if SPECIES in self.priors:
            raise InputError(f"{SPECIES} must be fixed at 1 or 3, and cannot have a prior")
        if not self.priors:
            raise InputError("No parameter has a prior")
        self.low, self.high, self.start = np.array([x[:3] for x in self.priors.values()]).T
        self._pull = np.array([1 / (x.sigma or np.inf) for x in self.priors.values()])

    def point(self, x: Array) -> Point:
        """The arguments of a model."""
        values = self.parameters | dict(zip(self.priors, x, strict=True))
        return Point.from_flat(
            values, self.likelihood.model.sources.n_bins, with_baryons=self.baryons
        )

    def vector(self, x: Array) -> Array:
        """The model's data vector."""
        return self.likelihood.model.predict(*self.point(x)).vector

    def extrapolated(self, points: Floats) -> Floats:
        """1 for each of ``points[sample, parameter]`` that is outside a calibrated range, or 0."""

        def at(x: Array) -> Array:
            return self.likelihood.model.predict(*self.point(x)).extrapolated

        # The compiler drops the integrals, on which the mark does not depend.
        return np.asarray(run(jax.jit(lambda x: jax.lax.map(at, x)), points), float)

    def _pulls(self, x: Array) -> Array:
        return (x - (self.low + self.high) / 2) * self._pull

    def log_density(self, x: Array) -> Array:
        """ln (L times the prior), up to a constant; under jit, grad and vmap too."""
        total = self.likelihood.log_likelihood(*self.point(x)) - jnp.sum(self._pulls(x) ** 2) / 2
        return jnp.where(jnp.all((self.low <= x) & (x <= self.high)), total, -jnp.inf)

    def jacobian(self, x: Floats) -> Floats:
        """d vector / dx as [row, parameter]."""
        return jacobian(self.vector, x, _STEP * (self.high - self.low))

    def fisher(self, jacobian: Floats) -> Floats:
        """J^T C^-1 J of the likelihood alone."""
        slopes = self.likelihood.compress(jacobian)
        return slopes.T @ self.likelihood.precision() @ slopes

    def covariance(self, fisher: Floats) -> Floats:
        """With the priors; a uniform one is taken as a normal one of its variance."""
        widths = self.high - self.low
        prior = np.where(self._pull > 0, (self._pull * widths) ** 2, 12)
        scale = np.outer(widths, widths)
        return np.linalg.inv(fisher * scale + np.diag(prior)) * scale

    def best_fit(self, starts: int = 4) -> Floats:
        """The highest maximum found from ``start``, and from ``starts`` - 1 points around it."""
        widths, likelihood = self.high - self.low, self.likelihood

        # Shifted to [1, 2], so that the relative steps of the derivatives are even.
        def residuals(shifted: Floats) -> Floats:
            x = self.low + (shifted - 1) * widths
            try:
                misfit = likelihood.residuals(np.asarray(self.vector(x)))
            except OutOfRangeError:
                return np.full(len(likelihood.covariance) + len(x), 1e6)
            return np.append(misfit, self._pulls(x))

        self.vector(self.start)
        first = (self.start - self.low) / widths
        others = np.random.default_rng(0).uniform(-0.3, 0.3, (starts - 1, len(first)))
        guesses = 1 + np.clip([first, *(first + others * (self._pull == 0))], 1e-3, 1 - 1e-3)
        fits = [
            least_squares(residuals, x, bounds=(1, 2), diff_step=5e-4, ftol=1e-5, max_nfev=150)
            for x in guesses
        ]
        return self.low + (min(fits, key=lambda fit: fit.cost).x - 1) * widths
