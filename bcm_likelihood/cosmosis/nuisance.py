"""The baryons and a survey's systematics, in the standard library's names."""

from collections.abc import Callable, Iterable, Mapping
from typing import TYPE_CHECKING

import numpy as np

from bcm_likelihood.cosmosis.blocks import BARYONS, HALO_MODEL, Numbers, Section, spelled
from emulator_core import Baryons, InputError
from emulator_core._jax.arrays import Floats
from emulator_core.baryons.responses.base import Response
from emulator_core.lensing.systematics.alignments import Alignments
from emulator_core.parameters import Parameter

if TYPE_CHECKING:
    from bcm_likelihood.cosmosis.blocks import DataBlock


def spellings(parameters: Iterable[Parameter]) -> dict[str, tuple[str, ...]]:
    """The keys of each of ``parameters`` that is one number: its aliases, and our own name."""
    single = (x for x in parameters if not x.per_bin)
    return {x.name: tuple(map(str.lower, (*x.aliases, x.name))) for x in single}


def numbered(parameter: Parameter, n_bins: int) -> list[str]:
    """The keys of a parameter that each source bin has: that for all bins, and each bin's own."""
    prefix = parameter.aliases[0] if parameter.aliases else f"{parameter.name}_"
    return [f"{prefix.lower()}{number}" for number in range(n_bins + 1)]


#: The parameters that the standard library keeps in `HALO_MODEL`, with their keys there.
_IN_HALO_MODEL: dict[str, tuple[str, ...]] = {"log_T_agn": ("logt_agn", "log_t_agn")}
NLA = spellings(Alignments.parameters)
#: The terms of TATT beyond NLA, which must be 0, and what only modifies those terms.
TATT_TERMS, TATT_MODIFIERS = ("a2", "bias_ta", "adel"), ("alpha2", "bias_tt", "alphadel")


def baryon_keys(response: Response) -> dict[str, list[str]]:
    """The keys of the response's parameters, by section."""
    own = spellings(response.parameters)
    found = {BARYONS: [key for keys in own.values() for key in keys]}
    theirs = [key for name in own.keys() & _IN_HALO_MODEL.keys() for key in _IN_HALO_MODEL[name]]
    return found | ({HALO_MODEL: theirs} if theirs else {})


def baryon_parameters(sections: Mapping[str, Numbers], response: Response) -> dict[str, float]:
    """Those of the response's parameters that the sections of `baryon_keys` have."""
    given = spelled(BARYONS, sections[BARYONS], spellings(response.parameters))
    for name, value in spelled(HALO_MODEL, sections.get(HALO_MODEL, {}), _IN_HALO_MODEL).items():
        if name in given:
            raise InputError(f"Both [{BARYONS}] and [{HALO_MODEL}] give {name}; remove one")
        given[name] = value
    return given


def read_baryons(block: "DataBlock", response: Response) -> Baryons:
    """The parameters of ``baryon_parameters``, and HMcode's of ``halo_model_parameters``."""
    given = baryon_parameters({x: Section(block, x) for x in baryon_keys(response)}, response)
    for name in response.baryon_names:
        if name not in given:
            section = HALO_MODEL if name in _IN_HALO_MODEL else BARYONS
            keys = " or ".join((spellings(response.parameters) | _IN_HALO_MODEL)[name])
            raise InputError(f"[{section}] must set {keys} for the {response.name} response")
    return Baryons(given)


def per_bin(values: Numbers, parameter: Parameter, n_bins: int) -> Floats:
    """The value for each source bin: its own, or else that numbered 0, or else the default."""
    shared, *own = numbered(parameter, n_bins)
    return np.array(
        [values.get(key if key in values else shared, parameter.default) for key in own]
    )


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
