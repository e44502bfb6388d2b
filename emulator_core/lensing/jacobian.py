"""The slopes of a data vector in its parameters."""

from collections.abc import Callable

import numpy as np

from emulator_core._jax.arrays import Array, Floats
from emulator_core.errors import OutOfRangeError


def jacobian(vector: Callable[[Floats], Array], x: Floats, steps: Floats) -> Floats:
    """d ``vector`` / dx as [row, parameter], from one step up, or down at the end of a range.

    The models are smooth to about 1e-15, so a step of 1e-7 of a prior gives seven digits. Unlike
    automatic differentiation, this compiles nothing new.
    """
    centre, slopes = np.asarray(vector(x)), []
    for step in np.diag(steps):
        try:
            slopes.append((vector(x + step) - centre) / step.sum())
        except OutOfRangeError:
            slopes.append((centre - vector(x - step)) / step.sum())
    return np.transpose(slopes)
