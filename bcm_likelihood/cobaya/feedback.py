"""The fast step: baryons applied to the gravity-only spectra."""

import sys
from collections.abc import Mapping
from typing import Any, ClassVar

from cobaya.log import LoggedError

from bcm_likelihood.cobaya.boltzmann import REQUIREMENT
from bcm_likelihood.cobaya.component import Component
from bcm_likelihood.cobaya.corrected_power import PRODUCTS, TOTAL, CorrectedPower, interpolator
from bcm_likelihood.cobaya.gravity import EITHER
from bcm_likelihood.priors import Values
from bcm_likelihood.settings.cobaya import FeedbackOptions
from emulator_core import (
    Baryons,
    InputError,
    LensingModel,
    MatterSpectra,
    Systematics,
    load_response,
)
from emulator_core.baryons.parameters import FIDUCIAL, PAPER_BARYON_BOX
from emulator_core.lensing.emulated import lensing_model
from emulator_core.lensing.prediction import Prediction
from emulator_core.responses.base import Response
from emulator_core.responses.fetching import fetch_bacco
from emulator_core.responses.loading import has_bacco
from measurement.ranks import share_cores

#: The scatter of the chains' starts, the first proposal, and the label of each parameter.
_SAMPLING = {
    "log_mc": (0.02, 0.1, r"\log_{10} M_\mathrm{c}"),
    "log_m1": (0.02, 0.3, r"\log_{10} M_1"),
    "log_beta": (0.01, 0.1, r"\log_{10} \beta"),
    "log_eta": (0.01, 0.05, r"\log_{10} \eta"),
    "log_theta_inn": (0.01, 0.1, r"\log_{10} \theta_\mathrm{inn}"),
}


def default_parameters(response: Response | None) -> dict[str, object]:
    """The priors of the paper's Table 2, cut to the response's range. Chains start near Table 4."""
    bounds = PAPER_BARYON_BOX if response is None else response.bounds
    parameters: dict[str, object] = {}
    for name, (scatter, proposal, latex) in _SAMPLING.items():
        if name not in bounds:
            continue
        if bounds[name][0] == bounds[name][1]:
            parameters[name] = bounds[name][0]
            continue
        low = max(bounds[name][0], PAPER_BARYON_BOX[name][0])
        high = min(bounds[name][1], PAPER_BARYON_BOX[name][1])
        start = getattr(FIDUCIAL, name)
        start = start if low < start < high else (low + high) / 2
        parameters[name] = {
            "prior": {"min": low, "max": high},
            "ref": {"dist": "norm", "loc": start, "scale": scatter},
            "proposal": proposal,
            "latex": latex,
        }
    return parameters


class Feedback(Component[FeedbackOptions]):
    """Provides ``lensing_statistics``, ``matter_spectra``, and a Boltzmann code's P(k) times S."""

    _options = FeedbackOptions
    _own: ClassVar[Mapping[str, object]] = {
        "speed": 1000,
        "provides": ["Pk_grid", "Pk_interpolator"],
        "params": default_parameters(None),
    }

    @classmethod
    def get_modified_defaults(cls, defaults: dict[str, Any], input_options: Any = None) -> Any:
        """Fit the default priors to the response, leaving out what it does not depend on."""
        share_cores()  # Loading a response starts JAX.
        try:
            source = load_response((input_options or {}).get("response", defaults["response"]))
        except InputError:
            return defaults  # `initialize` reports it.
        return defaults | {"params": default_parameters(source)}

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
        return [f"{name}_slope" for name in self.source.baryon_names]

    def initialize(self) -> None:
        """Load the response."""
        super().initialize()
        self._models: dict[str, LensingModel] = {}
        with self.setting_up():
            self.source = load_response(self.settings.response)
            self._power = CorrectedPower(self.source, hold=self.settings.hold)

    def get_requirements(self) -> dict[str, Any]:
        """The cosmology."""
        return {EITHER: None, "cosmology": None}

    def must_provide(self, **requirements: Any) -> Any:
        """Build a model for each of ``lensing_statistics: {name: arguments of LensingModel}``."""
        super().must_provide(**requirements)
        with self.setting_up():
            models = {
                name: lensing_model(**arguments, response=self.source)
                for name, arguments in (requirements.get("lensing_statistics") or {}).items()
            }
            for model in models.values():
                model.require_response()
            for product in requirements.keys() & set(PRODUCTS):
                self._power.request(product, requirements[product])
        self._models |= models
        return ({"gravity_stage": models} if models else {}) | (
            REQUIREMENT if self._power.requests else {}
        )

    def initialize_with_provider(self, provider: Any) -> None:
        """Check the priors against the response's range."""
        super().initialize_with_provider(provider)
        with self.setting_up():
            if self not in provider.requirement_providers.values():
                raise InputError(
                    "No likelihood uses Feedback, so its parameters would have no effect. With "
                    "'baryons: false', leave it out."
                )
            if self._power.requests:
                self._power.connect(provider)
        self.log.info("Baryonic response: %s", self.source.name)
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
        state["grids"] = self._power.grids(self.provider.get_cosmology(), baryons)
        state["stages"] = {
            name: model.correct(self.provider.get_gravity_stage(name), baryons)
            for name, model in self._models.items()
        }

    def get_lensing_model(self, name: str) -> LensingModel:
        """The model that was requested as ``name``; its ``rows`` say what each value is."""
        return self._models[name]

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

    def get_Pk_grid(self, var_pair: tuple[str, ...] = TOTAL, nonlinear: bool = True) -> Any:
        """As the Boltzmann code's, times S if ``nonlinear``."""
        if not nonlinear:
            return self._power.gravity_only(var_pair, nonlinear=False)
        if tuple(sorted(var_pair)) not in self.current_state["grids"]:
            raise LoggedError(self.log, "The nonlinear spectrum of %s was not requested", var_pair)
        return self.current_state["grids"][tuple(sorted(var_pair))]

    def get_Pk_interpolator(self, *arguments: Any, **options: Any) -> Any:
        """As the Boltzmann code's, through `get_Pk_grid`."""
        return interpolator(self, *arguments, **options)

    def get_Pk_grid_gravity_only(
        self, var_pair: tuple[str, ...] = TOTAL, nonlinear: bool = True
    ) -> Any:
        """The Boltzmann code's own grid."""
        return self._power.gravity_only(var_pair, nonlinear)
