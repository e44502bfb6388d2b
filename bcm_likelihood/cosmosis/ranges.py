"""Whether the ranges of the values file stay within the model's."""

from collections.abc import Iterator
from itertools import product

from bcm_likelihood.cosmosis import cosmological, nuisance
from bcm_likelihood.cosmosis.blocks import COSMOLOGY, Numbers
from bcm_likelihood.cosmosis.host import Pipeline
from bcm_likelihood.inference.priors import (
    Values,
    corners,
    limited_quantities,
    too_wide,
    truncation,
)
from emulator_core import InputError, OutOfRangeError
from emulator_core._jax.checks import Limit
from emulator_core.baryons.responses.base import Response
from emulator_core.cosmology.linear import parameter_limits
from emulator_core.cosmology.parameters import NEUTRINO_MASS_PER_DENSITY


def _corners(ranges: dict[str, tuple[float, float]]) -> Iterator[Numbers]:
    for corner in corners([sorted(set(ends)) for ends in ranges.values()]):
        yield dict(zip(ranges, corner, strict=True))


def _with_cold_density(known: dict[str, float]) -> Values:
    if not known.keys() >= {"Omega_m", "h"}:
        return known
    neutrinos = known.get("m_nu", 0) / (NEUTRINO_MASS_PER_DENSITY * known["h"] ** 2)
    return known | {"Omega_cold": known["Omega_m"] - neutrinos}


def _embedded(values: Numbers) -> Values:
    known = cosmological.embedded_parameters(values)
    try:
        return limited_quantities(cosmological.embedded_cosmology(known))
    except cosmological.Incomplete:
        return _with_cold_density(known)


def _tabulated(values: Numbers) -> Values:
    cosmological.require_flat(values)
    known = cosmological.parameters(values)
    try:
        return limited_quantities(cosmological.embedded_cosmology(known))
    except (cosmological.Incomplete, OutOfRangeError):
        # The embedded spectrum only stands in for the Boltzmann module's, to turn A_s into sigma8.
        return _with_cold_density(known)


def check_ranges(
    pipeline: Pipeline,
    limits: tuple[Limit, ...],
    response: Response | None,
    *,
    tabulated: bool,
    accepted: bool,
) -> None:
    """Refuse ranges that reach outside the model's, or at whose ends redundant keys disagree.

    What only another module can turn into our parameters is checked point by point instead.

    Args:
        pipeline: Has the ranges.
        limits: Any beside those of the linear spectrum and the response.
        response: That in use.
        tabulated: Whether the linear spectrum is a Boltzmann module's.
        accepted: Whether a wider range is accepted.
    """
    given = pipeline.parameters.items()
    cosmology = {
        key: x for (name, key), x in given if name == COSMOLOGY and key in cosmological.KEYS
    }
    is_rescaled = any(key.startswith(("sigma", "s_8", "s8")) for key in cosmology)
    if tabulated and is_rescaled and not pipeline.is_varied(COSMOLOGY, "a_s"):
        cosmology.pop("a_s", None)  # It is only where the Boltzmann module starts from.
    limits += parameter_limits(tabulated=tabulated) + (response.limits if response else ())
    limits = tuple(limit for limit in limits if not limit.soft)
    complaint = truncation(_corners(cosmology), limits, _tabulated if tabulated else _embedded)
    if response is not None:
        names = list(nuisance.baryon_keys(response))
        boxes = [_corners({key: ends for (x, key), ends in given if x == name}) for name in names]
        sections = (dict(zip(names, corner, strict=True)) for corner in product(*boxes))
        points = (nuisance.baryon_parameters(x, response) for x in sections)
        complaint = complaint or truncation(points, limits)
    refuse_truncation(pipeline, complaint, accepted=accepted)


def refuse_truncation(pipeline: Pipeline, complaint: str | None, *, accepted: bool) -> None:
    """Raise for the result of `truncation`, unless there is none or it is ``accepted``."""
    if complaint and not accepted:
        raise InputError(too_wide(complaint, f"accept_truncation = T in [{pipeline.name}]"))
