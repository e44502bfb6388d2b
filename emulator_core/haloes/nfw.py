"""The NFW profile, with radii in units of r200c and masses in units of M200c."""

import jax
import jax.numpy as jnp

from emulator_core._jax.arrays import Array, ArrayLike


def nfw_mass(x: ArrayLike, concentration: ArrayLike) -> Array:
    """The NFW mass within ``x``: m(c x) / m(c), with m(y) = ln(1 + y) - y / (1 + y)."""

    def m(y: ArrayLike) -> Array:
        # On a CPU, XLA's log1p takes seven times as long.
        return jnp.log(1 + y) - y / (1 + y)

    return m(concentration * x) / m(concentration)


@jax.jit
def nfw_extent(concentration: Array, density: ArrayLike) -> tuple[Array, Array]:
    """Where an NFW halo's mean density is ``density`` times that within r200c.

    Gives that radius and the mass within it, in units of r200c and M200c.
    """
    radius = jnp.ones_like(concentration)
    for _ in range(6):
        radius = jnp.cbrt(nfw_mass(radius, concentration) / density)
    return radius, nfw_mass(radius, concentration)
