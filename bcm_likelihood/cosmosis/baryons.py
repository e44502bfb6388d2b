"""The baryon correction of ``matter_power_nl``. It belongs before alignments and projections."""

from typing import Any

from bcm_likelihood.cosmosis import blocks, pipeline
from bcm_likelihood.cosmosis.module import Module, entry_points, read_options
from emulator_core import InputError, load_response
from emulator_core.responses.base import holds_beyond_range

_DEFAULTS = {
    "response": "halo",
    "input_section": blocks.NONLINEAR,
    "output_section": blocks.NONLINEAR,
    "suppression_section": "baryon_suppression",
    "beyond_range": "refuse",
    "input_is_gravity_only": False,
    "accept_truncation": False,
}
_HMCODE_FEEDBACK = ("logt_agn", "a", "eta")


class BaryonCorrection(Module):
    """Multiplies a P(k) grid by S, and keeps the original in ``<input_section>_gravity_only``."""

    def __init__(self, options: Any) -> None:
        super().__init__()
        self._options = given = read_options(options, _DEFAULTS)
        self._response, self._read = load_response(given["response"]), blocks.CosmologyReader()
        self._response.require("S")
        self._hold, self._vetted = holds_beyond_range(given["beyond_range"]), False
        pipeline.check_prior(self._response.limits, accepted=given["accept_truncation"])

    def _refuse_a_second_correction(self, block: Any, source: str) -> None:
        if block.has_value(source, "baryon_response"):
            raise InputError(
                f"{source} already has the {block[source, 'baryon_response']} response"
            )
        if blocks.section(block, "halo_model_parameters", _HMCODE_FEEDBACK):
            raise InputError(
                "[halo_model_parameters] gives HMcode feedback; baryons would count twice"
            )
        if not self._options["input_is_gravity_only"] and blocks.was_replaced(block, source, "p_k"):
            raise InputError(
                f"An earlier module has overwritten {source}, as the other baryon modules do. "
                "If it is still gravity only, set input_is_gravity_only = T."
            )
        self._vetted = True

    def run(self, block: Any) -> None:
        """Correct the grid."""
        source, target, ratio_section = (
            self._options[f"{name}_section"].lower() for name in ("input", "output", "suppression")
        )
        z, k, power = block.get_grid(source, "z", "k_h", "p_k")
        limit = self._response.redshifts
        if not self._vetted:
            self._refuse_a_second_correction(block, source)
        if z[-1] > limit.high and not self._hold:
            raise InputError(
                f"In {source}, {limit.complaint(z[-1])}; lower zmax, or see beyond_range"
            )
        baryons = blocks.baryons_from(blocks.section(block, blocks.BARYONS), self._response)
        ratio = self._response.power(k, self._response.held(z)[:, None], self._read(block), baryons)
        for name, key, values in [
            (f"{source}_gravity_only", "p_k", power),
            (ratio_section, "s_k", ratio),
            (target, "p_k", power * ratio),
        ]:
            write = block.replace_grid if block.has_value(name, key) else block.put_grid
            write(name, "z", z, "k_h", k, key, values)
        block[target, "baryon_response"] = self._response.name


setup, execute = entry_points(BaryonCorrection)
