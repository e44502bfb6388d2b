"""What our Cobaya components share: which errors reject a point, and which stop the run."""

import math
from collections.abc import Callable, Iterable
from typing import cast

import numpy as np
from cobaya.log import LoggedError
from cobaya.theory import Theory

from bcm_likelihood.cobaya.options import HasSettings, Options
from bcm_likelihood.inference.extrapolation import EXTRAPOLATED, Extrapolations
from bcm_likelihood.inference.priors import (
    SIGMAS,
    Rejections,
    Values,
    corners,
    too_wide,
    truncation,
)
from emulator_core import InputError, OutOfRangeError
from emulator_core._jax.checks import Limit
from measurement.ranks import share_cores


class Component(HasSettings[Options], Theory):
    """Rejects points outside the model's range, and stops at any other error."""

    def initialize(self) -> None:
        """Set up."""
        share_cores()
        self.read_settings()
        self._rejections = Rejections(lambda text: self.log.warning("%s", text))
        self._extrapolations = Extrapolations(lambda text: self.log.warning("%s", text))

    def mark(self, state: dict[str, object], extrapolated: object) -> None:
        """Set the derived parameter ``extrapolated`` to 1, if the point is.

        It belongs to the gravity component, which comes first and writes 0. Cobaya lets those
        that come later replace that.
        """
        if extrapolated and state["derived"] is not None:
            cast(dict[str, float], state["derived"])[EXTRAPOLATED] = 1.0

    def compute(self, state: dict[str, object], want_derived: bool, values: Values) -> None:
        """Fill ``state`` for the parameters ``values``."""
        raise NotImplementedError

    def calculate(
        self, state: dict[str, object], want_derived: bool = True, **values: float
    ) -> bool:
        """Run `compute`. Left alone, Cobaya would score any exception as -inf."""
        try:
            with self._extrapolations.watching():
                self.compute(state, want_derived, values)
        except OutOfRangeError as error:
            self._rejections.add(error)
            return False
        except LoggedError:
            raise
        except Exception as error:
            if not isinstance(error, InputError):
                self.log.exception("Unexpected error at %s", dict(values))
            raise LoggedError(self.log, "%s: %s", type(error).__name__, error) from error
        return True

    def prior_corners(self, names: Iterable[str]) -> list[dict[str, float]]:
        """The input parameters ``names`` at the corners of the prior that they depend on."""
        names, model = set(names), self.provider.model
        bounds = model.prior.bounds()
        wide = model.prior.bounds(confidence=math.erf(SIGMAS / math.sqrt(2)))
        ends = np.where(np.isfinite(bounds), bounds, wide).tolist() if len(bounds) else []
        # Cobaya adds the width to the lower end, which can overshoot the upper by a rounding error.
        ends = [[float(f"{x:.14g}") for x in pair] for pair in ends]
        feeds = model.parameterization.sampled_input_dependence()
        axes = [
            pair if names & {name, *feeds[name]} else [np.mean(pair)]
            for name, pair in zip(model.parameterization.sampled_params(), ends, strict=True)
        ]
        inputs = (model.parameterization.to_input(corner) for corner in corners(axes))
        return [{name: values[name] for name in names} for values in inputs]

    def check_prior(
        self,
        names: Iterable[str],
        limits: Iterable[Limit],
        convert: Callable[[Values], Values] = dict,
    ) -> None:
        """Refuse a prior that reaches outside ``limits``, unless the user has accepted that.

        ``convert`` turns the input parameters ``names`` into the quantities that have limits.
        """
        hard = [limit for limit in limits if not limit.soft]
        with self.setting_up():
            complaint = truncation(self.prior_corners(names), hard, convert)
        if complaint:
            self.refuse_truncation(complaint)

    def refuse_truncation(self, complaint: str) -> None:
        """Stop, unless one of our components has ``accept_truncation``."""
        ours = [x for x in self.provider.model.components if isinstance(x, Component)]
        if not any(component.settings.accept_truncation for component in ours):
            option = f"'accept_truncation: true' on {self.get_name()}"
            raise LoggedError(self.log, "%s", too_wide(complaint, option))
