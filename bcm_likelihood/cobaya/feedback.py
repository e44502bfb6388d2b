"""The fast step: baryons applied to the gravity-only spectra."""

import sys
from typing import Any

from cobaya.log import LoggedError

from bcm_likelihood.cobaya.boltzmann import REQUIREMENT
from bcm_likelihood.cobaya.component import Component
from bcm_likelihood.cobaya.corrected_power import PRODUCTS, TOTAL, CorrectedPower, interpolator
from bcm_likelihood.priors import Values
from emulator_core import (
    Baryons,
    InputError,
    LensingModel,
    MatterSpectra,
    Systematics,
    load_response,
)
from emulator_core.baryons.parameters import FIDUCIAL
from emulator_core.lensing.emulated import lensing_model
from emulator_core.lensing.prediction import Prediction
from emulator_core.responses.base import holds_beyond_range
from emulator_core.responses.fetching import fetch_bacco
from emulator_core.responses.loading import has_bacco
from measurement.ranks import share_cores


def _within(parameter: dict[str, Any], low: float, high: float) -> Any:
    """A parameter's defaults, with its prior cut to [low, high]."""
    if low == high:
        return low
    low, high = max(low, parameter["prior"]["min"]), min(high, parameter["prior"]["max"])
    start = parameter["ref"]
    if not low < start["loc"] < high:
        start = start | {"loc": (low + high) / 2}
    return parameter | {"prior": {"min": low, "max": high}, "ref": start}


class Feedback(Component):
    """Provides ``lensing_statistics``, ``matter_spectra``, and a Boltzmann code's P(k) times S."""

    beyond_range: str
    response: str | dict[str, str]

    @classmethod
    def get_modified_defaults(cls, defaults: dict[str, Any], input_options: Any = None) -> Any:
        """Fit the default priors to the response, leaving out what it does not depend on."""
        share_cores()  # Loading a response starts JAX.
        try:
            source = load_response((input_options or {}).get("response", defaults["response"]))
        except InputError:
            return defaults  # `initialize` reports it.
        given = defaults["params"].items()
        used = {x: _within(y, *source.bounds[x]) for x, y in given if x in source.bounds}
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
        return [f"{name}_slope" for name in self.source.baryon_names]

    def initialize(self) -> None:
        """Load the response."""
        super().initialize()
        self._models: dict[str, LensingModel] = {}
        with self.setting_up():
            self.source = load_response(self.response)
            self._power = CorrectedPower(self.source, hold=holds_beyond_range(self.beyond_range))
        self.log.info("Baryonic response: %s", self.source.name)

    def get_requirements(self) -> dict[str, Any]:
        """The cosmology."""
        return {"cosmology": None}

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
        if self._power.requests:
            with self.setting_up():
                self._power.connect(provider)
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
