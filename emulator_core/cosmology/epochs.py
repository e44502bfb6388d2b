"""The linear field at a list of redshifts."""

from typing import NamedTuple

import jax
import jax.numpy as jnp

from emulator_core._jax.arrays import Array, ArrayLike
from emulator_core._jax.checks import Checks, Limit
from emulator_core._jax.numerics import lookup, lookup_columns, lookup_few
from emulator_core.cosmology.background import equation_of_state, matter_fraction
from emulator_core.cosmology.grids import (
    Z_MAX,
    epoch_position,
    wavenumber_position,
)
from emulator_core.cosmology.linear import LinearSpectrum
from emulator_core.cosmology.parameters import Cosmology


class Epochs(NamedTuple):
    """The linear field at a list of redshifts, which run along the last axis of each array."""

    z: Array
    ln_horizon: Array
    ln_power: Array
    sigma8: Array
    Omega_m: Array
    w: Array

    def ln_linear_power(self, ln_k: Array) -> jax.Array:
        """ln P_lin in (Mpc/h)^3 at ``ln_k[..., z]`` in h/Mpc."""
        return lookup_columns(self.ln_power, wavenumber_position(ln_k + self.ln_horizon))


def at_redshifts(table: Array, z: Array) -> jax.Array:
    """Interpolate the last axis of ``table`` from `EPOCHS` to the one-dimensional ``z``."""
    return (lookup_few if z.size < 1000 else lookup)(table, epoch_position(z))


def epochs_at(z: Array, cosmo: Cosmology, linear: LinearSpectrum) -> Epochs:
    """Interpolate to the one-dimensional array ``z``."""
    ln_a = -jnp.log1p(z)
    return Epochs(
        z=z,
        ln_horizon=linear.ln_horizon,
        ln_power=at_redshifts(linear.ln_power, z),
        sigma8=jnp.exp(at_redshifts(jnp.log(linear.sigma8)[None], z)[0]),
        Omega_m=matter_fraction(ln_a, cosmo),
        w=equation_of_state(ln_a, cosmo),
    )


def check_redshift(z: ArrayLike, cosmo: Cosmology) -> Checks:
    """Check that the linear spectrum reaches ``z``."""
    if cosmo.linear is None or cosmo.linear.z_max == Z_MAX:
        return Limit("z", 0, Z_MAX, "the range of the matter spectra").check(z)
    return Limit("z", 0, cosmo.linear.z_max, "the range of the linear table").check(z)
