"""The third moment of the aperture mass (Eq. 22 of the paper)."""

from collections.abc import Sequence
from itertools import permutations

import numpy as np

from emulator_core._jax.arrays import Floats
from emulator_core.statistics import STATISTICS, Statistic
from emulator_core.statistics.filters import aperture_filter


def map3_filters(radii: Sequence[tuple[float, ...]], sides: Floats) -> Floats:
    """u(theta1 ell) u(theta2 ell') u(theta3 ell''), summed over the sides' six orders."""
    distinct, index = np.unique(radii, return_inverse=True)
    first, second, third = (aperture_filter(distinct, side) for side in sides)
    orders = permutations(index.reshape(-1, 3).T)
    return np.sum([first[a] * second[b] * third[c] for a, b, c in orders], axis=0)


STATISTICS.add(Statistic("map3", 3, r"\langle M_\mathrm{ap}^3\rangle", map3_filters))
