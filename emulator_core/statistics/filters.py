"""How the statistics weight the multipoles of the convergence (Eqs. 20, 21 and 23)."""

from collections.abc import Callable, Sequence
from functools import partial

import numpy as np
from scipy.special import j1

from emulator_core._jax.arrays import Floats
from emulator_core.statistics import STATISTICS

ARCMIN = np.pi / 10800

#: A statistic and its scales in arcmin.
Filter = tuple[str, tuple[float, ...]]


def aperture_filter(radius: Floats | float, ell: Floats) -> Floats:
    """u(x) = (x^2 / 2) exp(-x^2 / 2) at x = radius ell, as [radius, ell]; radii in arcmin."""
    half_square = np.multiply.outer(np.multiply(radius, ARCMIN), ell) ** 2 / 2
    return half_square * np.exp(-half_square)


def ring(
    integral: Callable[[Floats, Floats], Floats],
    edges: tuple[float, ...],
    ell: Floats,
    cutoff: float,
) -> Floats:
    """A Bessel function J(ell theta) averaged over the area of a ring.

    Each edge's oscillation is faded out around ell theta = ``cutoff``. That equals blurring the
    edge with a kernel whose low moments vanish, so it leaves a smooth function as it is.

    Args:
        integral: Gives Int x J dx from 0 to x, with its oscillation times the second argument.
        edges: In arcmin.
        ell: The multipoles.
        cutoff: See above.
    """
    x = np.outer(edges, ell) * ARCMIN
    inner, outer = integral(x, np.exp(-((x / cutoff) ** 4)))
    return 2 * (outer - inner) / (x[1] ** 2 - x[0] ** 2)


ring_of_j0 = partial(ring, lambda x, fade: fade * x * j1(x))


def second_order_filters(
    filters: Sequence[Filter], accuracy: float
) -> tuple[Floats, Floats, Floats]:
    """A grid of ell, its weights m, and F[filter, ell], such that a statistic is F @ (m C_ell).

    m holds ell dell / (2 pi). The grid resolves every oscillation that is not faded out.
    """
    cutoff = 60 * accuracy
    reach = [(STATISTICS[name].reach or 2 * cutoff) / min(scales) for name, scales in filters]
    step = 0.5 / cutoff
    lowest = 1e-3 / max(max(scales) for _, scales in filters)
    ell = np.exp(np.arange(np.log(lowest / ARCMIN), np.log(max(reach) / ARCMIN), step))
    values = [STATISTICS[name].weights(scales, ell, cutoff) for name, scales in filters]
    return ell, step * ell**2 / (2 * np.pi), np.array(values)
