"""The matter power spectrum and bispectrum, and the background, of one cosmology."""

from functools import cached_property
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp

from emulator_core.arrays import Array
from emulator_core.baryons.parameters import Baryons
from emulator_core.checks import Checks, Limit, check_finite
from emulator_core.cosmology import bihalofit
from emulator_core.cosmology.background import (
    HUBBLE_DISTANCE,
    comoving_distance,
    distance_table,
    expansion_rate,
)
from emulator_core.cosmology.cold import with_cold_matter
from emulator_core.cosmology.epochs import (
    Epochs,
    NonlinearScale,
    check_redshift,
    epochs_at,
    nonlinear_scale,
)
from emulator_core.cosmology.grids import Z_MAX_DISTANCE
from emulator_core.cosmology.halofit import halofit
from emulator_core.cosmology.linear import LinearSpectrum, check_cosmology, linear_spectrum
from emulator_core.cosmology.parameters import Cosmology
from emulator_core.errors import InputError
from emulator_core.execution import run, run_checked, run_pointwise
from emulator_core.responses.loading import ResponseSource, load_response
from emulator_core.triangles import check_triangles, descending

_WAVENUMBER = Limit("k", 1e-6, 1e5, "the range of the matter spectra in h/Mpc")
_DISTANCE_Z = Limit("z", 0, Z_MAX_DISTANCE, "the range of the distances")


class Universe(NamedTuple):
    """The tables from which all gravity-only quantities of a cosmology follow."""

    cosmo: Cosmology
    linear: LinearSpectrum
    scale: NonlinearScale
    distances: Array
    checks: Checks

    def at(self, z: Array) -> Epochs:
        """The linear field at the one-dimensional ``z``."""
        return epochs_at(z, self.cosmo, self.linear, self.scale)

    def checked_at(self, z: Array) -> tuple[Epochs, Checks]:
        """`at`, with the checks of the cosmology and of ``z``."""
        return self.at(z), self.checks + check_redshift(z, self.cosmo)


def tabulate(cosmo: Cosmology) -> Universe:
    """Fill the tables of ``cosmo``; traceable."""
    linear = linear_spectrum(cosmo)
    return Universe(
        cosmo, linear, nonlinear_scale(linear), distance_table(cosmo), check_cosmology(cosmo)
    )


@jax.jit
def _tabulate_checked(cosmo: Cosmology) -> tuple[Universe, Checks]:
    universe = tabulate(cosmo)
    return universe, universe.checks


@jax.jit
def _linear_power(k: Array, z: Array, universe: Universe) -> tuple[Array, Checks]:
    epochs, checks = universe.checked_at(z)
    return jnp.exp(epochs.ln_linear_power(jnp.log(k))), checks + _WAVENUMBER.check(k)


@jax.jit
def _power(k: Array, z: Array, universe: Universe) -> tuple[Array, Checks]:
    epochs, checks = universe.checked_at(z)
    values = halofit(jnp.log(k), epochs, universe.cosmo)
    return values, checks + _WAVENUMBER.check(k) + epochs.check_scale() + check_finite("P", values)


@jax.jit
def _bispectrum(
    k1: Array, k2: Array, k3: Array, z: Array, universe: Universe
) -> tuple[Array, Checks]:
    epochs, checks = universe.checked_at(z)
    values = bihalofit.bihalofit_at(descending(k1, k2, k3), epochs, universe.cosmo)
    checks += check_triangles(_WAVENUMBER, k1, k2, k3) + epochs.check_scale()
    checks += bihalofit.check_large_scales(epochs, universe.cosmo)
    return values, checks + check_finite("B", values)


@jax.jit
def _growth(z: Array, universe: Universe) -> tuple[Array, Checks]:
    epochs, checks = universe.checked_at(z)
    return epochs.sigma8 / universe.linear.sigma8[0], checks


@jax.jit
def _distance(z: Array, universe: Universe) -> tuple[Array, Checks]:
    return comoving_distance(z, universe.distances), universe.checks + _DISTANCE_Z.check(z)


@jax.jit
def _growth_rate(z: Array, universe: Universe) -> tuple[Array, Checks]:
    (growth, checks), (slope, _) = jax.jvp(lambda x: _growth(x, universe), (z,), (1 + z,))
    return -slope / growth, checks


@jax.jit
def _hubble_rate(z: Array, universe: Universe) -> tuple[Array, Checks]:
    rate = expansion_rate(-jnp.log1p(z), universe.cosmo) / HUBBLE_DISTANCE
    return rate, universe.checks + _DISTANCE_Z.check(z)


class MatterSpectra:
    """P = P_Halofit S and B = B_BiHalofit R (Eqs. 16-17 of the paper), for total matter.

    Wavenumbers are in h/Mpc, and all arguments broadcast as in NumPy.

    Args:
        cosmo: The cosmology.
        baryons: The feedback parameters, or None for gravity only.
        response: The source of S and R; see `load_response`.
    """

    def __init__(
        self, cosmo: Cosmology, baryons: Baryons | None = None, response: ResponseSource = "halo"
    ) -> None:
        self.cosmo = Cosmology.expect(cosmo)
        self.baryons = None if baryons is None else Baryons.expect(baryons)
        self.response = load_response(response)
        if baryons is None and self.response is not load_response():
            raise InputError(
                f"baryons=None means gravity only, so the {self.response.name} response would do "
                "nothing. Pass Baryons; a response without parameters takes any."
            )
        self._universe, _ = run_checked(_tabulate_checked, cosmo)

    def power(self, k: Any, z: Any) -> Array:
        """The nonlinear power spectrum in (Mpc/h)^3."""
        gravity = run_pointwise(_power, {"k": k, "z": z}, self._universe)
        if self.baryons is None:
            return gravity
        return gravity * self.response.power(k, z, self.cosmo, self.baryons)

    def bispectrum(self, k1: Any, k2: Any, k3: Any, z: Any) -> Array:
        """The nonlinear bispectrum in (Mpc/h)^6, with the sides in any order."""
        points = {"k1": k1, "k2": k2, "k3": k3, "z": z}
        gravity = run_pointwise(_bispectrum, points, self._universe)
        if self.baryons is None:
            return gravity
        return gravity * self.response.bispectrum(k1, k2, k3, z, self.cosmo, self.baryons)

    def linear_power(self, k: Any, z: Any) -> Array:
        """The linear power spectrum in (Mpc/h)^3."""
        return run_pointwise(_linear_power, {"k": k, "z": z}, self._universe)

    def growth(self, z: Any) -> Array:
        """sigma8(z) / sigma8, which is D(z) / D(0) where growth does not depend on scale."""
        return run_pointwise(_growth, {"z": z}, self._universe)

    def growth_rate(self, z: Any) -> Array:
        """f = dln `growth` / dln a."""
        return run_pointwise(_growth_rate, {"z": z}, self._universe)

    def hubble_rate(self, z: Any) -> Array:
        """H(z) / c in h/Mpc."""
        return run_pointwise(_hubble_rate, {"z": z}, self._universe)

    def comoving_distance(self, z: Any) -> Array:
        """chi(z) in Mpc/h."""
        return run_pointwise(_distance, {"z": z}, self._universe)

    @cached_property
    def sigma8_cold(self) -> Array:
        """sigma8 of dark matter and baryons without the neutrinos."""
        return run(with_cold_matter, self.cosmo)["sigma8_cold"][()]

    @property
    def A_s(self) -> Array:
        """The primordial amplitude at k = 0.05 / Mpc; NaN for a `LinearTable`."""
        return self._universe.linear.A_s[()]
