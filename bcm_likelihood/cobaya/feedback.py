"""The fast step: baryons applied to the gravity-only spectra."""

from typing import Any

from bcm_likelihood.cobaya.component import Component, Values
from emulator_core import Baryons, LensingModel, MatterSpectra, Systematics, load_response
from emulator_core.lensing.prediction import Prediction


class Feedback(Component):
    """Provides ``lensing_statistics`` and ``matter_spectra`` with baryons."""

    response: str

    def initialize(self) -> None:
        """Load the response."""
        super().initialize()
        self._models: dict[str, LensingModel] = {}
        with self.setting_up():
            self.source = load_response(self.response)
        self.log.info("Baryonic response: %s", self.source.name)

    def get_requirements(self) -> dict[str, Any]:
        """The cosmology."""
        return {"cosmology": None}

    def must_provide(self, **requirements: Any) -> Any:
        """Build a model for each of ``lensing_statistics: {name: arguments of LensingModel}``."""
        super().must_provide(**requirements)
        with self.setting_up():
            models = {
                name: LensingModel(**arguments, response=self.source)
                for name, arguments in (requirements.get("lensing_statistics") or {}).items()
            }
        self._models |= models
        return {"gravity_stage": models} if models else None

    def initialize_with_provider(self, provider: Any) -> None:
        """Check the priors against the response's range."""
        super().initialize_with_provider(provider)
        self.check_prior(self.input_params, self.source.limits)
        gravity = provider.requirement_providers["cosmology"]
        gravity.provider = provider  # Cobaya may reach it only after this component.
        gravity.check_cosmological_prior(self.source.limits)

    def compute(self, state: dict[str, Any], want_derived: bool, values: Values) -> None:
        """Evaluate each model's second stage."""
        state["baryons"] = baryons = Baryons(**values)
        if not self._models:
            # A point must be rejected here, before another likelihood meets the error.
            self.source.power(
                1.0, self.source.redshifts.low, self.provider.get_cosmology(), baryons
            )
        state["stages"] = {
            name: model.correct(self.provider.get_gravity_stage(name), baryons)
            for name, model in self._models.items()
        }

    def get_lensing_statistics(
        self, name: str, systematics: Systematics | None = None
    ) -> Prediction:
        """The prediction that was requested as ``name``."""
        return self._models[name].project(self.current_state["stages"][name], systematics)

    def get_matter_spectra(self) -> MatterSpectra:
        """P and B of the current point, in h-units; its ``response`` gives S and R."""
        return MatterSpectra(
            self.provider.get_cosmology(), self.current_state["baryons"], self.source
        )
