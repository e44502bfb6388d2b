"""The comparisons of the paper's Section 6, for any survey."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from bcm_likelihood.inference import nuts
from bcm_likelihood.inference.chains import as_chain
from bcm_likelihood.inference.emulator_training import RECIPE, train_emulator
from bcm_likelihood.inference.posterior import Posterior, Prior
from bcm_likelihood.likelihood.lensing import Likelihood
from bcm_likelihood.runs import parameters_from
from bcm_likelihood.settings.commands import Contaminate, Cut, Train
from bcm_likelihood.studies.contamination import unaffected, with_tabulated_ratio
from bcm_likelihood.surveys.survey import Survey
from emulator_core import Baryons, DataSet, InputError
from emulator_core._jax.arrays import Floats
from emulator_core.options import ModelOptions

if TYPE_CHECKING:
    from cobaya.typing import InfoDict
    from getdist import MCSamples

TARGETS = ("Omega_m", "S8")
#: The draws of each chain at an effort of 1. The posteriors' long tails make widths slow to settle.
_STEPS, _WARM_UP = 10_000, 500


class Constraint(NamedTuple):
    """A posterior of the `TARGETS`: its best fit and mean minus the truth, and its width.

    ``fit`` is the best fit of every sampled parameter.
    """

    best: Floats
    mean: Floats
    sigma: Floats
    rows: int
    r_hat: float
    chain: "MCSamples"
    fit: dict[str, float]


class Forecast:
    """Posteriors of noise-free data, sampled with NUTS on emulators that are trained in ``folder``.

    Best fits use the integrals themselves.
    """

    def __init__(
        self,
        survey: Survey,
        params: "InfoDict",
        folder: Path,
        effort: float = 1.0,
        gravity_error: float = 1.0,
    ) -> None:
        self._gravity_error = gravity_error
        cosmo, baryons, systematics = survey.point
        self._options = survey.settings.part(ModelOptions) | {"accuracy": 1.0}
        self.data, self._folder, self._effort = survey.mock(), folder, effort
        model = survey.model()
        gravity = np.asarray(model.predict(cosmo, None, systematics).vector)
        self.gravity = replace(
            self.data, values=gravity, notes={"settings": survey.settings.record()}
        )
        self.truth = survey.point.flat(survey.sources.n_bins, "S8")
        stated = parameters_from(params, model.response)
        if baryons is None or not all(isinstance(stated.get(x), Prior) for x in TARGETS):
            raise InputError("A forecast needs baryons, and priors on Omega_m and S8")
        self._parameters = self.truth | {
            name: x._replace(start=self.truth[name])
            if isinstance(x, Prior) and name in self.truth
            else x
            for name, x in stated.items()
        }
        self._models: dict[Any, Any] = {}
        self._emulators: dict[bool, Path] = {}

    def posterior(
        self, data: DataSet, *, baryons: bool = True, emulated: bool = False, **fixed: float
    ) -> Posterior:
        """Of ``data``, with some parameters ``fixed``."""
        emulator = self._emulator(baryons) if emulated else None
        key = data.rows, emulator
        options = (
            {"model": self._models[key]}
            if key in self._models
            else self._options | {"emulator": emulator}
        )
        likelihood = Likelihood(data, gravity_error=self._gravity_error, **options)
        self._models[key] = likelihood.model
        used = {
            x: y
            for x, y in (self._parameters | fixed).items()
            if baryons or x not in Baryons.names()
        }
        return Posterior(likelihood, used, baryons=baryons)

    def _emulator(self, baryons: bool) -> Path:
        if baryons not in self._emulators:
            path = self._folder / f"emulator_{'baryons' if baryons else 'gravity'}.npz"
            effort = self._effort * (1 if baryons else 0.2)
            direct = self.posterior(self.data, baryons=baryons)
            train_emulator(
                direct, RECIPE.scaled(effort), max(int(Train.default("nodes") * effort), 100), 2
            ).save(path)
            self._emulators[baryons] = path
        return self._emulators[baryons]

    def best_fit(self, data: DataSet, **options: Any) -> dict[str, float]:
        """Every sampled parameter's."""
        posterior = self.posterior(data, **options)
        return dict(zip(posterior.priors, posterior.best_fit().tolist(), strict=True))

    def offsets(self, values: Mapping[str, Any]) -> Floats:
        """The `TARGETS` of ``values``, minus the truth."""
        return np.array([values[name] - self.truth[name] for name in TARGETS])

    def constrain(self, data: DataSet, **options: Any) -> Constraint:
        """Fit and sample; ``options`` are those of `posterior`."""
        posterior = self.posterior(data, emulated=True, **options)
        draws = nuts.sample(
            posterior, *(max(int(x * self._effort), 100) for x in (_STEPS, _WARM_UP))
        )
        columns = dict(zip(posterior.priors, draws.flat.T, strict=True))
        samples, fit = self.offsets(columns), self.best_fit(data, **options)
        summary = samples.mean(axis=1), samples.std(axis=1), len(data.rows), draws.r_hat
        return Constraint(self.offsets(fit), *summary, as_chain(posterior, draws), fit)

    def cases(self) -> dict[str, Constraint]:
        """The analyses of the paper's Figs. 5 and 7."""
        data, rows = self.data, list(enumerate(self.data.rows))
        second = [i for i, row in rows if len(row.bins) == 2]
        equal = [i for i, row in rows if len(row.bins) == 2 or len(set(row.scales)) == 1]
        safe = np.flatnonzero(unaffected(data, self.gravity, Cut.default("threshold")))
        known = {name: self.truth[name] for name in Baryons.names() if name in self.truth}
        return {
            "baryons marginalised": self.constrain(data),
            "baryons known": self.constrain(data, **known),
            "baryons ignored": self.constrain(data, baryons=False),
            "scale cuts": self.constrain(data.take(safe), baryons=False),
            "second order": self.constrain(data.take(second)),
            "equal radii": self.constrain(data.take(equal)),
        }

    def contaminated(self, tables: Sequence[str]) -> dict[str, DataSet]:
        """The gravity-only data with each simulation's feedback, by the simulation's name."""
        return {
            table.rpartition(".npz:")[2]
            if ".npz:" in table
            else Path(table).stem: with_tabulated_ratio(
                self.gravity, table, Contaminate.default("min_coverage")
            )
            for table in tables
        }

    def with_fixed(
        self, simulations: Mapping[str, DataSet], fits: Sequence[Mapping[str, float]]
    ) -> dict[str, dict[str, Floats]]:
        """The best fits' offsets with baryon parameters fixed at their mean in ``fits``."""
        means = {
            x: float(np.mean([fit[x] for fit in fits])) for x in fits[0] if x in Baryons.names()
        }
        choices = {name: [name] for name in means}
        for free in (["log_mc", "log_eta"], ["log_mc"]):
            choices[f"all but {' and '.join(free)}"] = [x for x in means if x not in free]
        return {
            label + (f" = {means[label]:.2f}" if label in means else ""): {
                name: self.offsets(self.best_fit(data, **{x: means[x] for x in names}))
                for name, data in simulations.items()
            }
            for label, names in choices.items()
        }
