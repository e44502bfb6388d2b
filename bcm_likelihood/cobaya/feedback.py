"""The fast step: baryons applied to the gravity-only spectra."""

import sys
from typing import Any

from bcm_likelihood.cobaya.component import Component, Values
from emulator_core import (
    Baryons,
    InputError,
    LensingModel,
    MatterSpectra,
    Systematics,
    load_response,
)
from emulator_core.baryons.parameters import FIDUCIAL, PAPER_BARYON_BOX
from emulator_core.lensing.prediction import Prediction
from emulator_core.responses.fetching import fetch_bacco
from emulator_core.responses.loading import has_bacco


class Feedback(Component):
    """Provides ``lensing_statistics`` and ``matter_spectra`` with baryons."""

    response: str | dict[str, str]

    @classmethod
    def get_modified_defaults(cls, defaults: dict[str, Any], input_options: Any = None) -> Any:
        """Leave out the parameters that the response does not depend on."""
        try:
            source = load_response((input_options or {}).get("response", defaults["response"]))
        except InputError:
            return defaults  # `initialize` reports it.
        used = {name: x for name, x in defaults["params"].items() if name in source.bounds}
        return defaults | {"params": used}

    @classmethod
    def is_installed(cls, **_: Any) -> bool:
        """For `cobaya-install`: whether the paper's networks are there, or are not asked for."""
        # Cobaya passes no options here, so they are read from its installer's own variables.
        caller = sys._getframe(1).f_locals
        if caller.get("kind") == "theory" and "bacco" not in str(caller["info"].get("response")):
            return True
        return has_bacco()

    @classmethod
    def install(cls, no_progress_bars: bool = False, **_: Any) -> bool:
        """For `cobaya-install`: the same as `bcm fetch bacco`."""
        fetch_bacco(progress=not no_progress_bars)
        return True

    def get_can_support_params(self) -> list[str]:
        """The slopes in a."""
        return [f"{name}_slope" for name in PAPER_BARYON_BOX if name in self.source.bounds]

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
            for model in models.values():
                model.require_response()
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
        state["baryons"] = baryons = Baryons(**FIDUCIAL.numbers() | dict(values))
        if not self._models:
            # A point must be rejected here, before another likelihood meets the error.
            self.source.check(self.source.redshifts.low, self.provider.get_cosmology(), baryons)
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
