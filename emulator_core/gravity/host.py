"""The nonlinear power spectrum of another code, which comes with the cosmology's table."""

import jax.numpy as jnp

from emulator_core._jax.arrays import Array
from emulator_core._jax.checks import Checks
from emulator_core._jax.numerics import lookup_columns
from emulator_core.cosmology.epochs import at_redshifts
from emulator_core.cosmology.grids import wavenumber_position
from emulator_core.cosmology.table import LN_SOUND_HORIZON
from emulator_core.cosmology.universe import Universe
from emulator_core.errors import InputError
from emulator_core.gravity import GRAVITY, Gravity
from emulator_core.gravity.halofit import Halofit
from emulator_core.gravity.nonlinear_scale import NonlinearScale


@GRAVITY.add
class Host(Halofit):
    """P from the ``nonlinear`` spectrum of a `LinearTable`, and BiHalofit for B."""

    name = "host"
    reads_table = True

    def __init__(self, universe: Universe, z: Array, tables: NonlinearScale) -> None:
        linear = universe.cosmo.linear
        if linear is None or linear.nonlinear is None:
            raise InputError(
                "gravity: host takes P(k) from another code, and this cosmology has none. Give it "
                "linear=LinearTable(k, z, P, nonlinear=...); in Cobaya use BoltzmannGravity beside "
                "camb or classy, and in CosmoSIS put first a module that writes matter_power_nl."
            )
        super().__init__(universe, z, tables)
        self._has_baryons = linear.has_baryons
        self._ln_power = at_redshifts(linear.nonlinear.ln_power, z)
        self._ln_k_range = linear.nonlinear.ln_k_range

    def power(self, ln_k: Array) -> Array:
        """The table's P. Beyond either end of it, the ratio to Halofit is held."""
        inside = jnp.clip(ln_k, self._ln_k_range[0], self._ln_k_range[1])
        ln_power = lookup_columns(self._ln_power, wavenumber_position(inside + LN_SOUND_HORIZON))
        return jnp.exp(ln_power) * super().power(ln_k) / super().power(inside)

    def checks(self, order: int) -> Checks:
        """Halofit's own range concerns only B."""
        if order == 2:
            return Gravity.checks(self, order)
        if self._has_baryons:
            raise InputError(
                "The host's P(k) has baryons, and B would have none. Leave out Map3, or give a "
                "gravity-only P(k) and let a response add the baryons to both."
            )
        return super().checks(order)
