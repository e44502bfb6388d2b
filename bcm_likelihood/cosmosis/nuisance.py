"""The baryons and a survey's systematics, in the standard library's names."""

from collections.abc import Callable
from typing import TYPE_CHECKING

import numpy as np

from bcm_likelihood.cosmosis.blocks import BARYONS, Numbers, Section, spelled
from emulator_core import Baryons, InputError
from emulator_core.arrays import Floats
from emulator_core.baryons.parameters import BACCOEMU_NAMES, FIDUCIAL
from emulator_core.responses.base import Response

if TYPE_CHECKING:
    from bcm_likelihood.cosmosis.blocks import DataBlock

NLA = {
    "A_ia": ("a", "a1", "a_ia"),
    "alpha_ia": ("alpha", "alpha1", "alpha_1", "alpha_ia"),
    "z_pivot": ("z0", "z_piv", "z_pivot"),
}
#: The terms of TATT beyond NLA, which must be 0, and what only modifies those terms.
TATT_TERMS, TATT_MODIFIERS = ("a2", "bias_ta", "adel"), ("alpha2", "bias_tt", "alphadel")


def baryon_spellings(response: Response) -> dict[str, tuple[str, ...]]:
    """The keys of a response's parameters and their slopes: baccoemu's names, and our own."""
    return {
        ours + suffix: (theirs.lower() + suffix, ours + suffix)
        for theirs, ours in BACCOEMU_NAMES.items()
        for suffix in ("", "_slope")
        if ours in response.baryon_names
    }


def baryon_parameters(values: Numbers, response: Response) -> dict[str, float]:
    """Those of the response's parameters that ``values`` has."""
    return spelled(BARYONS, values, baryon_spellings(response))


def read_baryons(block: "DataBlock", response: Response) -> Baryons:
    """The parameters of ``baryon_parameters``."""
    given = baryon_parameters(Section(block, BARYONS), response)
    for name in response.baryon_names:
        if name not in given:
            keys = " or ".join(baryon_spellings(response)[name])
            raise InputError(f"[{BARYONS}] must set {keys} for the {response.name} response")
    return Baryons(**FIDUCIAL.numbers() | given)


def per_bin(values: Numbers, prefix: str, n_bins: int) -> Floats:
    """The value for each source bin: its own, or else that numbered 0, or else 0."""
    keys = (
        f"{prefix}{i}" if f"{prefix}{i}" in values else f"{prefix}0" for i in range(1, n_bins + 1)
    )
    return np.array([values.get(key, 0.0) for key in keys])


def alignments(
    values: Section, is_varied: Callable[[str], bool], terms: list[str]
) -> dict[str, float]:
    """The NLA parameters, as `Systematics` names them.

    Args:
        values: The section.
        is_varied: Whether the sampler varies one of its keys.
        terms: Those of `TATT_TERMS` that the pipeline's own alignment model has.
    """
    given = spelled(values.name, values, NLA)

    def live(*keys: str) -> str | None:
        return next((x for x in keys if x in values and (values[x] or is_varied(x))), None)

    amplitude, power = live(*NLA["A_ia"]), live(*NLA["alpha_ia"])
    term = live(*(key for key in terms if amplitude or key != "bias_ta"))
    if term:
        raise InputError(
            f"[{values.name}] has {term}, but only NLA is modelled; fix {term} = 0 in the "
            "values file"
        )
    if power and "A_ia" not in given:
        raise InputError(f"[{values.name}] has {power}, which has no effect without an amplitude a")
    if amplitude and power and "z_pivot" not in given:
        raise InputError(
            f"[{values.name}] has {power}, so it must state the pivot redshift as z0 or z_piv. The "
            "standard library's default is 0; DES uses 0.62."
        )
    idle = [*TATT_TERMS, *TATT_MODIFIERS]
    if not amplitude:
        idle += NLA["alpha_ia"]
    if not (amplitude and power):
        idle += NLA["z_pivot"]
    for key in idle:
        if is_varied(key):
            raise InputError(f"[{values.name}] varies {key}, which has no effect here; fix it")
    return given
