"""The variance of the aperture mass (Eq. 21 of the paper): F = u(theta ell)^2."""

from emulator_core._jax.arrays import Floats
from emulator_core.statistics import STATISTICS, Statistic
from emulator_core.statistics.filters import aperture_filter


def _weights(scales: tuple[float], ell: Floats, cutoff: float) -> Floats:
    return aperture_filter(scales[0], ell) ** 2


STATISTICS.add(Statistic("map2", 2, r"\langle M_\mathrm{ap}^2\rangle", _weights, reach=4.5))
