"""What xi_kappa loses with the mean of the convergence, which no survey measures.

With k_a the weighted mean of bin a over the footprint, the pairs of a ring give on average

    xi_ab - <kappa_a k_b> - <k_a kappa_b> + <k_a k_b>.

The last three terms are the integral constraint. They come from modes as large as the footprint, so
the data cannot give them. Their ratio to xi is taken from a spectrum, and their size from the data.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
from numpy.polynomial.legendre import legvander

from emulator_core._jax.arrays import Floats
from emulator_core._jax.numerics import gauss_legendre
from emulator_core.datasets.rows import Row
from emulator_core.errors import InputError
from emulator_core.statistics.filters import ARCMIN
from measurement.sky.harmonics import Harmonics, Rings, variance_of
from measurement.sky.maps import Sky
from measurement.sky.pixels import pixel_size

#: Pixels across the footprint, on which its means are computed.
_ACROSS = 40


class Restoration(NamedTuple):
    """``matrix`` @ (measured + ``noise``) is free of the integral constraint."""

    matrix: Floats
    noise: Floats


def _ring_window(edges: Sequence[float], lmax: int) -> Floats:
    """The mean of P_ell(cos theta) over a ring, tapered so that its sum to lmax is smooth."""
    theta, weights = gauss_legendre(edges[0] * ARCMIN, edges[1] * ARCMIN, 16)
    taper = np.exp(-((2.5 * np.arange(lmax + 1) / lmax) ** 2))
    return np.average(legvander(np.cos(theta), lmax), axis=0, weights=weights * theta) * taper


def _constraint(
    rings: Rings, first: Harmonics, second: Harmonics, spectrum: Floats, windows: Sequence[Floats]
) -> Floats:
    """What each ring's xi lacks, for weights with the a_lm ``first`` and ``second``."""
    ones, pairs = np.ones(first.lmax + 1), first.spectrum(second)
    integrals = [np.sqrt(4 * np.pi) * x.values[0].real for x in (first, second)]
    with_mean = np.zeros_like(pairs)
    for own, other, integral in [(first, second, integrals[1]), (second, first, integrals[0])]:
        weighted = rings.synthesise(own) * rings.synthesise(other.filtered(spectrum / integral))
        with_mean += rings.analyse(weighted[None], first.lmax)[0].spectrum(other)
    of_means = 4 * np.pi * variance_of(spectrum, ones, pairs) / np.prod(integrals)
    lost = [variance_of(x, ones, with_mean) / variance_of(x, ones, pairs) for x in windows]
    return np.array(lost) - of_means


def restoration(
    sky: Sky,
    rows: Sequence[Row],
    spectrum: Callable[[Floats, tuple[int, int]], Floats],
    predicted: Floats,
) -> Restoration:
    """The linear map that puts the integral constraint back into the xi_kappa of ``rows``.

    Args:
        sky: Gives the weights and the noise.
        rows: All rows; those of other statistics are left as they are.
        spectrum: C_ell of two source bins. Its amplitude is of no account.
        predicted: The values of ``rows`` for that spectrum.
    """
    matrix, noise = np.eye(len(rows)), np.zeros(len(rows))
    nside = min(sky.nside, 16 * int(np.ceil(_ACROSS * pixel_size(16) / 60 / np.sqrt(sky.area))))
    lmax, weights = 2 * nside, [sky.weights_of(x) for x in range(len(sky.fields))]
    alms = [Rings(sky.nside).analyse(np.ascontiguousarray(w[None]), lmax)[0] for w in weights]
    ell = np.arange(lmax + 1.0)
    for a, b in {row.bins for row in rows if row.statistic == "xi_kappa"}:
        mine = [i for i, x in enumerate(rows) if (x.statistic, x.bins) == ("xi_kappa", (a, b))]
        edges = np.array([rows[i].scales for i in mine])
        c_ell = spectrum(np.maximum(ell, 1), (a, b)) * (ell > 0)
        windows = [_ring_window(x, lmax) for x in edges]
        lost = _constraint(Rings(nside), alms[a - 1], alms[b - 1], c_ell, windows)
        left, areas = predicted[mine] - lost, edges[:, 1] ** 2 - edges[:, 0] ** 2
        if areas @ lost**2 > areas @ left**2:
            raise InputError(
                f"On {sky.area:.3g} deg^2, xi_kappa out to {edges.max():g} arcmin is mostly lost "
                "with the map's mean. Use smaller separations."
            )
        # The amplitude is that of a least-squares fit of what is left to the data.
        matrix[np.ix_(mine, mine)] += np.outer(lost, areas * left) / (areas @ left**2)
        if a == b:
            mean_weight = np.mean(weights[a - 1], dtype=float)
            noise[mine] = sky.noise_spectrum(a - 1) * ARCMIN**2 / (4 * np.pi * mean_weight**2)
    return Restoration(matrix, noise)
