"""The one interface to baryonic feedback: S = P_baryons / P_gravity and R likewise for B."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from emulator_core.arrays import Array, ArrayLike, Floats
from emulator_core.baryons.parameters import PAPER_BARYON_BOX, Baryons
from emulator_core.checks import Checks, Limit, check_finite, check_scalars
from emulator_core.cosmology.cold import with_cold_matter
from emulator_core.cosmology.parameters import Cosmology
from emulator_core.errors import InputError, refuse_unknown
from emulator_core.execution import run_checked, run_pointwise
from emulator_core.responses.shapes import Shapes, check_shapes
from emulator_core.triangles import check_triangles, descending

#: Parameters by name. z and the baryon parameters run along the last axis of the wavenumbers.
Point = dict[str, ArrayLike]
#: One wavenumber for S, or three descending sides for R, in h/Mpc.
Waves = tuple[Array, ...]

#: The two statistics, by their number of wavenumbers.
SYMBOLS = {1: "S", 3: "R"}
_WAVENUMBER = Limit("k", 0, 1e9, "as it is a wavenumber in h/Mpc")


def within_k_range(
    function: Callable[[Waves], Array], waves: Waves, low: float, high: float
) -> Array:
    """The rule that every tabulated or trained response follows outside its range of k.

    Each wavenumber is held within [low, high], which keeps a triangle closed. Once the longest
    is below ``low``, the difference from 1 falls as its square, as mass conservation demands.
    """
    value = function(tuple(jnp.clip(k, low, high) for k in waves))
    return value if low == 0 else 1 + (value - 1) * jnp.minimum(waves[0] / low, 1) ** 2


def holds_beyond_range(rule: str) -> bool:
    """Read the option ``beyond_range``: "refuse" later redshifts, or "hold" the last values."""
    refuse_unknown([rule], ("refuse", "hold"), "rule for beyond_range")
    return rule == "hold"


class Response(ABC):
    """A source of S, of R, or of both.

    Attributes:
        name: What outputs call this source.
        limits: The range of each parameter.
        redshifts: The range of z.
        gives: "S", "R" or both.
        shapes: The limits on the ratios of sides, if R is known for some shapes only.
    """

    def __init__(
        self, name: str, bounds: dict[str, tuple[float, float]], gives: tuple[str, ...]
    ) -> None:
        reason = f"the range of the {name} response"
        every = {key: Limit(key, *ends, reason) for key, ends in bounds.items()}
        self.name, self.gives, self.bounds = name, gives, bounds
        self.redshifts, self.limits = every.pop("z"), tuple(every.values())
        self.shapes: Shapes = {}
        self._jitted = jax.jit(self._checked)
        self._jitted_prepare = jax.jit(self.prepare)

    def __repr__(self) -> str:
        return f"<Response {self.name}>"

    @property
    def baryon_names(self) -> list[str]:
        """Those of the five baryon parameters that this source depends on."""
        return [name for name in PAPER_BARYON_BOX if name in self.bounds]

    def power(self, k: Any, z: Any, cosmo: Cosmology, baryons: Baryons) -> Array:
        """S(k, z), with k in h/Mpc. ``k`` and ``z`` broadcast as in NumPy."""
        context = Cosmology.expect(cosmo), Baryons.expect(baryons)
        return run_pointwise(self._jitted, {"k": k, "z": z}, *context)

    def bispectrum(
        self, k1: Any, k2: Any, k3: Any, z: Any, cosmo: Cosmology, baryons: Baryons
    ) -> Array:
        """R(k1, k2, k3, z), with the sides in h/Mpc and in any order."""
        context = Cosmology.expect(cosmo), Baryons.expect(baryons)
        return run_pointwise(self._jitted, {"k1": k1, "k2": k2, "k3": k3, "z": z}, *context)

    def check(self, z: Any, cosmo: Cosmology, baryons: Baryons) -> None:
        """Raise `OutOfRangeError` unless the point is within range at all of ``z``."""
        run_checked(self._jitted_prepare, np.atleast_1d(np.asarray(z, float)), cosmo, baryons)

    def held(self, z: Floats) -> Floats:
        """``z``, held at the last redshift, for callers that have applied ``beyond_range``."""
        return np.minimum(z, self.redshifts.high)

    def require(self, symbol: str) -> None:
        """Raise unless this source gives "S" or "R"."""
        if symbol not in self.gives:
            raise InputError(
                f"The {self.name} response has no {symbol}. Leave out the statistics that need "
                "it, or combine two sources as {'power': ..., 'bispectrum': ...}."
            )

    def require_all_shapes(self) -> None:
        """Raise unless R is known for every triangle, as an integral over triangles needs."""
        if self.shapes:
            known = " and ".join(f"{x} in [{a:.2g}, {b:.2g}]" for x, (a, b) in self.shapes.items())
            raise InputError(
                f"Map3 needs R for all shapes of triangle, but the {self.name} response has only "
                f"{known}. Its table needs equilateral, flattened and squeezed triangles."
            )

    def prepare(self, z: Array, cosmo: Cosmology, baryons: Baryons) -> tuple[Point, Checks]:
        """The point that `at` takes, and the checks of its range; traceable."""
        point = with_cold_matter(cosmo)
        checks = check_scalars(self.limits, point | baryons.numbers()) + self.redshifts.check(z)
        evolved = baryons.at(z)
        for limit in self.limits:
            if limit.name in evolved:
                checks += replace(limit, coordinates=("z",)).check(evolved[limit.name], z)
        return point | evolved | {"z": z}, checks

    def at(self, waves: Waves, point: Point) -> Array:
        """S or R without checks of the range; traceable."""
        self.require(SYMBOLS[len(waves)])
        return self._evaluate(waves, point)

    @abstractmethod
    def _evaluate(self, waves: Waves, point: Point) -> Array:
        """S or R, whichever ``waves`` asks for."""

    def _checked(self, *arguments: Any) -> tuple[Array, Checks]:
        *ks, z, cosmo, baryons = arguments
        point, checks = self.prepare(z, cosmo, baryons)
        waves: Waves
        if len(ks) == 1:
            waves, checks = (ks[0],), checks + _WAVENUMBER.check(ks[0])
        else:
            waves, checks = descending(*ks), checks + check_triangles(_WAVENUMBER, *ks)
            checks += check_shapes(self.shapes, waves, self.name)
        values = self.at(waves, point)
        return values, checks + check_finite(SYMBOLS[len(waves)], values)


def shared_bounds(*boxes: Any) -> dict[str, tuple[float, float]]:
    """The range that all of the mappings ``boxes`` cover."""
    bounds: dict[str, tuple[float, float]] = {}
    for box in boxes:
        for name, (low, high) in box.items():
            other = bounds.get(name, (low, high))
            bounds[name] = (max(low, other[0]), min(high, other[1]))
    return bounds


class CombinedResponse(Response):
    """S from one source and R from another."""

    def __init__(self, power: Response, bispectrum: Response) -> None:
        power.require("S")
        bispectrum.require("R")
        bounds = shared_bounds(power.bounds, bispectrum.bounds)
        super().__init__(f"{power.name} (S) + {bispectrum.name} (R)", bounds, ("S", "R"))
        self._parts, self.shapes = {1: power, 3: bispectrum}, bispectrum.shapes

    def _evaluate(self, waves: Waves, point: Point) -> Array:
        return self._parts[len(waves)].at(waves, point)
