"""Mock shear catalogues whose statistics are known, on a ragged and holed field of uneven depth."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from scipy import fft
from scipy.spatial import KDTree
from scipy.special import eval_laguerre, roots_laguerre

from emulator_core._io.optional import require
from emulator_core._jax.arrays import Floats, positive_number
from emulator_core.covariance.lenses import Lenses
from emulator_core.covariance.observed import Spectrum, signal_spectra
from emulator_core.datasets.rows import Row
from emulator_core.errors import InputError
from emulator_core.statistics.filters import ARCMIN, aperture_filter, second_order_filters
from measurement.galaxies.catalogue import Complexes, Galaxies

#: In degrees from its centre. The plane of a Gaussian field is stretched by 1% there.
_LARGEST_FIELD = 12.0
#: The harmonics of the outline, and the waves of the depth.
_LOBES, _WAVES = np.arange(2, 25), 30
#: A halo's shear is under 1e-4 of its peak beyond this many widths.
_HALO_REACH = 5.1


def _axes(ra: ArrayLike, dec: ArrayLike) -> Floats:
    """The unit vectors to the west, to the north and up, as [direction, point, component]."""
    ra, dec = np.radians(np.atleast_1d(ra)), np.radians(np.atleast_1d(dec))
    west = [np.sin(ra), -np.cos(ra), np.zeros_like(ra)]
    north = [-np.sin(dec) * np.cos(ra), -np.sin(dec) * np.sin(ra), np.cos(dec)]
    up = [np.cos(dec) * np.cos(ra), np.cos(dec) * np.sin(ra), np.sin(dec)]
    return np.array([west, north, up]).mT


def _angles(up: Floats) -> tuple[Floats, Floats]:
    """ra and dec in degrees."""
    return np.degrees(np.arctan2(up[:, 1], up[:, 0])) % 360, np.degrees(np.arcsin(up[:, 2]))


def _seen_from(axes: Floats, up: Floats) -> Complexes:
    """West + i north of the points ``up``, in the stereographic plane of ``axes``, in radians."""
    west, north, height = (axes * up).sum(axis=-1)
    return 2 * (west + 1j * north) / (1 + height)


def _in_cap(centre: Floats, radius: float, density: float, rng: np.random.Generator) -> Floats:
    """Poisson points within ``radius`` in radians, with ``density`` per arcmin^2."""
    count = rng.poisson(2 * np.pi * (1 - np.cos(radius)) * density / ARCMIN**2)
    height = rng.uniform(np.cos(radius), 1, count)
    place = np.sqrt(1 - height**2) * np.exp(2j * np.pi * rng.random(count))
    return np.column_stack([place.real, place.imag, height]) @ centre[:, 0]


def _cap_around(up: Floats) -> tuple[Floats, float]:
    """The axes at the centre of the points ``up``, and their largest distance from it."""
    mean = up.mean(axis=0, keepdims=True)
    centre = _axes(*_angles(mean / np.linalg.norm(mean)))
    return centre, float(np.arccos(max((up @ centre[2, 0]).min(), -1)))


class RaggedField:
    """A survey's field with a ragged outline, round holes and waves of depth.

    Args:
        area: Within the outline, in deg^2.
        rng: Draws the pattern.
        holes: The share of that area which is masked.
        hole_radii: The smallest and the largest, in arcmin. Each octave covers an equal area.
        scatter: Of the logarithm of the depth, which is the relative density of galaxies.
        centre: ra and dec in degrees.
    """

    def __init__(
        self,
        area: float,
        rng: np.random.Generator,
        holes: float = 0.15,
        hole_radii: tuple[float, float] = (3.0, 20.0),
        scatter: float = 0.3,
        centre: tuple[float, float] = (30.0, -50.0),
    ) -> None:
        if not (0 <= holes < 1 and 0 < hole_radii[0] < hole_radii[1] and scatter >= 0):
            raise InputError(
                "holes must lie in [0, 1), hole_radii ascend, and scatter be 0 or more"
            )
        self._centre, self._scatter = _axes(*centre), scatter
        self._lobes = 0.25 / _LOBES * np.exp(2j * np.pi * rng.random(len(_LOBES)))
        mean_square = 1 + (np.abs(self._lobes) ** 2).sum() / 2
        self._radius = np.radians(np.sqrt(positive_number("area", area) / (np.pi * mean_square)))
        self._reach = self._outline(np.linspace(0, 2 * np.pi, 2000)).max()

        low, high = 1 / np.square(hole_radii[::-1])
        mean_area = np.pi * np.log(high / low) / (high - low)
        reach = self._reach + hole_radii[1] * ARCMIN
        self._holes = _in_cap(self._centre, reach, -np.log1p(-holes) / mean_area, rng)
        self._hole_radii = ARCMIN / np.sqrt(rng.uniform(low, high, len(self._holes)))

        wavenumbers = np.geomspace(3, 30, _WAVES) / self._radius
        self._waves = wavenumbers * np.exp(2j * np.pi * rng.random(_WAVES))
        self._phases = 2 * np.pi * rng.random(_WAVES)

    def _outline(self, angle: Floats) -> Floats:
        return self._radius * (1 + (np.exp(1j * np.outer(angle, _LOBES)) @ self._lobes).real)

    def _depth(self, up: Floats) -> Floats:
        near = np.flatnonzero(up @ self._centre[2, 0] > np.cos(self._reach))
        place = _seen_from(self._centre, up[near])
        inside = np.abs(place) < self._outline(np.angle(place))
        for members in KDTree(up[near]).query_ball_point(self._holes, self._hole_radii):
            inside[members] = False
        waves = np.cos(np.outer(place[inside], self._waves).real + self._phases).sum(axis=1)
        # Its logarithm is cut at three sigma, so that it has a largest value.
        normal = np.clip(waves * np.sqrt(2 / _WAVES), -3, 3)
        depth = np.zeros(len(up))
        depth[near[inside]] = np.exp(self._scatter * normal - self._scatter**2 / 2)
        return depth

    def depth(self, ra: ArrayLike, dec: ArrayLike) -> Floats:
        """At places in degrees: about 1 on average where there are data, and 0 elsewhere."""
        return self._depth(_axes(ra, dec)[2])

    def galaxies(self, density: ArrayLike, rng: np.random.Generator) -> Galaxies:
        """Round galaxies with weights from 0.5 to 1.5, and each bin's ``density`` per arcmin^2."""
        deepest, places = np.exp(3 * self._scatter), []
        for each in np.atleast_1d(density):
            up = _in_cap(self._centre, self._reach, deepest * positive_number("density", each), rng)
            places.append(up[rng.uniform(0, deepest, len(up)) < self._depth(up)])
        bins = np.repeat(np.arange(len(places)) + 1, [len(x) for x in places])
        ra, dec = _angles(np.concatenate(places))
        return Galaxies(ra, dec, 0 * ra, 0 * ra, rng.uniform(0.5, 1.5, len(ra)), bins)


def sheared(
    galaxies: Galaxies, shear: Complexes, sigma_e: ArrayLike, rng: np.random.Generator
) -> Galaxies:
    """``galaxies`` with the ellipticity ``shear`` plus Gaussian noise.

    ``sigma_e`` is per component, for each bin or for all. A galaxy's variance is sigma_e^2 times
    its bin's mean weight over its own, so that n_eff is the number of galaxies.
    """
    index = galaxies.bins - 1
    sigma = np.broadcast_to(sigma_e, galaxies.n_bins)[index] * np.sqrt(galaxies.mean_weights[index])
    root = np.sqrt(galaxies.weights)
    sigma = np.divide(sigma, root, np.zeros(len(root)), where=root > 0)
    e1, e2 = rng.normal([shear.real, shear.imag], sigma)
    return Galaxies(galaxies.ra, galaxies.dec, e1, e2, galaxies.weights, galaxies.bins)


class _Box(NamedTuple):
    """A periodic plane that holds one band of multipoles."""

    size: float  # in radians
    roots: Floats  # of each mode's covariance between the bins, as [bin, bin, ell_x, ell_y]
    phase: Complexes  # exp(2 i beta)


class GaussianShear:
    """Draws a Gaussian shear field at the places of ``galaxies``.

    The field is a sum over three periodic planes, each 8 times larger than the last, so that it has
    the modes that are longer than the survey and does not repeat within it.

    Args:
        galaxies: Within 12 degrees of their centre.
        spectrum: C_ell of the convergence.
        lmax: The spectrum is whole up to half of this multipole, and fades out there.
    """

    def __init__(self, galaxies: Galaxies, spectrum: Spectrum, lmax: float) -> None:
        axes = _axes(galaxies.ra, galaxies.dec)
        centre, radius = _cap_around(axes[2])
        if np.degrees(radius) > _LARGEST_FIELD:
            raise InputError(
                f"Gaussian mocks reach {_LARGEST_FIELD:g} degrees from their centre, and these "
                f"galaxies {np.degrees(radius):.3g}"
            )
        self._bins = galaxies.bins - 1
        self._place = _seen_from(centre, axes[2])
        # The line to the centre has one angle in the plane, and another in a galaxy's own axes.
        self._turn = np.exp(2j * (np.angle(_seen_from(axes, centre[2])) - np.angle(self._place)))

        def below(ell: Floats, end: float) -> Floats:
            return np.cos(np.pi * np.clip(ell / max(end, 1e-9) - 0.5, 0, 0.5)) ** 2

        self._boxes = []
        sizes = 3 * radius * 8.0 ** np.arange(3)
        ends = np.minimum([positive_number("lmax", lmax), *(12 * 2 * np.pi / sizes[:-1]), 0], lmax)
        for size, high, low in zip(sizes, ends[:-1], ends[1:], strict=True):
            count = fft.next_fast_len(int(high * size / np.pi) + 2)
            axis = 2 * np.pi * fft.fftfreq(count, size / count)
            wave = axis[:, None] + 1j * axis
            ell, place = np.unique(np.abs(wave), return_inverse=True)
            band = (below(ell, high) - below(ell, low)) * (ell > 0)
            values, vectors = np.linalg.eigh(
                (signal_spectra(spectrum, galaxies.n_bins, ell) * band).T
            )
            roots = (vectors * np.sqrt(np.maximum(values, 0))[:, None]).transpose(1, 2, 0)
            roots = roots[..., place.reshape(wave.shape)] / size
            self._boxes.append(_Box(size, roots, np.exp(2j * np.angle(wave))))

    def __call__(self, rng: np.random.Generator) -> Complexes:
        """One realisation, with TreeCorr's signs."""
        nufft, shear = require("ducc0", "measure").nufft, np.zeros(len(self._place), complex)
        for size, roots, phase in self._boxes:
            white = fft.fft2(rng.standard_normal(roots.shape[1:]), norm="ortho")
            for number, root in enumerate(roots):
                mine = self._bins == number
                shear[mine] += nufft.u2nu(
                    grid=(root * white).sum(axis=0) * phase,
                    coord=np.column_stack([self._place[mine].real, self._place[mine].imag]),
                    forward=False,
                    epsilon=1e-5,
                    periodicity=size,
                    fft_order=True,
                )
        return shear * self._turn


@dataclass(frozen=True, eq=False)
class RandomHaloes:
    """Haloes of a few kinds at random places, with kappa = a (1 - x) exp(-x) at x = r^2 / (2 s^2).

    They are compensated, so that their shear, a x exp(-x), ends with them.

    Attributes:
        density: Of each kind, per arcmin^2.
        width: s of each kind, in arcmin.
        amplitude: a as [source bin, kind].
    """

    density: Floats
    width: Floats
    amplitude: Floats

    def shear(self, galaxies: Galaxies, rng: np.random.Generator) -> Complexes:
        """One realisation on the curved sky, with TreeCorr's signs."""
        axes = _axes(galaxies.ra, galaxies.dec)
        centre, radius = _cap_around(axes[2])
        tree, shear = KDTree(axes[2]), np.zeros(len(galaxies), complex)
        for density, width, amplitude in zip(
            self.density, self.width * ARCMIN, self.amplitude.T, strict=True
        ):
            reach = _HALO_REACH * width
            haloes = _in_cap(centre, min(radius + reach, np.pi), density, rng)
            pairs = tree.sparse_distance_matrix(KDTree(haloes), reach, output_type="ndarray")
            toward = _seen_from(axes[:, pairs["i"]], haloes[pairs["j"]]) / width
            each = -(toward**2) / 2 * np.exp(-(np.abs(toward) ** 2) / 2)
            np.add.at(shear, pairs["i"], each * amplitude[galaxies.bins[pairs["i"]] - 1])
        return shear

    def lenses(self) -> Lenses:
        """The same haloes for the analytic covariance, with each kind as a slice."""
        number = self.density[:, None] / ARCMIN**2

        def profiles(ell: Floats) -> Floats:
            area = 2 * np.pi * (self.width[:, None] * ARCMIN) ** 2
            return (area * aperture_filter(self.width, ell))[:, None]

        return Lenses(
            weights=self.amplitude,
            number=number,
            profiles=profiles,
            power=lambda ell: number * profiles(ell)[:, 0] ** 2,
            bispectrum=lambda sides: number * np.prod([profiles(x)[:, 0] for x in sides], axis=0),
            bias=np.zeros_like(number),
            background=np.zeros(len(number)),
        )

    def spectrum(self, ell: Floats, bins: tuple[int, int]) -> Floats:
        """C_ell between two source bins, counted from 1."""
        return self.amplitude[np.array(bins) - 1].prod(axis=0) @ self.lenses().power(ell)

    def _moment(self, bins: tuple[int, ...], radii: tuple[float, ...]) -> float:
        """Sum_kinds n Int d^2 r Prod M(r).

        One halo has M = 2 a s^4 R^2 / v^3 L2(x) exp(-x), with v = s^2 + R^2 and x = r^2 / (2 v).
        The product is a polynomial times an exponential, for which Laguerre's rule is exact.
        """
        squares = np.square(radii)[:, None]
        v = self.width**2 + squares
        peaks = 2 * self.amplitude[np.array(bins) - 1] * self.width**4 * squares / v**3
        joint = 1 / (1 / v).sum(axis=0)
        nodes, weights = roots_laguerre(4)
        shapes = eval_laguerre(2, (joint / v)[..., None] * nodes).prod(axis=0) @ weights
        return float(self.density * peaks.prod(axis=0) * 2 * np.pi * joint @ shapes)

    def expected(self, rows: Sequence[Row]) -> Floats:
        """The mean of ``rows``: Map2 and the complete Map3 in closed form, and xi by quadrature."""
        values = []
        for statistic, bins, scales in rows:
            if statistic == "map2":
                values.append(self._moment(bins, scales * 2))
            elif statistic == "map3":
                values.append(self._moment(bins, scales))
            else:
                ell, measure, (weights,) = second_order_filters([(statistic, scales)], accuracy=2)
                values.append(float(weights * measure @ self.spectrum(ell, (bins[0], bins[1]))))
        return np.array(values)
