"""xi+, xi- and Map2, from the pairs in narrow rings.

    xi+ = Sum w w gamma* gamma / Sum w w
    xi- + i xi_x = Sum w w gamma gamma exp(-4i phi) / Sum w w

A bin of xi is the mean of its rings by area, as in the theory, however the mask tilts the counts.
"""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np

from emulator_core._jax.arrays import Floats
from emulator_core.datasets.rows import Row
from emulator_core.errors import InputError
from measurement.galaxies.catalogue import Complexes
from measurement.galaxies.regions import Plate
from measurement.galaxies.rings import Rings
from measurement.galaxies.terms import Field, Resolution, Term

_TERMS = [Term(Field.SHEAR, 0), Term(Field.SHEAR, -4), Term(Field.WEIGHT, 0)]
_RESOLUTION = Resolution(reach=12, first_radius=32, largest_radius=96)
#: In ln theta: the widest ring within the bins of xi, and the widest that only Map2 needs.
_STEP, _MAP2_STEP = 0.1, 0.2
#: Edges that differ by less than this, as those of xi+ and xi- may by rounding, are one.
_SAME = 1e-6
#: In units of Map2's radius: the edge of the central disc, and where the kernels have ended.
_DISC, _REACH = 0.25, 8.0
#: The share of a value's weight that may fall on rings without pairs.
_MOST_MISSING = {"map2": 0.01, "xi_plus": 0.5, "xi_minus": 0.5}


def ring_edges(rows: Sequence[Row]) -> Floats:
    """In arcmin: rings that fill each bin of xi, and that start at 0 if there is any Map2."""
    radii = [row.scales[0] for row in rows if row.statistic == "map2"]
    ends = sorted({edge for row in rows if row.statistic != "map2" for edge in row.scales})
    ends = ends[:1] + [high for low, high in pairwise(ends) if high > low * (1 + _SAME)]
    of_xi = set(ends)
    if radii:
        if not ends or ends[0] > _DISC * min(radii) * np.exp(_STEP):
            ends.insert(0, _DISC * min(radii))
        if ends[-1] < _REACH * max(radii):
            ends.append(max(_REACH * max(radii), ends[-1] * np.exp(_STEP)))
    edges = [0.0, ends[0]] if radii else [ends[0]]
    for low, high in pairwise(ends):
        step = _STEP if {low, high} <= of_xi else _MAP2_STEP
        edges.extend(np.geomspace(low, high, int(np.ceil(np.log(high / low) / step)) + 1)[1:])
    return np.array(edges)


def pair_sums(plate: Plate, edges: Floats, accuracy: float) -> Complexes:
    """[sum, bin 1, bin 2, ring]: the numerators of xi+ and xi-, and their denominator."""
    sums = np.zeros((3, plate.n_bins, plate.n_bins, len(edges) - 1), complex)
    for own, rings in Rings(plate, edges, _TERMS, _RESOLUTION.times(accuracy)):
        for term, values in enumerate(
            [plate.shear[own].conj(), plate.shear[own], plate.weights[own]]
        ):
            sums[term, plate.bins[own[0]]] += (rings[term] @ values).T
    return sums


def map2_weights(radius: float, edges: Floats) -> Floats:
    """[2, ring], such that Map2 and Mx2 are the sum and difference of these times xi+ and xi-.

    They are Int theta dtheta T / 2R^2 over each ring, with u = theta^2 / 4R^2,
    T+ = (u^2 - 4u + 2) exp(-u) / 8 and T- = u^2 exp(-u) / 8 (Crittenden et al. 2002).

    Within a ring, xi is taken to have the slope that its neighbours show. Without that, rings as
    wide as surveys use would give 1 to 2% too little.
    """

    def integral(u: Floats) -> Floats:
        return np.array([2 * u - u**2, -(u**2) - 2 * u - 2]) * np.exp(-u) / 8

    u = (edges / (2 * radius)) ** 2
    ends, middles = integral(u), (u[1:] + u[:-1]) / 2
    # Int T (u - middle) du, by parts and by Simpson's rule.
    tilts = np.diff(u) * (ends[:, 1:] + ends[:, :-1] - 2 * integral(middles)) / 3
    slopes = np.gradient(np.eye(len(middles)), axis=0) / np.gradient(middles)[:, None]
    return np.diff(ends) + tilts @ slopes


def _weights(row: Row, edges: Floats) -> Floats:
    if row.statistic == "map2":
        return map2_weights(row.scales[0], edges)
    weights = np.zeros((2, len(edges) - 1))
    areas = np.diff(edges.clip(row.scales[0], row.scales[1]) ** 2)
    weights[int(row.statistic == "xi_minus")] = areas / areas.sum()
    return weights


def second_moments(rows: Sequence[Row], edges: Floats, patches: Complexes) -> Floats:
    """Each patch's part as [patch, row, mode], from the `pair_sums` of each.

    The modes of Map2 are <Map^2>, <Map Mx> and <Mx^2>. The second mode of xi- is xi_x.
    """
    parts = np.empty((len(patches), len(rows), 3))
    for place, row in enumerate(rows):
        first, second = (number - 1 for number in row.bins)
        sums = patches[:, :, first, second] + patches[:, :, second, first]
        counts, weights = sums[:, 2].real.sum(axis=0), _weights(row, edges)
        is_filled = counts > 0.5
        missing = np.abs(weights[:, ~is_filled]).sum() / np.abs(weights).sum()
        if missing > _MOST_MISSING[row.statistic]:
            raise InputError(
                f"The catalogue has no pairs for {missing:.0%} of the {row.statistic} of bins "
                f"{row.bins} at {row.scales} arcmin. It is too small or too sparse for that scale."
            )
        # The few empty rings take the value of the nearest that is not.
        filled = np.flatnonzero(is_filled)
        nearest = filled[np.abs(np.arange(len(counts))[:, None] - filled).argmin(axis=1)]
        plus, minus = (sums[:, :2, nearest] / counts[nearest] * weights).sum(axis=-1).T
        parts[:, place] = np.transpose([(plus + minus).real, minus.imag, (plus - minus).real])
    return parts
