"""The convergence's correlation function (Eq. 23 of the paper): F = J0(ell theta)."""

from emulator_core.statistics import STATISTICS, Statistic
from emulator_core.statistics.filters import ring_of_j0

STATISTICS.add(
    Statistic(
        "xi_kappa", 2, r"\xi_\kappa", ring_of_j0, is_binned=True, sacc="galaxy_convergence_xi"
    )
)
