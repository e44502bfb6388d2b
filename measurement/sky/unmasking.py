"""Map2 and Map3 of a masked or weighted map, as they would be without the mask.

The product of aperture masses of the weighted map, integrated over the sphere, has the mean

    Int W T zeta,

over all triangles (or pairs), where zeta is the correlation function, T the kernel of `kernels`,
and W the weights' count of such triangles. The moment itself is Int T zeta. So the unbiased
estimator has the kernel T / W: it is the correlation function, divided by its own counts, and
summed. That kernel is built here from products of aperture masses on a ladder of radii,

    T / W = T / W_0 + Sum_a c_a T_a,

with the c_a that minimise Int W (difference)^2. The estimate is then exact for any spectrum or
bispectrum that is a sum of the ladder's products, and what is left is the product of two small
misfits. No aperture is left out, and nothing is assumed of the cosmology or of the holes' shapes.
"""

from collections.abc import Mapping, Sequence
from functools import lru_cache
from itertools import permutations, product
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.interpolate import CubicSpline

from emulator_core._jax.arrays import Floats, Whole
from emulator_core.errors import InputError
from measurement.sky.kernels import Points, kernels
from measurement.sky.pixels import pixel_size
from measurement.sky.weights import DIRECTIONS, Weights, count_shapes

#: The lowest rung, in pixels. It takes in the finest multipoles that the map has.
_LOWEST_RUNG = 0.75
#: Up to this multipole over nside, there are as many modes as pixels.
BAND_LIMIT = 3.5
#: The pixels are made no finer than this share of the smallest radius.
_FINEST_PIXEL = 0.3
#: In arcmin. This rung takes in the quadrupole.
_HIGHEST_RUNG = 2400.0
#: The step in ln r of the counts and of the integral over triangles.
_STEP = 0.3
#: Some of the ladder's products are nearly alike. This share of each one's norm tells them apart.
_RIDGE = 1e-4
_PRODUCTS_AT_ONCE = 64
#: A shape is scarce with this share of the usual count, and may hold this share of Int |T|.
_SCARCE, _MOST_SCARCE = 0.05, 0.01
#: At a radius of 2 pixels, the variance of the weights from pixel to pixel over their squared mean.
_ROUGHEST = 1.0


class Recipe(NamedTuple):
    """A moment is ``own`` times its own product plus ``ladder`` @ the ladder's products.

    The products are integrals over the sphere in arcmin^2, and the first axis is the moment's.
    """

    own: Floats
    ladder: Floats


class _Shapes(NamedTuple):
    """Nodes of an integral over pairs or triangles. With all orders of the legs, it is whole."""

    points: Points  # [leg, node]
    measure: Floats  # [node]
    counts: Floats  # [the weight map of each leg..., node]


def _pair_shapes(distances: Floats, pairs: Floats) -> _Shapes:
    log_r = np.arange(np.log(distances[0]), np.log(distances[-1]), _STEP / 3)
    r = np.exp(log_r)
    counts = CubicSpline(np.log(distances), pairs, axis=-1)(log_r)
    return _Shapes(np.array([0 * r, r], complex), np.pi * r**2 * _STEP / 3, counts)


def _triangle_shapes(distances: Floats, triplets: Floats) -> _Shapes:
    """Each triangle counts mostly at the vertex across its longest side, where it is resolved."""
    long, short = np.tril_indices(len(distances))
    r, s = distances[long, None], distances[short, None]
    angles = np.linspace(0, np.pi, DIRECTIONS // 2 + 1)
    points = np.array(np.broadcast_arrays(0j, r, s * np.exp(1j * angles)))
    across = np.abs(points[1] - points[2])
    measure = (
        2 * np.pi * (r * s * _STEP) ** 2 * 2 * angles[1] * across**6 / (across**6 + r**6 + s**6)
    )
    measure[:, [0, -1]] /= 2
    measure[long == short] /= 2
    counts = triplets[..., long, short, :]
    return _Shapes(points.reshape(3, -1), measure.ravel(), counts.reshape(*counts.shape[:3], -1))


def _ladder(lowest: float, largest: float, area: float) -> Floats:
    """Radii that double until they pass ``largest``, and then quadruple to the footprint's size."""
    rungs, highest = [lowest], min(60 * np.sqrt(area), _HIGHEST_RUNG)
    while True:
        following = rungs[-1] * (2 if rungs[-1] < 2 * largest else 4)
        if following > highest and rungs[-1] > largest:
            return np.array(rungs)
        rungs.append(following)


def _neighbouring(n_rungs: int, n_legs: int) -> Whole:
    """The products whose two smallest radii are alike, as the longest sides of a triangle are."""
    products = np.array(list(product(range(n_rungs), repeat=n_legs)))
    ordered = np.sort(products)
    return products[ordered[:, 1] - ordered[:, 0] <= 1]


def _require_smooth(pairs: Floats, distances: Floats, pixel: float, radius: float) -> None:
    """Raise if weights that jump from pixel to pixel mix much unresolved power into a radius."""
    own = np.einsum("aar->ar", pairs)
    excess = own[:, 0] - own[:, distances.searchsorted(1.5 * pixel)]
    if (excess > _ROUGHEST * (radius / (2 * pixel)) ** 1.3 * (own[:, 0] - excess)).any():
        raise InputError(
            f"The pixels with data are too scattered for the radius {radius:g} arcmin, as when "
            "most hold no galaxy. Use larger radii, or measure the catalogue itself."
        )


class _Solver:
    """Finds the recipes of one order."""

    def __init__(self, shapes: _Shapes, rungs: Floats, *, is_shear: bool) -> None:
        self._shapes, self._is_shear = shapes, is_shear
        self.products = _neighbouring(len(rungs), len(shapes.points))
        self._table = self._normalised(rungs[self.products])
        place = {tuple(x): i for i, x in enumerate(self.products.tolist())}
        self._orders = {
            order: [place[tuple(x)] for x in self.products[:, order].tolist()]
            for order in permutations(range(len(shapes.points)))
        }
        self._norms = self._sizes(rungs[self.products])
        self._radii = rungs[self.products]

    @staticmethod
    def _sizes(radii: Floats) -> Floats:
        """About the root of Int T^2."""
        p = 1 / radii**2
        return np.sqrt(p.prod(axis=1) / p.sum(axis=1))

    def _normalised(self, radii: Floats) -> NDArray[np.float32]:
        """T over `_sizes`, times the root of the measure, as [product, component, node]."""
        parts = []
        for some in np.array_split(radii, len(radii) // _PRODUCTS_AT_ONCE + 1):
            values = kernels(some, self._shapes.points, is_shear=self._is_shear)
            values *= np.sqrt(self._shapes.measure) / self._sizes(some)[:, None, None]
            values[np.abs(values) < 1e-12] = 0  # Subnormal products are slow.
            parts.append(values.astype(np.float32))
        return np.concatenate(parts)

    def _overlap(self, table: NDArray[np.float32], factor: Floats) -> NDArray[np.float32]:
        weighted = (table * factor.astype(np.float32)).reshape(len(table), -1)
        return weighted @ self._table.reshape(len(self._table), -1).T

    def _counts(self, maps: Sequence[int], order: Sequence[int]) -> Floats:
        return self._shapes.counts[tuple(maps[leg] for leg in order)]

    def _gram(self, maps: Sequence[int]) -> Floats:
        """Int W T_a T_b."""
        total, known = np.zeros((len(self.products),) * 2), {}
        for order, moved in self._orders.items():
            key = tuple(maps[leg] for leg in order)
            if key not in known:
                known[key] = self._overlap(self._table, self._counts(maps, order))
            total += known[key][np.ix_(moved, moved)]
        return total + _RIDGE * np.diag(np.diag(total))

    def _require_enough(
        self,
        radii: Floats,
        maps: Sequence[int],
        squares: Mapping[tuple[int, ...], Floats],
        typical: Floats,
    ) -> None:
        """Raise if the weights hold almost none of the shapes that a moment is made of."""
        whole, scarce = np.zeros((2, len(radii)))
        for order, square in squares.items():
            size = np.sqrt(square * self._shapes.measure)
            whole += size.sum(axis=1)
            scarce += size.sum(axis=1, where=self._counts(maps, order) < _SCARCE * typical[:, None])
        failing = (scarce > _MOST_SCARCE * whole) | (typical <= 0)
        if failing.any():
            radius = radii[failing].max(axis=1).min()
            raise InputError(
                f"The footprint is too small or too broken for the radius {radius:g} arcmin: it "
                f"lacks pixels that are up to {6 * radius:g} arcmin apart. Use smaller radii, or "
                "fewer patches."
            )

    def recipe(self, radii: Floats, maps: Sequence[int]) -> Recipe:
        """For the moments of ``radii`` [moment, leg], whose legs have the weight ``maps``."""
        own, missing = [], []
        for some in np.array_split(radii, len(radii) // _PRODUCTS_AT_ONCE + 1):
            tables = {order: self._normalised(some[:, order]) for order in self._orders}
            squares = {order: (x**2).sum(axis=1) for order, x in tables.items()}
            typical = np.sum(
                [x @ self._counts(maps, order) for order, x in squares.items()], axis=0
            )
            typical /= np.sum(list(squares.values()), axis=(0, 2))
            self._require_enough(some, maps, squares, typical)
            own.append(1 / typical)
            lacking = np.zeros((len(some), len(self.products)))
            for order, moved in self._orders.items():
                factor = 1 - self._counts(maps, order) / typical[:, None, None]
                lacking += self._overlap(tables[order], factor)[:, moved]
            missing.append(lacking)
        ladder = np.linalg.solve(self._gram(maps), np.concatenate(missing).T).T
        return Recipe(np.concatenate(own), ladder * self._sizes(radii)[:, None] / self._norms)

    def pure_b(self, weight_map: int) -> Floats:
        """The products of two B modes without the mask, as [product, E or B, masked product].

        The sum of E and B is made of xi+ alone, and their difference of xi-.
        """
        swapped, counts = np.ix_(*[self._orders[1, 0]] * 2), self._counts([weight_map] * 2, (0, 1))

        def gram(factor: Floats) -> Floats:
            half = self._overlap(self._table, factor).astype(float)
            return half + half[swapped] + 2 * _RIDGE * np.diag(np.diag(half))

        plus, minus = (np.linalg.solve(gram(x * counts), gram(x)).T for x in np.eye(2)[..., None])
        factors = np.stack([plus - minus, plus + minus], axis=1) / 2
        return factors * self._norms[:, None, None] / self._norms


class Unmasking:
    """What one set of weights does to the aperture moments from ``smallest`` to ``largest`` arcmin.

    Attributes:
        nside: Of the pixels on which the aperture masses are to be drawn.
        rungs: The ladder's radii in arcmin.
    """

    def __init__(
        self, weights: Weights, nside: int, smallest: float, largest: float, is_shear: bool
    ) -> None:
        self.nside = working_nside(nside, smallest)
        self.rungs = _ladder(lowest_rung(self.nside), largest, weights.area)
        nearest, farthest = self.rungs[0] / 8, min(8 * self.rungs[-1], 180 * 60)
        distances = np.exp(np.arange(np.log(nearest), np.log(farthest), _STEP))
        pairs, triplets = count_shapes(weights, self.nside, distances)
        _require_smooth(pairs, distances, pixel_size(self.nside), smallest)
        self._shapes = {2: _pair_shapes(distances, pairs), 3: _triangle_shapes(distances, triplets)}
        self._is_shear = is_shear
        self._solvers: dict[int, _Solver] = {}
        self._recipes: dict[tuple[bytes, tuple[int, ...]], Recipe] = {}

    def _solver(self, n_legs: int) -> _Solver:
        if n_legs not in self._solvers:
            shapes = self._shapes[n_legs]
            self._solvers[n_legs] = _Solver(shapes, self.rungs, is_shear=self._is_shear)
        return self._solvers[n_legs]

    def products(self, n_legs: int) -> Whole:
        """The rung of each leg of the ladder's products, as [product, leg]."""
        return self._solver(n_legs).products

    def recipe(self, radii: Floats, maps: tuple[int, ...]) -> Recipe:
        """For the moments of ``radii`` [moment, leg], whose legs have the weight ``maps``."""
        key = radii.tobytes(), maps
        if key not in self._recipes:
            self._recipes[key] = self._solver(len(maps)).recipe(radii, maps)
        return self._recipes[key]

    def pure_b(self, weight_map: int) -> Floats:
        """The `products` of two B modes without the mask, as [product, E or B, masked product]."""
        return self._solver(2).pure_b(weight_map)


def working_nside(nside: int, smallest: float) -> int:
    """The resolution that serves radii from ``smallest`` arcmin, on maps of ``nside``."""
    return min(nside, 16 * int(np.ceil(pixel_size(16) / (_FINEST_PIXEL * smallest))))


def lowest_rung(nside: int) -> float:
    """The ladder's smallest radius in arcmin, at a working resolution."""
    return _LOWEST_RUNG * pixel_size(nside)


#: Mocks share their weights, which are then counted once.
unmasking = lru_cache(maxsize=2)(Unmasking)
