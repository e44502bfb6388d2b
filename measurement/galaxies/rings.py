"""Angular multipoles of the galaxies in rings around each galaxy (Porth et al. 2024).

    G_m(s) = Sum_j f_j exp(i m phi_j)

runs over the neighbours j in ring s, whose directions are phi_j. Close rings are summed pair by
pair. Wide ones are convolutions, done by FFT on grids that coarsen with the radius.
"""

from collections.abc import Iterator, Sequence
from itertools import groupby, pairwise
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from emulator_core._jax.arrays import Floats, Whole
from measurement.galaxies import loops
from measurement.galaxies.convolution import convolve
from measurement.galaxies.regions import Index, Plate, on_plate, tiles
from measurement.galaxies.terms import COLUMNS, Multipoles, Resolution, Singles, Term, columns

#: The grids of one tile fill up to about this many bytes, and its side up to this many pixels.
_TILE_BYTES, _TILE_PIXELS = 1.2e9, 768
#: The galaxies whose multipoles are handed out together.
_BATCH = 1024
#: Neighbours are looked up in strips, of which this many span the last edge.
_STRIPS = 5
#: A ring that ends this far past the reach of the pairs goes on a grid, even if it is a disc.
_OVERSHOOT = 1.4
#: In pixels, how far past its edge a ring may reach.
_BLUR = 3


class _Gridded(NamedTuple):
    """One ring's G[term, bin, pixel] at the pixels that hold vertices, and each vertex's pixel."""

    table: Multipoles
    places: Index


class _Neighbours:
    """The galaxies within ``reach`` of some ``vertices``, sorted into strips."""

    def __init__(
        self, points: Singles, bins: loops.Bins, values: Singles, vertices: Singles, reach: float
    ) -> None:
        low, high = vertices.min(axis=0) - reach, vertices.max(axis=0) + reach
        x, y = points.T
        near = np.flatnonzero((x >= low[0]) & (x <= high[0]) & (y >= low[1]) & (y <= high[1]))
        self._reach, self._width = reach, reach / _STRIPS
        # One sorted key runs along each strip in turn.
        self._length = float(high[1] - low[1]) + 2
        keys = np.floor(x[near].astype(float) / self._width) * self._length + y[near]
        order = np.argsort(keys)
        self._keys = keys[order]
        self._galaxies = tuple(column[near[order]] for column in (x, y, bins, values))

    def around(self, vertices: Singles) -> tuple[NDArray[np.generic], ...]:
        """The first arguments of `loops.sum_pairs`."""
        across, along = vertices.T.astype(float)
        strips = np.floor(across / self._width) + np.arange(-_STRIPS, _STRIPS + 1)[:, None]
        gaps = np.maximum(np.abs((strips + 0.5) * self._width - across) - self._width / 2, 0)
        chords = np.sqrt(np.maximum(self._reach**2 - gaps**2, 0))
        ends = strips * self._length + along + np.array([-chords, chords])
        return vertices, *self._galaxies, np.ascontiguousarray(np.searchsorted(self._keys, ends).T)


class Rings:
    """The multipoles around a plate's own galaxies. Lengths are in pixels of the first grid.

    Args:
        plate: The galaxies.
        edges: Of the rings, in arcmin.
        terms: The fields and orders.
        resolution: Of the grids.
    """

    def __init__(
        self, plate: Plate, edges: Floats, terms: Sequence[Term], resolution: Resolution
    ) -> None:
        self._plate, self._terms = plate, terms
        self._values = columns(plate.shear, plate.weights)
        edges, density = on_plate(edges), plate.density()
        switch = resolution.reach / np.sqrt(density)
        #: The number of rings, and of those that are summed pair by pair.
        self._count, self._close = len(edges) - 1, int(np.searchsorted(edges[:-1], switch))
        if self._close and edges[self._close] > _OVERSHOOT * switch:
            self._close -= 1
        pixel = (edges[self._close] or edges[1]) / resolution.first_radius
        self._points, self._edges = plate.points / np.float32(pixel), edges / pixel
        # A galaxy is not its own neighbour.
        self._squares = np.maximum(self._edges**2, 1e-12)
        if self._close < self._count:
            # Far from any whole number, the pairs and the grids cannot round differently.
            self._squares[self._close] = max(np.ceil(self._squares[self._close] - 1e-6), 1) - 0.5
        self._pixels = np.ones(self._count)
        for ring in range(self._close + 1, self._count):
            self._pixels[ring] = self._pixels[ring - 1]
            if self._edges[ring + 1] > resolution.largest_radius * self._pixels[ring]:
                self._pixels[ring] *= 2
        per_pixel = density * (pixel * self._pixels[self._close :]) ** 2
        self._pixels_per_galaxy = np.sum(-np.expm1(-per_pixel) / per_pixel)

    def _tiles(self) -> Iterator[Index]:
        own = self._plate.own
        per_galaxy = 8 * len(self._terms) * self._plate.n_bins * self._pixels_per_galaxy
        widest = _TILE_PIXELS if self._close < self._count else np.inf
        for tile in tiles(self._points[own], int(_TILE_BYTES / max(per_galaxy, 1)), widest):
            # In this order, the galaxies of a batch are of one source bin and lie close together.
            x, y = self._points[own[tile]].T
            yield own[tile[np.lexsort((y, x // 16, self._plate.bins[own[tile]]))]]

    def __iter__(self) -> Iterator[tuple[Index, Multipoles]]:
        """Some galaxies of one source bin at a time, with their G[term, ring, bin, galaxy].

        The memory of G is used again for the next.
        """
        # A row's length is no power of two, so that the rows do not compete for the cache.
        shape = len(self._terms), self._count, self._plate.n_bins, _BATCH + 8
        memory = np.empty(shape, np.complex64)
        for own in self._tiles():
            yield from self._batches(own, memory)

    def _batches(self, own: Index, memory: Multipoles) -> Iterator[tuple[Index, Multipoles]]:
        plate, vertices = self._plate, self._points[own]
        reach = self._edges[self._close] + 1.5
        neighbours = _Neighbours(self._points, plate.bins, self._values, vertices, reach)
        squares = self._squares[: self._close + 1].astype(np.float32)
        terms = np.array([(*term.field.value, term.order) for term in self._terms])
        gridded = [
            ring
            for pixel, rings in groupby(range(self._close, self._count), self._pixels.__getitem__)
            for ring in self._on_grid(vertices, pixel, list(rings))
        ]
        ends = np.searchsorted(plate.bins[own], np.arange(plate.n_bins + 1))
        for first, last in pairwise(ends):
            for start in range(first, last, _BATCH):
                batch = slice(start, min(start + _BATCH, last))
                out = memory[..., : batch.stop - start]
                if self._close:
                    pairs = neighbours.around(vertices[batch])
                    loops.sum_pairs(*pairs, squares, bool(gridded), terms, memory)
                for ring, (table, places) in enumerate(gridded, self._close):
                    out[:, ring] = table.take(places[batch], axis=-1)
                yield own[batch], out

    def _on_grid(self, vertices: Singles, pixel: float, rings: list[int]) -> Iterator[_Gridded]:
        cells = np.floor(vertices / pixel).astype(np.int64)
        margin = int(self._edges[rings[-1] + 1] / pixel) + _BLUR + 1
        low = cells.min(axis=0) - margin
        sides = cells.max(axis=0) + margin + 1 - low
        codes = (cells[:, 0] // 16 * sides[1] + cells[:, 1] - low[1]) * 16 + cells[:, 0] % 16
        _, firsts, places = np.unique(codes, return_index=True, return_inverse=True)
        cells = cells[firsts]
        grid = np.zeros((self._plate.n_bins, *sides, COLUMNS + 1), np.float32)
        loops.paint(self._points, self._plate.bins, self._values, pixel, low, grid)
        fields = {
            field: grid.take(field.value, axis=-1).view(np.complex64)[..., 0]
            for field in {term.field for term in self._terms}
        }
        for ring in rings:
            table = np.empty((len(self._terms), self._plate.n_bins, len(cells)), np.complex64)
            for chosen, offsets in self._offsets(ring, cells):
                convolve(fields, cells[chosen] - low, offsets, self._terms, table, chosen)
            yield _Gridded(table, places)

    def _offsets(self, ring: int, cells: Whole) -> Iterator[tuple[Index | slice, Whole]]:
        """Which cells, and the offsets [axis, pixel] from them that are in the ring.

        If the next ring has larger pixels, those draw the edge between the two, so that each pair
        counts once. The edge then depends on where in its larger pixel a vertex lies.
        """
        pixel, outer_pixel = self._pixels[ring], self._pixels[min(ring + 1, self._count - 1)]
        ratio, radius = int(outer_pixel / pixel), int(self._edges[ring + 1] / pixel) + _BLUR
        offsets = np.mgrid[-radius : radius + 1, -radius : radius + 1].reshape(2, -1)
        offsets = offsets[:, (offsets**2).sum(axis=0) >= self._squares[ring] / pixel**2]
        for place in np.ndindex(ratio, ratio):
            steps = (offsets + np.reshape(place, (2, 1))) // ratio
            inside = offsets[:, (steps**2).sum(axis=0) < self._squares[ring + 1] / outer_pixel**2]
            if ratio == 1:
                yield slice(len(cells)), inside
            elif len(chosen := np.flatnonzero((cells % ratio == place).all(axis=1))):
                yield chosen, inside
