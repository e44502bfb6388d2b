"""The Gaussian term of Map3's covariance that edges and holes add (T_PPP,2 of Linke et al. 2023).

Over a finite area the mean of M_ap is not zero, and Map3 takes it up times Map2 of its other two
legs. If the weight of those pairs varies over the sky with the spectrum P, the means have the
covariance

    Int d^2 q / (2 pi)^2 u u' C(q) P(q) / A.

For an edge of length L around the area A, P = 2 L / (A q^3).
"""

from collections.abc import Sequence

import numpy as np

from emulator_core._jax.arrays import Floats
from emulator_core.covariance.footprint import SIGNAL, Footprint
from emulator_core.covariance.observed import Observed
from emulator_core.covariance.pair_filters import PairFilters
from emulator_core.datasets.rows import Row
from emulator_core.statistics.filters import ARCMIN, aperture_filter, second_order_filters

#: u(x)^2 averages both x^0 and x^-3 to their values at this x.
_PEAK = 1.31


def _weight_spectra(footprint: Footprint, q: Floats) -> Floats:
    """P in sr, as [a pair's kind, another pair's, the leg's kind, q]."""
    if not footprint.is_disc:
        counts = footprint.counts
        return counts.at(counts.uptake, np.minimum(_PEAK / (q * ARCMIN), counts.local))
    area = footprint.steradians
    length = np.sqrt(area * max(4 * np.pi - area, 0))
    return np.broadcast_to(2 * length / (area * q**3), (2, 2, 2, len(q)))


def aperture_edge(rows: Sequence[Row], observed: Observed) -> Floats:
    """For the mean of M_ap^3 over a disc that is cut from a larger map, as Linke et al. have it."""
    legs = sorted({x for row in rows for x in zip(row.bins, row.scales, strict=True)})
    bins = np.array([number for number, _ in legs]) - 1
    radii = np.array([radius for _, radius in legs])
    ell, measure, _ = second_order_filters([("map2", (x,)) for x in set(radii)], accuracy=0.1)
    total = observed.signal(ell, 3) + np.diag(observed.noise)[..., None]
    u = aperture_filter(radii, ell)
    spectra = total[np.ix_(bins, bins)] * u[:, None] * u * measure
    map2 = spectra.sum(axis=-1)
    uptake = np.zeros((len(rows), len(legs)))
    for weights, row in zip(uptake, rows, strict=True):
        mine = [legs.index(x) for x in zip(row.bins, row.scales, strict=True)]
        for place, leg in enumerate(mine):
            weights[leg] += map2[mine[place - 1], mine[place - 2]]
    means = spectra @ _weight_spectra(observed.footprint, ell)[SIGNAL, SIGNAL, SIGNAL]
    return uptake @ means @ uptake.T / observed.footprint.steradians


def triplet_edge(split: PairFilters, observed: Observed) -> Floats:
    """For a sum over the three-point function that is divided by its triplet counts."""
    shorter, longer, q = split.sides
    weights, white = split.weights, np.diag(observed.noise)[..., None]
    if observed.footprint.is_shear:
        # The weight turns one leg's wave into the other's, which keeps this share of an E mode.
        weights = weights * (
            2 * ((shorter**2 + longer**2 - q**2) / (2 * shorter * longer)) ** 2 - 1
        )
    of_signal = np.einsum("kqn,ijqn->kijq", weights, observed.signal(split.sides[:2], 3).mean(2))
    # Only a point that is paired with itself has noise.
    of_noise = weights.sum(axis=2)[:, None, None] * white
    if not observed.footprint.has_self_pairs:
        of_noise[:] = 0
    map2 = np.stack([of_signal, of_noise], axis=3)[*split.pairs.T]  # [pair, kind, q]

    bins, filters = split.legs[split.leg_of].T
    uptake = np.zeros((len(split.leg_of), len(white), *map2.shape[1:]))
    for place, pairs in enumerate(split.pair_of.T):
        legs = split.filters[filters[place], None]
        uptake[range(len(uptake)), bins[place]] += legs * map2[pairs]
    spectra = np.array(np.broadcast_arrays(observed.signal(split.q, 3), white))
    weight = _weight_spectra(observed.footprint, split.q) * split.measure
    means = np.einsum("abkq,kijq->iajbq", weight, spectra)
    weighted = np.einsum("riaq,iajbq->rjbq", uptake, means)
    return np.tensordot(weighted, uptake, ((1, 2, 3), (1, 2, 3))) / observed.footprint.steradians
