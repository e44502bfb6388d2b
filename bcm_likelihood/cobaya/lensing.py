"""The likelihood of a lensing data set."""

from dataclasses import replace
from typing import Any

from cobaya.likelihood import Likelihood as CobayaLikelihood

from bcm_likelihood.cobaya.component import Component
from bcm_likelihood.data_files import load_data
from bcm_likelihood.likelihood import Likelihood
from bcm_likelihood.priors import Values
from emulator_core import InputError, Systematics
from emulator_core.lensing.emulated import lensing_model
from emulator_core.lensing.kernels import SYSTEMATICS_LIMITS


class Lensing(Component, CobayaLikelihood):
    """`Likelihood` in Cobaya. It owns the systematics: m_1, ..., dz_1, ..., A_ia and alpha_ia."""

    data_file: str | dict[str, Any] | None
    statistics: list[str] | None
    scale_cuts: dict[str, Any] | str | None
    baryons: bool
    form: str
    n_mocks: int | None
    n_parameters: int | None
    theory_error: float
    compression: dict[str, Any] | None
    accuracy: float
    beyond_range: str
    emulator: str | None

    def initialize(self) -> None:
        """Read and cut the data."""
        super().initialize()
        with self.setting_up():
            if self.data_file is None:
                raise InputError("Set data_file to a data set's path, or to euclid_dr1")
            self._data = load_data(self.data_file).select(self.statistics, self.scale_cuts)
            self._survey: dict[str, Any] = self._data.survey() | {
                "accuracy": self.accuracy,
                "beyond_range": self.beyond_range,
                "emulator": self.emulator,
            }
            self._gravity_only = None if self.baryons else lensing_model(**self._survey)

    def get_can_support_params(self) -> list[str]:
        """The systematics."""
        return Systematics.flat_names(self._data.sources.n_bins)

    def get_requirements(self) -> dict[str, Any]:
        """The statistics of the rows in use."""
        if self._gravity_only is not None:
            return {"gravity_stage": {self.get_name(): self._gravity_only}}
        return {"lensing_statistics": {self.get_name(): self._survey}}

    def initialize_with_provider(self, provider: Any) -> None:
        """Build the likelihood, now that the number of sampled parameters is known."""
        super().initialize_with_provider(provider)
        sampled = len(provider.model.parameterization.sampled_params())
        feedback = provider.requirement_providers.get("lensing_statistics")
        with self.setting_up():
            self.likelihood = Likelihood(
                self._data,
                form=self.form,
                n_mocks=self.n_mocks,
                n_parameters=sampled if self.n_parameters is None else self.n_parameters,
                theory_error=self.theory_error,
                compression=self.compression,
                model=self._gravity_only or feedback.get_lensing_model(self.get_name()),
            )
        for name in self.input_params:
            kind = name.rstrip("0123456789").rstrip("_")
            limits = [replace(x, name=name) for x in SYSTEMATICS_LIMITS if x.name == kind]
            self.check_prior([name], limits)
        if trained := self.likelihood.model.limits:
            inputs = provider.model.parameterization.input_params()
            self.check_prior([x.name for x in trained if x.name in inputs], trained)
        self.log.info("%r, %s likelihood", self._data, self.likelihood.form)

    def compute(self, state: dict[str, Any], want_derived: bool, values: Values) -> None:
        """Project and score."""
        name, model = self.get_name(), self._gravity_only
        systematics = Systematics.from_flat(values, self._data.sources.n_bins)
        if model is None:
            prediction = self.provider.get_lensing_statistics(name, systematics)
        else:
            stage = model.correct(self.provider.get_gravity_stage(name), None)
            prediction = model.project(stage, systematics)
        state["logp"] = float(self.likelihood.score(prediction))
