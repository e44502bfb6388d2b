"""The multipoles of the shear three-point function (Porth et al. 2024, arXiv:2309.08601).

A triangle has its vertex at galaxy 1, and sides s and t to galaxies 2 and 3; phi turns from s to t.
Shears 2 and 3 are taken along their sides, and shear 1 along the bisector. With the G_m of
`rings`, which hold w gamma, and W_m, which hold w, the sums of exp(-i n phi) over triangles are

    gamma gamma gamma:   Sum_1 w gamma  G_(n-3)(s)    G_(-n-3)(t)
    gamma* gamma gamma:  Sum_1 w gamma* G_(n-1)(s)    G_(-n-1)(t)
    gamma gamma* gamma:  Sum_1 w gamma  G_(-n-1)(s)*  G_(-n-3)(t)
    gamma gamma gamma*:  Sum_1 w gamma  G_(n-3)(s)    G_(n-1)(t)*
    1:                   Sum_1 w        W_n(s)        W_n(t)*

less the terms in which galaxies 2 and 3 are the same. Those of order -n follow by swapping s and t.
"""

import numpy as np
from scipy import fft

from emulator_core._jax.arrays import Floats
from measurement.galaxies.catalogue import Complexes
from measurement.galaxies.regions import Plate
from measurement.galaxies.rings import Rings
from measurement.galaxies.terms import Field, Multipoles, Resolution, Singles, Term

#: The pairs then cost about as much as the grids.
_RESOLUTION = Resolution(reach=22, first_radius=32, largest_radius=140)
_SQUARES = [
    Term(Field.SHEAR_SQUARED, -6),
    Term(Field.SHEAR_SQUARED, -2),
    Term(Field.MODULUS_SQUARED, -2),
    Term(Field.WEIGHT_SQUARED, 0),
]
#: The components in the order that they take when s and t are swapped.
_SWAPPED = [0, 1, 3, 2, 4]


def _add_triangles(sums: Complexes, rings: Multipoles, shear: Multipoles, weights: Singles) -> None:
    """Add to sums[component, n, s, t] some vertices' triangles, from rings[term, s, vertex]."""
    orders, count = sums.shape[1:3]
    zero = orders + 2  # The place of G_0.
    left, right = np.empty((2, 2 * count, len(shear)), np.complex64)
    for n in range(orders):
        np.multiply(rings[zero + n - 3], shear, out=left[:count])
        np.conjugate(rings[zero - n - 1], out=left[count:])
        left[count:] *= shear
        right[:count] = rings[zero - n - 3]
        np.conjugate(rings[zero + n - 1], out=right[count:])
        products = left @ right.T
        sums[0, n] += products[:count, :count]
        sums[1, n] += products[count:, count:].T.conj()
        sums[2, n] += products[count:, :count]
        sums[3, n] += products[:count, count:]
        counts = rings[2 * orders + 1 + n]
        sums[4, n] += (counts * weights) @ counts.conj().T
    sixth, second, modulus, square = rings[-len(_SQUARES) :]
    twice = sixth @ shear, second @ shear.conj(), modulus @ shear, modulus @ shear, square @ weights
    diagonal = np.arange(count)
    sums[:, :, diagonal, diagonal] -= np.array(twice)[:, None]


def triangle_sums(plate: Plate, edges: Floats, highest: int, accuracy: float) -> Complexes:
    """[bin 1, component, n, s, bin 2, t, bin 3] for n from 0 to ``highest``; edges in arcmin."""
    terms = [Term(Field.SHEAR, m) for m in range(-highest - 3, highest)]
    terms += [Term(Field.WEIGHT, m) for m in range(highest + 1)] + _SQUARES
    legs = len(edges) - 1, plate.n_bins
    count = legs[0] * legs[1]
    sums = np.zeros((plate.n_bins, 5, highest + 1, count, count), complex)
    for own, multipoles in Rings(plate, edges, terms, _RESOLUTION.times(accuracy)):
        rings = multipoles.reshape(len(terms), count, len(own))
        _add_triangles(sums[plate.bins[own[0]]], rings, plate.shear[own], plate.weights[own])
    return sums.reshape(*sums.shape[:3], *legs, *legs)


def at_angles(sums: Complexes | Multipoles, bins: tuple[int, ...], count: int) -> Complexes:
    """[component, phi, s, t] at phi = 2 pi (k + 1/2) / ``count``, for source bins from 1.

    The mean over phi is the sum over all triangles.
    """
    first, second, third = (number - 1 for number in bins)
    positive = sums[first, ..., second, :, third]
    negative = sums[first, ..., third, :, second][_SWAPPED].mT
    orders = np.arange(positive.shape[1])
    shift = np.exp(1j * np.pi * orders / count)[:, None, None]
    series = np.zeros((5, count, *positive.shape[2:]), complex)
    series[:, -orders] = negative * shift.conj()
    series[:, orders] = positive * shift
    return fft.ifft(series, axis=1, norm="forward", overwrite_x=True)
