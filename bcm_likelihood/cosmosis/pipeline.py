"""What a module can learn at set-up about the pipeline that it is in."""

from typing import Any

from bcm_likelihood.cosmosis import blocks
from bcm_likelihood.priors import corners, limited_quantities, too_wide, truncation
from emulator_core import InputError, OutOfRangeError
from emulator_core.checks import Limit
from emulator_core.optional import require


def parameters() -> list[Any]:
    """The parameters of the values file."""
    being_set_up = require("cosmosis.runtime", "cosmosis").LikelihoodPipeline.pipeline_being_set_up
    return list(getattr(being_set_up[-1], "parameters", [])) if being_set_up else []


def check_prior(limits: tuple[Limit, ...], *, accepted: bool) -> None:
    """Refuse ranges in the values file that reach outside ``limits``, unless that is ``accepted``.

    Parameters that only `consistency` can turn into ours are checked point by point instead.
    """

    def cosmology(values: Any) -> Any:
        try:
            return limited_quantities(blocks.embedded_cosmology(values))
        except OutOfRangeError:
            raise
        except InputError:
            return {}

    def baryons(values: Any) -> Any:
        return {blocks.BARYON_NAMES.get(name): value for name, value in values.items()}

    for name, convert in [(blocks.COSMOLOGY, cosmology), (blocks.BARYONS, baryons)]:
        axes = {
            x.name.lower(): sorted(set(x.limits)) for x in parameters() if x.section.lower() == name
        }
        inputs = (dict(zip(axes, corner, strict=True)) for corner in corners(list(axes.values())))
        complaint = truncation(inputs, limits, convert)
        if complaint and not accepted:
            raise InputError(too_wide(complaint, "accept_truncation = T"))
