"""Galaxies behind three plane waves that close a triangle, whose moments are known exactly."""

from itertools import permutations

import numpy as np
from scipy.special import jv

from emulator_core.lensing.three_point import RangeFilter, multipole_range
from emulator_core.statistics.filters import ARCMIN

#: Per arcmin, as x + iy.
WAVES = np.array([0.30, -0.08 + 0.21j, -0.22 - 0.21j])
AMPLITUDES = np.array(
    [[0.03, 0.02, 0.04], [0.02, 0.05, 0.03], [0.04, 0.03, 0.01]]
)  # [source bin, wave]


def catalogue(count, side, n_bins=1, centre=(0.3, 62.0), turns=(0, 0, 0), noise=0.0, seed=0):
    """The arguments of `Galaxies`. A wave's turn of 1 makes it a B mode.

    The weights fall to zero at the rim, so that the waves do not beat against each other. The plane
    is laid on the sphere by spherical trigonometry, apart from the package's own projection.
    """
    rng = np.random.default_rng(seed)
    place = side / 2 * np.sqrt(rng.random(count)) * np.exp(2j * np.pi * rng.random(count))
    bins = np.arange(count) % n_bins
    spins = np.exp(2j * np.angle(WAVES)) * 1j ** np.array(turns)
    shear = (AMPLITUDES[bins] * np.cos((place[:, None] * WAVES.conj()).real)) @ spins
    shear += noise * (rng.normal(size=count) + 1j * rng.normal(size=count))

    distance, bearing = np.abs(place) * ARCMIN, np.arctan2(-place.real, place.imag)
    sin0, cos0 = np.sin(np.radians(centre[1])), np.cos(np.radians(centre[1]))
    sine = sin0 * np.cos(distance) + cos0 * np.sin(distance) * np.cos(bearing)
    east = np.arctan2(np.sin(bearing) * np.sin(distance) * cos0, np.cos(distance) - sin0 * sine)
    onward = np.cos(distance) * cos0 * np.cos(bearing) - sin0 * np.sin(distance)
    shear *= np.exp(2j * (np.arctan2(np.sin(bearing) * cos0, onward) - bearing))
    return {
        "ra": (centre[0] + np.degrees(east)) % 360,
        "dec": np.degrees(np.arcsin(sine)),
        "e1": shear.real,
        "e2": shear.imag,
        "weights": 1 - np.abs(2 * place / side) ** 4,
        "bins": bins + 1,
    }


def _filter(radius, k):
    return (radius * k) ** 2 / 2 * np.exp(-((radius * k) ** 2) / 2)


def _value(row, edges):
    k, amplitudes = np.abs(WAVES), AMPLITUDES[np.array(row.bins) - 1]
    if row.statistic == "map2":
        return amplitudes.prod(axis=0) @ _filter(row.scales[0], k) ** 2 / 2
    if row.statistic != "map3":
        theta = np.linspace(*row.scales, 200)
        bessel = jv(4 * (row.statistic == "xi_minus"), np.outer(k, theta))
        return amplitudes.prod(axis=0) @ np.average(bessel, 1, theta) / 2
    orders = np.array(list(permutations(range(3)))).T
    if edges is None:
        filters = _filter(np.array(row.scales)[:, None], k[orders]).prod(axis=0)
    else:
        theory = RangeFilter(row.scales, edges, multipole_range(row.scales, edges))
        filters = theory(*k[orders] / ARCMIN)
    return np.take_along_axis(amplitudes, orders, 1).prod(axis=0) @ filters / 4


def expected(rows, map3_range=None):
    """With a range, Map3 has the filter that the likelihood uses."""
    return np.array([_value(row, map3_range) for row in rows])
