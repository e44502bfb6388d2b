"""Which shapes of triangle a set of measurements can speak for."""

from collections.abc import Mapping, Sequence
from typing import TypeAlias

import jax.numpy as jnp
import numpy as np

from emulator_core._jax.arrays import Floats
from emulator_core._jax.checks import Checks, Limit
from emulator_core.triangles import Sides

#: The range of each ratio of sides that is limited; empty for all triangles.
Shapes: TypeAlias = Mapping[str, Sequence[float]]

_ALL = {"middle / longest side": (0.5, 1.0), "shortest / longest side": (0.0, 1.0)}
#: How far past the measured ratios R is extrapolated. No simulation reaches the squeezed limit.
_REACH = 0.2


def covered_shapes(sides: Floats) -> Shapes:
    """The shapes within reach of the triangles ``sides``, given as [descending side, triangle]."""
    shapes = {}
    for (name, (least, most)), ratio in zip(_ALL.items(), sides[1:] / sides[0], strict=True):
        low, high = float(np.min(ratio)) - _REACH, float(np.max(ratio)) + _REACH
        if low > least or high < most:
            shapes[name] = (low if low > least else 0.0, min(high, most))
    return shapes


def check_shapes(shapes: Shapes, sides: Sides, source: str) -> Checks:
    """Check that the triangles are among the ``shapes`` of the response called ``source``.

    A single wavenumber has no shape, and passes.
    """
    checks = Checks.none()
    for name, side in zip(_ALL, sides[1:], strict=False):
        if name in shapes:
            low, high = shapes[name]
            limit = Limit(name, low, high, f"the shapes that the {source} response was made from")
            checks += limit.check(jnp.where(sides[0] > 0, side / sides[0], low))
    return checks
