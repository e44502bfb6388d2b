"""BiHalofit's fit to the bispectrum of IllustrisTNG (Takahashi et al. 2020, Appendix C)."""

import jax.numpy as jnp

from emulator_core._jax.arrays import Array, ArrayLike
from emulator_core.baryons.parameters import RESPONSES
from emulator_core.baryons.responses.base import Response, Values
from emulator_core.cosmology.grids import Z_MAX
from emulator_core.triangles import Waves


def _ramp(x: ArrayLike, power: float) -> Array:
    """x^power above 0 and 0 below, with a finite gradient."""
    return jnp.where(x > 0, jnp.where(x > 0, x, 1) ** power, 0)


def _factor(k: Array, a: ArrayLike) -> Array:
    """One side's factor in Eq. C1: a bump, a dip, and the rise from cooling."""
    x = jnp.log10(k + 1e-30)
    bump_at, dip_at = 0.018 * a + 0.837 * a**2, jnp.abs(0.172 + 3.048 * a - 0.675 * a**2)
    bump = jnp.exp(-(jnp.abs((x - bump_at) / (0.881 * bump_at)) ** 2.346))
    dip = jnp.exp(-(((x - dip_at) / ((0.494 - 0.039 * a) * dip_at)) ** 2))
    knee, slope = 29.90 - 38.73 * a + 24.30 * a**2, 0.563 / ((a / 0.060) ** 0.02 + 1) / 2.25
    rise = (1 + (k / knee) ** 2.25) ** slope
    return 0.068 * _ramp(a - 0.5, 0.47) * bump - 1.052 * _ramp(a - 0.2, 1.41) * dip + rise


@RESPONSES.add
class TngFormula(Response):
    """R of TNG300 as a product over the sides. It has no parameters, and no S."""

    name = "tng"

    def __init__(self) -> None:
        super().__init__(self.name, {"z": (0, Z_MAX)}, ("R",))

    def evaluate(self, waves: Waves, point: Values) -> Array:
        """The product over the sides."""
        first, second, third = (_factor(k, 1 / (1 + point["z"])) for k in waves)
        return first * second * third
