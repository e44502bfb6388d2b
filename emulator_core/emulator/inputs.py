"""Everything that a network for S or R may read, by name. Its file lists the ones it does."""

from collections.abc import Mapping

import jax.numpy as jnp

from emulator_core.arrays import Array, ArrayLike
from emulator_core.triangles import Sides, flatness

#: In h/Mpc. Baryons hardly act on longer waves, so the logarithms of k level off here.
_SOFTENING = 0.02
_TAPER_SCALE = 0.3


def taper(k: Array) -> Array:
    """k^2 / (k^2 + (0.3 h/Mpc)^2): mass conservation makes ln S and ln R vanish as k^2."""
    return k**2 / (k**2 + _TAPER_SCALE**2)


def _soft_log(k: Array) -> Array:
    return jnp.log(k**2 + _SOFTENING**2) / 2


def point_inputs(point: Mapping[str, ArrayLike]) -> dict[str, ArrayLike]:
    """Add combinations to z, Omega_cold, Omega_b, sigma8_cold and the baryon parameters."""
    return {
        **point,
        "a": 1 / (1 + point["z"]),
        "ln_a": -jnp.log1p(point["z"]),
        "ln_Omega_cold": jnp.log(point["Omega_cold"]),
        "ln_sigma8_cold": jnp.log(point["sigma8_cold"]),
        "baryon_share": point["Omega_b"] / point["Omega_cold"],
    }


def power_inputs(k: Array) -> dict[str, ArrayLike]:
    """What depends on the wavenumber, in h/Mpc."""
    return {"k": k, "soft_ln_k": _soft_log(k)}


def bispectrum_inputs(sides: Sides) -> dict[str, ArrayLike]:
    """What depends on the triangle. As in the paper, k1 <= k2 <= k3."""
    longest, middle, shortest = sides
    return {
        "k1": shortest,
        "k2": middle,
        "k3": longest,
        "soft_ln_k1": _soft_log(shortest),
        "soft_ln_k2": _soft_log(middle),
        "soft_ln_k3": _soft_log(longest),
        "k1_over_k3": shortest / (longest + 1e-15),
        "flatness": flatness(sides),
    }
