"""The one interface to baryonic feedback: S = P_baryons / P_gravity and R likewise for B."""

from abc import ABC, abstractmethod
from typing import Any

import jax

from emulator_core.arrays import Array, ArrayLike
from emulator_core.baryons.parameters import Baryons
from emulator_core.checks import Checks, Limit, check_finite, check_scalars
from emulator_core.cosmology.cold import cold_sigma8
from emulator_core.cosmology.parameters import Cosmology
from emulator_core.execution import run_pointwise
from emulator_core.triangles import Sides, check_triangles, descending

Point = dict[str, ArrayLike]

_WAVENUMBER = Limit("k", 0, 1e9, "as it is a wavenumber in h/Mpc")


class Response(ABC):
    """A source of S and R.

    Attributes:
        name: What outputs call this source.
        limits: The range of each parameter.
        redshifts: The range of z.
    """

    def __init__(self, name: str, limits: tuple[Limit, ...], redshifts: Limit) -> None:
        self.name, self.limits, self.redshifts = name, limits, redshifts
        self._jitted_power = jax.jit(self._checked_power)
        self._jitted_bispectrum = jax.jit(self._checked_bispectrum)

    def __repr__(self) -> str:
        return f"<Response {self.name}>"

    def power(self, k: Any, z: Any, cosmo: Cosmology, baryons: Baryons) -> Array:
        """S(k, z), with k in h/Mpc. ``k`` and ``z`` broadcast as in NumPy."""
        context = Cosmology.expect(cosmo), Baryons.expect(baryons)
        return run_pointwise(self._jitted_power, {"k": k, "z": z}, *context)

    def bispectrum(
        self, k1: Any, k2: Any, k3: Any, z: Any, cosmo: Cosmology, baryons: Baryons
    ) -> Array:
        """R(k1, k2, k3, z), with the sides in h/Mpc and in any order."""
        context = Cosmology.expect(cosmo), Baryons.expect(baryons)
        points = {"k1": k1, "k2": k2, "k3": k3, "z": z}
        return run_pointwise(self._jitted_bispectrum, points, *context)

    def prepare(self, z: Array, cosmo: Cosmology, baryons: Baryons) -> tuple[Point, Checks]:
        """The point that `power_at` and `bispectrum_at` take, and the checks of its range."""
        point = cosmo.numbers() | baryons.numbers()
        point |= {"Omega_cold": cosmo.Omega_cold, "sigma8_cold": cold_sigma8(cosmo)}
        return point | {"z": z}, check_scalars(self.limits, point) + self.redshifts.check(z)

    @abstractmethod
    def power_at(self, k: Array, point: Point) -> jax.Array:
        """S without checks; traceable."""

    @abstractmethod
    def bispectrum_at(self, sides: Sides, point: Point) -> jax.Array:
        """R of descending ``sides`` without checks; traceable."""

    def _checked_power(
        self, k: Array, z: Array, cosmo: Cosmology, baryons: Baryons
    ) -> tuple[Array, Checks]:
        point, checks = self.prepare(z, cosmo, baryons)
        values = self.power_at(k, point)
        return values, checks + _WAVENUMBER.check(k) + check_finite("S", values)

    def _checked_bispectrum(
        self, k1: Array, k2: Array, k3: Array, z: Array, cosmo: Cosmology, baryons: Baryons
    ) -> tuple[Array, Checks]:
        point, checks = self.prepare(z, cosmo, baryons)
        values = self.bispectrum_at(descending(k1, k2, k3), point)
        checks += check_triangles(k1, k2, k3, _WAVENUMBER)
        return values, checks + check_finite("R", values)
