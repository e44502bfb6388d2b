"""The likelihood of a lensing data set."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any, ClassVar

from cobaya.likelihood import Likelihood as CobayaLikelihood

from bcm_likelihood.cobaya.component import Component
from bcm_likelihood.cobaya.gravity import EITHER
from bcm_likelihood.data_files import load_data
from bcm_likelihood.independence import refuse_shared_galaxies, share_galaxies
from bcm_likelihood.likelihood import Likelihood
from bcm_likelihood.priors import Values
from bcm_likelihood.settings.cobaya import LensingOptions
from bcm_likelihood.settings.likelihood import Modelling, Scoring, Selection
from emulator_core import InputError, Systematics
from emulator_core.lensing.emulated import lensing_model
from emulator_core.lensing.kernels import SYSTEMATICS_LIMITS


def _kind(name: str) -> str:
    """A parameter's name without the number of its bin."""
    return name.rstrip("0123456789").rstrip("_")


class Lensing(Component[LensingOptions], CobayaLikelihood):
    """`Likelihood` in Cobaya. It owns the systematics: m_1, ..., dz_1, ..., A_ia and alpha_ia."""

    _options = LensingOptions
    _own: ClassVar[Mapping[str, object]] = {"speed": 5000}

    def initialize(self) -> None:
        """Read and cut the data."""
        super().initialize()
        given = self.settings
        with self.setting_up():
            self._uncut = load_data(given.data_file)
            self._data = self._uncut.select(given.statistics, given.scale_cuts)
            self._survey = self._data.survey() | given.part(Modelling)
            del self._survey["response"]  # That is Feedback's option.
            self._gravity_only = None if given.baryons else lensing_model(**self._survey)
        names = Systematics.flat_names(self._data.sources.n_bins)
        shared = {name: name for name in names if _kind(name) not in Systematics.PER_BIN}
        self._our_names = shared | {given.prefix + name: name for name in names}

    def get_can_support_params(self) -> list[str]:
        """The systematics."""
        return list(self._our_names)

    def get_requirements(self) -> dict[str, Any]:
        """The statistics of the rows in use."""
        if self._gravity_only is not None:
            return {EITHER: None, "gravity_stage": {self.get_name(): self._gravity_only}}
        return {"lensing_statistics": {self.get_name(): self._survey}}

    def _check_other_surveys(self) -> None:
        surveys = [x for x in self.provider.model.components if isinstance(x, Lensing)]
        refuse_shared_galaxies({x.get_name(): (x._data, x.settings.independent) for x in surveys})
        per_bin = {x for x in self.input_params if _kind(self._our_names[x]) in Systematics.PER_BIN}
        for other in surveys:
            common = sorted(per_bin & set(other.input_params))
            if common and not share_galaxies(self._data.sources, other._data.sources):
                raise InputError(
                    f"{common[0]} would apply to both {self.get_name()} and {other.get_name()}, "
                    "which have different sources. Give each a prefix, as in 'prefix: des_', and "
                    f"name its parameters like des_{self._our_names[common[0]]}."
                )

    def _check_systematics(self) -> None:
        """Refuse parameters that would have no effect."""
        # A name with the prefix takes the place of the shared one.
        present = [name for name in self._our_names if name in self.input_params]
        self._given = {self._our_names[name]: name for name in present}
        fixed = self.provider.model.parameterization.constant_params()

        def is_off(name: str) -> bool:
            return name not in self._given or fixed.get(self._given[name]) == 0

        for name, needs in [("alpha_ia", "A_ia"), ("z_pivot", "A_ia"), ("z_pivot", "alpha_ia")]:
            if name in self._given and self._given[name] not in fixed and is_off(needs):
                raise InputError(f"{self._given[name]} has no effect while {needs} is 0")
        if not is_off("alpha_ia") and "A_ia" not in self._given:
            raise InputError(f"{self._given['alpha_ia']} has no effect without A_ia")

    def initialize_with_provider(self, provider: Any) -> None:
        """Build the likelihood, now that the number of sampled parameters is known."""
        super().initialize_with_provider(provider)
        feedback = provider.requirement_providers.get("lensing_statistics")
        model = self._gravity_only or feedback.get_lensing_model(self.get_name())
        options = self.settings.part(Selection) | self.settings.part(Scoring)
        if options["n_parameters"] is None:
            options["n_parameters"] = len(provider.model.parameterization.sampled_params())
        with self.setting_up():
            self._check_other_surveys()
            self._check_systematics()
            self.likelihood = Likelihood(self._uncut, model=model, **options)
        if not self.settings.baryons:
            self.log.info("Baryons are off")
        for name, theirs in self._given.items():
            limits = [replace(x, name=theirs) for x in SYSTEMATICS_LIMITS if x.name == _kind(name)]
            self.check_prior([theirs], limits)
        if trained := [replace(x, name=self._given.get(x.name, x.name)) for x in model.limits]:
            inputs = provider.model.parameterization.input_params()
            self.check_prior([x.name for x in trained if x.name in inputs], trained)

    def compute(self, state: dict[str, Any], want_derived: bool, values: Values) -> None:
        """Project and score."""
        name, model = self.get_name(), self._gravity_only
        flat = {ours: values[theirs] for ours, theirs in self._given.items()}
        systematics = Systematics.from_flat(flat, self._data.sources.n_bins)
        if model is None:
            prediction = self.provider.get_lensing_statistics(name, systematics)
        else:
            stage = model.correct(self.provider.get_gravity_stage(name), None)
            prediction = model.project(stage, systematics)
        state["logp"] = float(self.likelihood.score(prediction))
