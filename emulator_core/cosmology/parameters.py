"""The parameters of a flat w0waCDM universe with massive neutrinos."""

from dataclasses import dataclass, fields
from numbers import Real
from typing import Any, Self

import jax

from emulator_core._jax.arrays import ArrayLike, is_traced
from emulator_core._jax.checks import Limit
from emulator_core.cosmology.table import LinearTable
from emulator_core.errors import InputError
from emulator_core.parameters import checked_value, require_one_point

#: m_nu / (Omega_nu h^2) in eV, as in CAMB for N_eff = 3.044.
NEUTRINO_MASS_PER_DENSITY = 93.04

TABLE_AMPLITUDE = Limit(
    "sigma8 over the table's sigma8",
    0.995,
    1.005,
    "so the table is not of this cosmology, or not in h/Mpc and (Mpc/h)^3",
)
#: Far wider than any model's range. Values past these are in another unit, or mistyped.
_PHYSICAL = (
    Limit("h", 0.1, 3, "as it is H0 / (100 km/s/Mpc)"),
    *(
        Limit(name, 0, 3, "as it is a share of the critical density")
        for name in ("Omega_m", "Omega_b")
    ),
    Limit("sigma8", 0, 10, "as it is the rms of the linear density"),
    Limit("n_s", -1, 3, "as it is the primordial spectral index"),
    Limit("m_nu", 0, 30, "as it is a mass in eV"),
)
_FROM_TABLE: Any = None
#: The one field of a `Cosmology` that is a choice of model, and so is never sampled or traced.
SPECIES = "num_massive_neutrinos"


@jax.tree_util.register_pytree_node_class
@dataclass(frozen=True, kw_only=True)
class Cosmology:
    """A flat w0waCDM cosmology.

    Attributes:
        Omega_m: Density of total matter today, massive neutrinos included.
        Omega_b: Density of baryons today.
        sigma8: Linear rms of total matter today in spheres of 8 Mpc/h. With ``linear`` it may be
            left out; the table's own value is used, and one that disagrees is an error.
        h: H0 / (100 km/s/Mpc).
        n_s: Primordial spectral index.
        m_nu: The sum of the neutrino masses in eV.
        w0: Dark energy's equation of state today; w(a) = w0 + wa (1 - a).
        wa: Its slope.
        linear: A tabulated linear spectrum to use instead of the embedded one.
        num_massive_neutrinos: How many species share ``m_nu`` equally: 1, as in CAMB's defaults,
            or 3. It cannot be traced.
    """

    Omega_m: ArrayLike
    Omega_b: ArrayLike
    sigma8: ArrayLike = _FROM_TABLE
    h: ArrayLike
    n_s: ArrayLike
    m_nu: ArrayLike = 0.0
    w0: ArrayLike = -1.0
    wa: ArrayLike = 0.0
    linear: LinearTable | None = None
    num_massive_neutrinos: int = 1

    def __post_init__(self) -> None:
        species = self.num_massive_neutrinos
        if isinstance(species, bool) or not isinstance(species, Real) or species not in (1, 3):
            raise InputError(f"{SPECIES} must be fixed at 1 or 3, not {species!r}")
        vars(self)[SPECIES] = int(species)
        if self.linear is not None and not isinstance(self.linear, LinearTable):
            raise InputError(f"linear must be a LinearTable, not {type(self.linear).__name__}")
        if self.sigma8 is None:
            if self.linear is None:
                raise InputError("Cosmology needs sigma8, or a table to take it from")
            object.__setattr__(self, "sigma8", self.linear.sigma8)
        vars(self).update({name: checked_value(name, x) for name, x in self.numbers().items()})
        for limit in _PHYSICAL:
            if isinstance(value := getattr(self, limit.name), float):
                limit.enforce(value)
        if (
            self.linear is not None
            and isinstance(self.sigma8, float)
            and not is_traced(self.linear)
        ):
            ratio = self.sigma8 / float(self.linear.sigma8)
            if not TABLE_AMPLITUDE.low <= ratio <= TABLE_AMPLITUDE.high:
                raise InputError(TABLE_AMPLITUDE.complaint(ratio))
            object.__setattr__(self, "sigma8", float(self.linear.sigma8))

    @staticmethod
    def names() -> tuple[str, ...]:
        """The names of the numerical parameters."""
        return _FIELDS[:-1]

    def numbers(self) -> dict[str, ArrayLike]:
        """Those parameters by name."""
        return {name: getattr(self, name) for name in self.names()}

    def choices(self) -> dict[str, int]:
        """What must be passed beside `numbers` to make it again, its table apart."""
        return {} if self.num_massive_neutrinos == 1 else {SPECIES: self.num_massive_neutrinos}

    @classmethod
    def expect(cls, given: "Cosmology") -> "Cosmology":
        """Return ``given`` if it is one cosmology, and raise otherwise."""
        require_one_point(given, cls)
        return given

    def tree_flatten(self) -> tuple[list[object], int]:
        """Split into JAX's leaves and static data."""
        return [getattr(self, name) for name in _FIELDS], self.num_massive_neutrinos

    @classmethod
    def tree_unflatten(cls, species: int, values: list[object]) -> Self:
        """Without the checks, as JAX also rebuilds it around gradients and placeholders."""
        instance = object.__new__(cls)
        vars(instance).update(zip(_FIELDS, values, strict=True), num_massive_neutrinos=species)
        return instance

    @property
    def Omega_nu(self) -> ArrayLike:
        """Density of massive neutrinos today."""
        return self.m_nu / (NEUTRINO_MASS_PER_DENSITY * self.h**2)

    @property
    def Omega_cold(self) -> ArrayLike:
        """Density of cold dark matter and baryons today."""
        return self.Omega_m - self.Omega_nu

    @property
    def S8(self) -> ArrayLike:
        """sigma8 (Omega_m / 0.3)^(1/2)."""
        return self.sigma8 * (self.Omega_m / 0.3) ** 0.5


_FIELDS = tuple(field.name for field in fields(Cosmology) if field.name != SPECIES)
