"""Cutting a catalogue into patches, and projecting parts of it onto planes."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from emulator_core._jax.arrays import Floats
from measurement.galaxies.catalogue import ARCMIN_PER_RADIAN, Complexes, Galaxies, unit_vectors

#: In degrees. At that distance from its centre, a plate's scale is 0.05% too large.
_PLATE_RADIUS = 2.5
_PLATE_GALAXIES = 500_000
_SAMPLE = 2000

Index = NDArray[np.intp]
Points = NDArray[np.float32]


def _cut(along: Points, count: int) -> tuple[Index, Index]:
    """The ``count`` lowest, and the rest."""
    order = np.argpartition(along, count)
    return np.sort(order[:count]), np.sort(order[count:])


def _longest_axis(points: Points) -> Points:
    sample = points[:: max(len(points) // _SAMPLE, 1)]
    return np.linalg.eigh(np.cov(sample.T, ddof=0))[1][:, -1].astype(np.float32)


def _equal_parts(points: Points, index: Index, count: int) -> Iterator[Index]:
    if count == 1:
        yield index
        return
    halves = _cut(points @ _longest_axis(points), len(index) * (count // 2) // count)
    for half, share in zip(halves, (count // 2, count - count // 2), strict=True):
        yield from _equal_parts(points[half], index[half], share)


def split_into_patches(galaxies: Galaxies, count: int) -> list[Index]:
    """Compact groups with equal numbers of galaxies, without those of no weight."""
    index = np.flatnonzero(galaxies.weights)
    return list(_equal_parts(unit_vectors(galaxies.ra, galaxies.dec)[index], index, count))


def tiles(points: Points, most: int, widest: float) -> Iterator[Index]:
    """Boxes that hold up to ``most`` of points[point, axis], with sides up to ``widest``."""
    sides = np.ptp(points, axis=0)
    if len(points) <= most and sides.max() <= widest:
        yield np.arange(len(points))
        return
    for half in _cut(points[:, np.argmax(sides)], len(points) // 2):
        for tile in tiles(points[half], most, widest):
            yield half[tile]


def stereographic(
    ra: Floats, dec: Floats, centre: tuple[float, float]
) -> tuple[Complexes, Complexes]:
    """Positions x + iy in arcmin, x to the west, and the factor that turns shears to those axes.

    With colatitude t and longitude p from the centre's meridian, the projection is the Moebius map
    (z - z0) / (1 + z z0) of z = tan(t / 2) exp(ip). It keeps angles, and its derivative gives the
    turn. All angles are given in degrees.
    """
    half, half_centre = np.radians(90 - dec) / 2, np.radians(90 - centre[1]) / 2
    meridian = np.exp(1j * np.radians(ra - centre[0]))
    cosine, sine = np.cos(half), np.sin(half) * meridian
    denominator = cosine * np.cos(half_centre) + sine * np.sin(half_centre)
    south_east = (sine * np.cos(half_centre) - cosine * np.sin(half_centre)) / denominator
    turn = (denominator / (meridian * denominator.conj())) ** 2
    return -2j * ARCMIN_PER_RADIAN * south_east.conj(), turn


def on_plate(separation: Floats) -> Floats:
    """The distance from a plate's centre at which a separation in arcmin appears."""
    return 2 * ARCMIN_PER_RADIAN * np.tan(separation / ARCMIN_PER_RADIAN / 2)


@dataclass(frozen=True)
class Plate:
    """Some galaxies and all their neighbours, on a plane.

    Attributes:
        points: [galaxy, axis] in arcmin.
        bins: Source bins, from 0.
        weights: Over their mean in the bin, so that sums of them count pairs and triplets.
        shear: Times those weights, along the plane's axes.
        own: Which of them the plate is for.
        n_bins: The number of source bins.
    """

    points: Points
    bins: NDArray[np.int8]
    weights: NDArray[np.float32]
    shear: NDArray[np.complex64]
    own: Index
    n_bins: int

    def density(self) -> float:
        """The galaxies per arcmin^2 around a typical one of its own."""
        points = self.points[self.own]
        side = max(np.ptp(points, axis=0).max() * 10 / np.sqrt(len(points)), 1.0)
        cells = np.floor((points - points.min(axis=0)) / side).astype(np.intp)
        counts = np.bincount(np.ravel_multi_index(tuple(cells.T), cells.max(axis=0) + 1))
        return float(counts @ counts / len(points) / side**2)


def plates(galaxies: Galaxies, patch: Index, reach: float) -> Iterator[Plate]:
    """The plates that cover ``patch``, with neighbours out to ``reach`` in arcmin."""
    vectors = unit_vectors(galaxies.ra[patch], galaxies.dec[patch])
    for part in tiles(vectors, _PLATE_GALAXIES, np.sqrt(2) * np.radians(_PLATE_RADIUS)):
        middle = vectors[part].mean(axis=0, dtype=float)
        middle /= np.linalg.norm(middle)
        centre = np.degrees(np.arctan2(middle[1], middle[0])), np.degrees(np.arcsin(middle[2]))
        # The 5% are for the pixels of the grids, which blur the last edge.
        radius = np.linalg.norm(vectors[part] - middle, axis=1).max() + reach / ARCMIN_PER_RADIAN
        radius = 1.05 * radius + 1e-5
        south, north = centre[1] - np.degrees(radius), centre[1] + np.degrees(radius)
        band = np.flatnonzero((galaxies.dec >= south) & (galaxies.dec <= north))
        offsets = unit_vectors(galaxies.ra[band], galaxies.dec[band]) - middle.astype(np.float32)
        is_near = np.einsum("ij,ij->i", offsets, offsets) <= radius**2
        near = band[is_near & (galaxies.weights[band] > 0)]
        places, turn = stereographic(galaxies.ra[near], galaxies.dec[near], centre)
        bins = galaxies.bins[near] - 1
        weights = galaxies.weights[near] / galaxies.mean_weights[bins]
        yield Plate(
            points=places.astype(np.complex64).view(np.float32).reshape(-1, 2),
            bins=bins,
            weights=weights.astype(np.float32),
            shear=(weights * galaxies.shear_of(near) * turn).astype(np.complex64),
            own=np.searchsorted(near, patch[part]),
            n_bins=galaxies.n_bins,
        )
