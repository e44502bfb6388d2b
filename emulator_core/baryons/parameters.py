"""The free parameters and the fixed constants of the baryonification."""

from collections.abc import Iterable, Mapping
from math import inf
from typing import TYPE_CHECKING, NamedTuple, Self

from emulator_core._jax.arrays import ArrayLike
from emulator_core.parameters import Declared, Parameter, require_one_point
from emulator_core.registry import Registry

if TYPE_CHECKING:
    from emulator_core.baryons.responses.base import Response

RESPONSES: "Registry[type[Response]]" = Registry("response", "emulator_core.baryons.responses")


def _sampled(
    name: str, prior: tuple[float, float], start: float, proposal: float, latex: str, alias: str
) -> Parameter:
    label = rf"\log_{{10}} {latex}"
    return Parameter(name, *prior, label, None, start, prior, proposal, aliases=(alias,))


def with_slopes(parameters: Iterable[Parameter]) -> tuple[Parameter, ...]:
    """``parameters``, and a slope for each: at scale factor a, x + x_slope (a - 1) is used."""
    slopes = [
        Parameter(
            f"{x.name}_slope",
            -inf,
            inf,
            rf"\mathrm{{d}}{x.latex} / \mathrm{{d}}a",
            default=0.0,
            aliases=tuple(f"{alias}_slope" for alias in x.aliases),
        )
        for x in parameters
    ]
    return (*parameters, *slopes)


#: Priors and starts are Tables 2 and 4 of Burger et al. (2025). The aliases are baccoemu's.
BARYONIFICATION = (
    _sampled("log_mc", (10.0, 16.0), 14.0, 0.1, r"M_\mathrm{c}", "M_c"),
    _sampled("log_m1", (9.0, 13.0), 11.0, 0.3, "M_1", "M1_z0_cen"),
    _sampled("log_beta", (-1.0, 0.7), -0.35, 0.1, r"\beta", "beta"),
    _sampled("log_eta", (-0.7, 0.2), -0.35, 0.05, r"\eta", "eta"),
    _sampled("log_theta_inn", (-2.0, 0.0), -1.0, 0.1, r"\theta_\mathrm{inn}", "theta_inn"),
)
PAPER_BARYON_BOX = {x.name: (x.low, x.high) for x in BARYONIFICATION}
#: The paper holds these two at their defaults. They are sampled only if the user asks.
OPTIONAL = (
    Parameter(
        "log_theta_out",
        -1.0,
        1.0,
        r"\log_{10} \theta_\mathrm{out}",
        default=0.0,
        proposal=0.05,
        aliases=("theta_out",),
    ),
    Parameter(
        "log_m_inn",
        9.0,
        15.0,
        r"\log_{10} M_\mathrm{inn}",
        default=13.36,
        proposal=0.3,
        aliases=("M_inn",),
    ),
)
BARYON_BOX = PAPER_BARYON_BOX | {x.name: (x.low, x.high) for x in OPTIONAL}
#: The value of each of `OPTIONAL` if it is left out.
DEFAULTS = {x.name: x.typical() for x in OPTIONAL}
BACCOEMU_NAMES = {x.aliases[0]: x.name for x in (*BARYONIFICATION, *OPTIONAL)}
WITH_SLOPES = with_slopes((*BARYONIFICATION, *OPTIONAL))


class Baryons(Declared):
    """Baryonic feedback: the parameters of a response.

    Those of the baryonification are all log10, with masses in Msun/h:

    Attributes:
        log_mc: The halo mass at which half of the gas is ejected.
        log_m1: The halo mass at which the central galaxy holds 2.3% of it, at z = 0.
        log_beta: The steepness of the ejected share with halo mass.
        log_eta: The reach of the ejected gas, in escape radii.
        log_theta_inn: The inner radius of the bound gas, in r200c.
        log_theta_out: Its outer radius, in r200c; by default 0. Above 0.2, feedback reaches past
            the halo's edge, which gives the strongest suppression.
        log_m_inn: The halo mass at which the bound gas's inner slope is 2; by default 13.36.
        log_mc_slope: At scale factor a, log_mc + log_mc_slope (a - 1) is used. Each of the
            others has such a slope too.
    """

    @classmethod
    def groups(cls) -> Iterable[tuple[Parameter, ...]]:
        """The parameters of the baryonification, and of each response that has others."""
        yield WITH_SLOPES
        yield from (kind.declared for kind in RESPONSES.values() if kind.declared)

    @classmethod
    def typical(cls, given: Mapping[str, float]) -> Self:
        """``given``, and typical values for the rest of its model; by default the paper's."""
        named = [x for x in cls.groups() if any(y.name in given for y in x)] or [WITH_SLOPES]
        return cls({x.name: x.typical() for group in named for x in group} | dict(given))

    @classmethod
    def expect(cls, given: "Baryons") -> "Baryons":
        """Return ``given`` if it is one point, and raise otherwise."""
        require_one_point(given, cls)
        return given

    def at(self, z: ArrayLike) -> dict[str, ArrayLike]:
        """The parameters at redshift ``z``, with their slopes applied."""
        past = -z / (1 + z)
        today = {name: x for name, x in self.given.items() if not name.endswith("_slope")}
        return {name: x + self.given.get(f"{name}_slope", 0.0) * past for name, x in today.items()}


#: Table 4 of the paper.
FIDUCIAL = Baryons({x.name: x.start for x in BARYONIFICATION})


class ProfileConstants(NamedTuple):
    """What the baryonification holds fixed. The defaults are the published values.

    Attributes:
        ejection: The ejected gas's width is this times eta times the escape radius.
        relaxation: The strength of the dark matter's response to the baryons.
        core: A factor on theta_inn.
        starvation: How much of its growth a halo loses once feedback reaches past its edge.
    """

    ejection: ArrayLike = 0.75
    relaxation: ArrayLike = 0.3
    core: ArrayLike = 1.0
    starvation: ArrayLike = 0.0
