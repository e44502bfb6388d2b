"""The baryon correction of ``matter_power_nl``. It belongs before alignments and projections."""

from typing import TYPE_CHECKING

from bcm_likelihood.cosmosis.history import History
from bcm_likelihood.cosmosis.module import Physics, entry_points
from bcm_likelihood.cosmosis.nonlinear import ORIGINAL_KEY, RESPONSE_KEY, foreign_feedback
from bcm_likelihood.cosmosis.nuisance import read_baryons
from bcm_likelihood.settings.cosmosis import BaryonsModule
from emulator_core import InputError, load_response
from emulator_core.matter import extrapolates

if TYPE_CHECKING:
    from bcm_likelihood.cosmosis.blocks import DataBlock


class BaryonCorrection(Physics):
    """Multiplies a P(k) grid by S, and keeps the original in ``<input_section>_gravity_only``."""

    def __init__(self, options: "DataBlock") -> None:
        super().__init__(options)
        self._options = given = self.read_options(BaryonsModule)
        self._response = load_response(given.response)
        self._response.require("S")
        self._vetted = False
        self.depend_on(given, self._response)
        self.say(
            f"{given.output_section} is {given.input_section} times S of {self._response.name}"
        )

    def _refuse_a_second_correction(self, block: "DataBlock", source: str) -> None:
        if not block.has_section(source):
            raise InputError(f"No earlier module has written {source}")
        if block.has_value(source, RESPONSE_KEY):
            raise InputError(f"{source} already has the {block[source, RESPONSE_KEY]} response")
        trusted = self._options.input_is_gravity_only
        history = History(block)
        if cause := foreign_feedback(
            history, self.pipeline, source, self._response, trusted=trusted
        ):
            raise InputError(f"{cause}; baryons would count twice")
        self._vetted = True

    def review(self, history: History) -> None:
        """Refuse a second correction by a later module."""
        super().review(history)
        target = self._options.output_section
        for other in history.correctors(target):
            if other in self.pipeline.later_names:
                raise InputError(
                    f"The module {other} overwrites {target} after [{self.pipeline.name}], as "
                    "baryon modules do. If it adds no baryons, put it first and set "
                    "input_is_gravity_only = T."
                )

    def run(self, block: "DataBlock") -> None:
        """Correct the grid."""
        given, response = self._options, self._response
        if not self._vetted:
            self._refuse_a_second_correction(block, given.input_section)
        z, k, power = block.get_grid(given.input_section, "z", "k_h", "p_k")
        if z[-1] > response.redshifts.high and not given.hold:
            raise InputError(
                f"In {given.input_section}, {response.redshifts.complaint(z[-1])}; lower zmax, or "
                "see beyond_range"
            )
        point = self.read_cosmology(block), read_baryons(block, response)
        ratio = response.power(k, response.held(z)[:, None], *point)
        self.mark(block, extrapolates(response, z, *point))
        original = f"{given.input_section}_gravity_only"
        for name, key, values in [
            (original, "p_k", power),
            (given.suppression_section, "s_k", ratio),
            (given.output_section, "p_k", power * ratio),
        ]:
            write = block.replace_grid if block.has_value(name, key) else block.put_grid
            write(name, "z", z, "k_h", k, key, values)
        block[given.output_section, RESPONSE_KEY] = response.name
        block[given.output_section, ORIGINAL_KEY] = original


setup, execute = entry_points(BaryonCorrection)
