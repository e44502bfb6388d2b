"""The covariance that a Gaussian field with shape noise gives to Map3.

Over the area A, with Map3's filter F for a triangle of multipoles, it is

    Sum_pairings Int d^2 ell1 d^2 ell2 / (2 pi)^4 F F' C(ell1) C(ell2) C(ell3) / A.

Each C is the signal or the noise, and each of those eight terms takes the footprint's factor for
triplets of the size that the multipoles imply. As that factor depends on the triangle and not on
the radii, sums of rows that nearly cancel in the data do so in the covariance too.
"""

from collections.abc import Sequence
from itertools import permutations, product

import numpy as np
from numpy.typing import NDArray
from tqdm import tqdm

from emulator_core._jax.arrays import Floats
from emulator_core.covariance.footprint import MEAN, NOISE, SIGNAL
from emulator_core.covariance.observed import Observed
from emulator_core.datasets.rows import Row
from emulator_core.lensing.triangle_grid import Resolution, Span, TriangleGrid
from emulator_core.statistics.filters import aperture_filter

_TRIANGLES = Resolution(per_ln_ell=3.0, per_ln_u=2.0, above_corner=4, angles=4)
#: The sides of an aperture's triplets are taken to be at most this many of the largest radius.
_REACH = 4.0


def triangle_factors(rows: Sequence[Row], observed: Observed, sides: Floats) -> Floats:
    """The footprint's factor as [kind, kind, kind, triangle], for descending ``sides``."""
    edges = observed.map3_range or (0, np.inf)
    longest = max(min(_REACH * max(max(row.scales) for row in rows), edges[-1]), edges[0])
    near, far = np.clip(observed.separation(sides[[0, 2]]), edges[0], longest)
    return observed.footprint.counts.for_triangles(near, far)


def own_gains(rows: Sequence[Row], observed: Observed) -> Floats:
    """The root of that factor for any bins over the mean maps', as [kind x 3, bin x 3]."""
    counts = observed.footprint.counts
    typical = 2 * np.exp(np.log([row.scales for row in rows]).mean())
    table = counts.at(counts.triplets, min(typical, counts.local))
    return np.sqrt(table / table[..., MEAN:, MEAN:, MEAN:])


def pair_numbers(count: int) -> NDArray[np.intp]:
    """The place of each unordered pair in `np.triu_indices`."""
    numbers = np.zeros((count, count), dtype=np.intp)
    numbers[np.triu_indices(count)] = np.arange(count * (count + 1) // 2)
    return np.maximum(numbers, numbers.T)


def _leg_integrals(rows: Sequence[Row], observed: Observed, radii: Floats) -> Floats:
    """The integral for any three legs. A leg joins two maps, and so has a pair of radii.

    Its spectrum is the signal of a pair of bins or, last, a white one of 1.
    """
    span = Span.of([row.scales for row in rows], 2)
    sides, measure = TriangleGrid.spanning(span, _TRIANGLES, accuracy=2).triangles()
    weights = triangle_factors(rows, observed, sides) * measure
    u = aperture_filter(radii, sides)
    left, right = np.triu_indices(len(radii))
    signal = observed.masked_signal(sides, 3)[0][np.triu_indices(len(observed.noise))]
    white = u[left] * u[right]
    legs = {SIGNAL: (signal[:, None] * white).reshape(-1, *sides.shape), NOISE: white}

    def with_first(kind: int, leg: Floats) -> Floats:
        return np.block(
            [
                [(leg[0] * weights[kind, q, r] * legs[q][:, 1]) @ legs[r][:, 2].T for r in legs]
                for q in legs
            ]
        )

    firsts = [(kind, leg) for kind in legs for leg in legs[kind]]
    ordered = np.array([with_first(*x) for x in tqdm(firsts, "Map3 covariance", delay=2)])
    return np.asarray(sum(ordered.transpose(axes) for axes in permutations(range(3))))


def triplet_covariance(rows: Sequence[Row], observed: Observed) -> Floats:
    """The Gaussian covariance of ``rows``, which are of the complete Map3."""
    radii, radius = np.unique([row.scales for row in rows], return_inverse=True)
    radius = radius.reshape(-1, 3)
    source = np.array([row.bins for row in rows]) - 1
    integrals = _leg_integrals(rows, observed, radii)
    gains = own_gains(rows, observed)
    of_radii, of_bins = pair_numbers(len(radii)), pair_numbers(len(observed.noise))
    spectrum_number = {SIGNAL: of_bins, NOISE: np.full_like(of_bins, of_bins.max() + 1)}
    amplitude = {SIGNAL: np.ones(of_bins.shape), NOISE: np.diag(observed.noise)}

    result = np.zeros((len(rows), len(rows)))
    triples, triple_of_row = np.unique(source, axis=0, return_inverse=True)
    for index, mine in enumerate(triples):
        members = np.flatnonzero(triple_of_row.ravel() == index)
        for pairing, kinds in product(permutations(range(3)), product(amplitude, repeat=3)):
            theirs = source[:, pairing].T
            factor = gains[*kinds, *mine] * gains[*kinds, *theirs]
            for kind, i, j in zip(kinds, mine, theirs, strict=True):
                factor *= amplitude[kind][i, j]
            others = np.flatnonzero(factor)
            legs = tuple(
                spectrum_number[kinds[a]][mine[a], theirs[a, others]] * (of_radii.max() + 1)
                + of_radii[np.ix_(radius[members, a], radius[others, b])]
                for a, b in enumerate(pairing)
            )
            result[np.ix_(members, others)] += integrals[legs] * factor[others]
    return result / observed.footprint.steradians
