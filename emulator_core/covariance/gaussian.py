"""The covariance that a Gaussian convergence field with shape noise gives to the statistics.

The survey enters by its area A alone. With C = C_ell + noise between each two source bins:

    second order:  Int dell ell F(ell) F'(ell) (C_ik C_jl + C_il C_jk) / (2 pi A)
    third order:   Int d^2 ell1 d^2 ell2 / (2 pi)^4 Sum_pairings (u u' C)(ell1) (u u' C)(ell2)
                   (u u' C)(ell3) / A

The two orders are uncorrelated.
"""

from collections.abc import Callable, Sequence
from itertools import combinations_with_replacement, permutations

import numpy as np
from numpy.typing import NDArray
from scipy.interpolate import CubicSpline
from tqdm import tqdm

from emulator_core.arrays import Floats
from emulator_core.datasets.rows import CORRELATIONS, Row
from emulator_core.lensing.filters import ARCMIN, Filter, aperture_filter, second_order_filters
from emulator_core.lensing.second_order import spectrum_nodes
from emulator_core.lensing.triangle_grid import Resolution, Span, TriangleGrid

#: C_ell between two source bins, counted from 1.
Spectrum = Callable[[Floats, tuple[int, int]], Floats]

_TRIANGLES = Resolution(per_ln_ell=3.0, per_ln_u=2.0, above_corner=4, angles=4)
#: The shear's noise is half in B modes, which add to xi+ and subtract from xi-.
_B_MODES = {"xi_plus": 1, "xi_minus": -1}
#: Neighbouring radii give nearly the same Map3; this keeps the matrix definite in float64.
_JITTER = 1e-10


def signal_spectra(spectrum: Spectrum, n_bins: int, ell: Floats) -> Floats:
    """C_ell as [bin, bin, *ell.shape]."""
    nodes = spectrum_nodes(np.array([ell.min(), ell.max()]), accuracy=2)
    result = np.empty((n_bins, n_bins, *ell.shape))
    for i, j in combinations_with_replacement(range(n_bins), 2):
        scaled = np.exp(nodes) * spectrum(np.exp(nodes) - 0.5, (i + 1, j + 1))
        result[i, j] = result[j, i] = CubicSpline(nodes, scaled)(np.log(ell + 0.5)) / (ell + 0.5)
    return result


def _white_noise_overlap(filters: Sequence[Filter], by_quadrature: Floats) -> Floats:
    """Int dell ell F F' / (2 pi), with B modes. For two rings it is their shared area over both."""
    overlap = by_quadrature.copy()
    for a, (first, edges) in enumerate(filters):
        for b, (second, others) in enumerate(filters):
            rings = first in CORRELATIONS and second in CORRELATIONS
            if rings and (first == "xi_minus") == (second == "xi_minus"):
                shared = max(min(edges[1], others[1]) ** 2 - max(edges[0], others[0]) ** 2, 0)
                areas = (edges[1] ** 2 - edges[0] ** 2) * (others[1] ** 2 - others[0] ** 2)
                overlap[a, b] = shared / areas / (np.pi * ARCMIN**2)
            overlap[a, b] *= 1 + _B_MODES.get(first, 0) * _B_MODES.get(second, 0)
    return overlap


def _second_order(rows: Sequence[Row], spectrum: Spectrum, noise: Floats) -> Floats:
    filters = list(dict.fromkeys((row.statistic, row.scales) for row in rows))
    ell, measure, values = second_order_filters(filters, accuracy=6)
    signal, white = signal_spectra(spectrum, len(noise), ell), np.diag(noise)
    overlap = _white_noise_overlap(filters, (values * measure) @ values.T)
    kinds = np.array([filters.index((row.statistic, row.scales)) for row in rows])
    pairs, pair_of_row = np.unique([row.bins for row in rows], axis=0, return_inverse=True)
    members = [np.flatnonzero(pair_of_row.ravel() == index) for index in range(len(pairs))]

    result = np.empty((len(rows), len(rows)))
    for first, second in combinations_with_replacement(range(len(pairs)), 2):
        (i, j), a, b = pairs[first] - 1, members[first], members[second]
        varying, constant = np.zeros_like(ell), 0.0
        for k, m in permutations(pairs[second] - 1):
            varying += (signal[i, k] + white[i, k]) * signal[j, m] + signal[i, k] * white[j, m]
            constant += white[i, k] * white[j, m]
        block = (values[kinds[a]] * measure * varying) @ values[kinds[b]].T
        block += constant * overlap[np.ix_(kinds[a], kinds[b])]
        result[np.ix_(a, b)], result[np.ix_(b, a)] = block, block.T
    return result


def _pair_numbers(count: int) -> NDArray[np.intp]:
    """The place of each unordered pair in `np.triu_indices`."""
    numbers = np.zeros((count, count), dtype=np.intp)
    numbers[np.triu_indices(count)] = np.arange(count * (count + 1) // 2)
    return np.maximum(numbers, numbers.T)


def _third_order(rows: Sequence[Row], spectrum: Spectrum, noise: Floats) -> Floats:
    triples = [row.scales for row in rows]
    sides, measure = TriangleGrid.spanning(Span.of(triples, 2), _TRIANGLES, accuracy=2).triangles()
    radii, radius = np.unique(triples, return_inverse=True)
    radius, source = radius.reshape(-1, 3), np.array([row.bins for row in rows]) - 1

    # A leg joins two maps. It depends on their pair of bins and their pair of radii.
    total = signal_spectra(spectrum, len(noise), sides) + np.diag(noise)[..., None, None]
    u, (left, right) = aperture_filter(radii, sides), np.triu_indices(len(radii))
    legs = total[np.triu_indices(len(noise))][:, None] * (u[left] * u[right])
    first, second, third = legs.reshape(-1, *sides.shape).transpose(1, 0, 2)
    progress = tqdm(first, desc="Map3 covariance", delay=2)
    ordered = np.array([(leg * measure * second) @ third.T for leg in progress])
    integrals = sum(ordered.transpose(axes) for axes in permutations(range(3)))

    def joining(a: int, b: int) -> NDArray[np.intp]:
        bins = _pair_numbers(len(noise))[np.ix_(source[:, a], source[:, b])]
        return bins * len(left) + _pair_numbers(len(radii))[np.ix_(radius[:, a], radius[:, b])]

    result = np.zeros((len(rows), len(rows)))
    for pairing in permutations(range(3)):
        result += np.asarray(integrals)[tuple(joining(a, b) for a, b in enumerate(pairing))]
    return result


def gaussian_covariance(
    rows: Sequence[Row], spectrum: Spectrum, area: float, noise: Floats
) -> Floats:
    """The covariance of ``rows``, for ``area`` in deg^2 and each bin's ``noise`` in arcmin^2.

    The noise is sigma_e^2 / n, with sigma_e per component.
    """
    result = np.zeros((len(rows), len(rows)))
    for order, block in [(2, _second_order), (3, _third_order)]:
        index = [i for i, row in enumerate(rows) if len(row.bins) == order]
        if index:
            part = [rows[i] for i in index]
            result[np.ix_(index, index)] = block(part, spectrum, noise * ARCMIN**2)
    result[np.diag_indices_from(result)] *= 1 + _JITTER
    return result / (area * (60 * ARCMIN) ** 2)
