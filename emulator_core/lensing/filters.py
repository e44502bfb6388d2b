"""How the statistics weight the multipoles of the convergence (Eqs. 20, 21 and 23)."""

from collections.abc import Sequence

import numpy as np
from scipy.special import j1, jv

from emulator_core.arrays import Floats

ARCMIN = np.pi / 10800

#: A statistic of second order and its scales in arcmin.
Filter = tuple[str, tuple[float, ...]]


def aperture_filter(radius: Floats | float, ell: Floats) -> Floats:
    """u(x) = (x^2 / 2) exp(-x^2 / 2) at x = radius ell, as [radius, ell]; radii in arcmin."""
    half_square = np.multiply.outer(np.multiply(radius, ARCMIN), ell) ** 2 / 2
    return half_square * np.exp(-half_square)


def _ring(statistic: str, edges: tuple[float, ...], ell: Floats, cutoff: float) -> Floats:
    """J0 (J4 for xi_minus) averaged over the area of a ring.

    Each edge's oscillation is faded out around ell theta = ``cutoff``. That equals blurring the
    edge with a kernel whose low moments vanish, so it leaves a smooth function as it is.
    """
    x = np.outer(edges, ell) * ARCMIN
    fade = np.exp(-((x / cutoff) ** 4))
    if statistic == "xi_minus":
        # Int x J4 dx from 0 is 4 more than the closed form, whose terms cancel at small x.
        series = x**6 / 2304 * (1 - 3 * x**2 / 80)
        closed = 4 + fade * ((x - 8 / x) * j1(x) - 8 * jv(2, x))
        integral = np.where(x < 0.2, series, closed)
    else:
        integral = fade * x * j1(x)
    return 2 * (integral[1] - integral[0]) / (x[1] ** 2 - x[0] ** 2)


def second_order_filters(
    filters: Sequence[Filter], accuracy: float
) -> tuple[Floats, Floats, Floats]:
    """A grid of ell, its weights m, and F[filter, ell], such that a statistic is F @ (m C_ell).

    m holds ell dell / (2 pi). The grid resolves every oscillation that is not faded out.
    """
    cutoff = 60 * accuracy
    reach = [(4.5 if name == "map2" else 2 * cutoff) / min(scales) for name, scales in filters]
    step = 0.5 / cutoff
    lowest = 1e-3 / max(max(scales) for _, scales in filters)
    ell = np.exp(np.arange(np.log(lowest / ARCMIN), np.log(max(reach) / ARCMIN), step))
    values = [
        aperture_filter(scales[0], ell) ** 2 if name == "map2" else _ring(name, scales, ell, cutoff)
        for name, scales in filters
    ]
    return ell, step * ell**2 / (2 * np.pi), np.array(values)
