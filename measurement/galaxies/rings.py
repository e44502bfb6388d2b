"""Angular multipoles of the galaxies in rings around each galaxy (Porth et al. 2024).

    G_m(s) = Sum_j f_j exp(i m phi_j)

runs over the neighbours j in ring s, whose directions are phi_j. Close rings are summed pair by
pair. Wide ones are convolutions, done by FFT on grids that coarsen with the radius.
"""

from collections.abc import Iterator, Sequence
from enum import Enum
from itertools import groupby
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.fft import next_fast_len

from emulator_core.arrays import Floats, Whole
from emulator_core.optional import require
from measurement.galaxies import loops
from measurement.galaxies.loops import COLUMNS, Singles
from measurement.galaxies.regions import Index, Plate, on_plate, tiles

#: At an accuracy of 1, in pixels: the radius of the first ring on a grid, and the largest radius
#: before the pixels double.
_FIRST_RADIUS, _LARGEST_RADIUS = 32, 160
#: A tile's multipoles fill up to this many bytes, and its side up to this many pixels.
_TILE_BYTES, _TILE_PIXELS = 8e8, 768
#: Neighbours are looked up in strips, of which this many span the last edge.
_STRIPS = 5
#: A ring that ends this far past the reach of the pairs goes on a grid, even if it is a disc.
_OVERSHOOT = 1.4
#: In pixels, how far past its edge a ring may reach.
_BLUR = 3

Multipoles = NDArray[np.complex64]


class Field(Enum):
    """What is summed, as the columns of its real and imaginary parts."""

    SHEAR = (0, 1)
    WEIGHT = (2, COLUMNS)
    SHEAR_SQUARED = (3, 4)
    MODULUS_SQUARED = (5, COLUMNS)
    WEIGHT_SQUARED = (6, COLUMNS)


class Term(NamedTuple):
    """One field f and one order m."""

    field: Field
    order: int


def _columns(plate: Plate) -> Singles:
    shear, square = plate.shear, plate.shear**2
    parts = shear.real, shear.imag, plate.weights, square.real, square.imag
    return np.stack([*parts, np.abs(square), plate.weights**2], axis=1)


def _fft(array: Multipoles, axis: int, *, forward: bool) -> Multipoles:
    """In place, and without any factor."""
    return require("ducc0.fft", "measure").c2c(array, (axis,), forward, out=array)


class Rings:
    """The multipoles around a plate's own galaxies.

    Args:
        plate: The galaxies.
        edges: Of the rings, in arcmin.
        terms: The fields and orders.
        pairs: About how many neighbours of each galaxy to sum pair by pair.
        accuracy: A factor on the number of pixels in a radius, and on the reach of the pairs.
    """

    def __init__(
        self, plate: Plate, edges: Floats, terms: Sequence[Term], pairs: float, accuracy: float
    ) -> None:
        self._plate, self._terms, self._values = plate, terms, _columns(plate)
        edges = on_plate(edges)
        switch = accuracy * np.sqrt(pairs / (np.pi * plate.density()))
        #: The number of rings that are summed pair by pair.
        self._close = int(np.searchsorted(edges[:-1], switch))
        if self._close and edges[self._close] > _OVERSHOOT * switch:
            self._close -= 1
        pixel = (edges[self._close] or edges[1]) / (_FIRST_RADIUS * accuracy)
        self._points, self._edges = plate.points / np.float32(pixel), edges / pixel
        # A galaxy is not its own neighbour.
        self._squares = np.maximum(self._edges**2, 1e-12)
        if self._close < len(edges) - 1:
            # Far from any whole number, the pairs and the grids cannot round differently.
            self._squares[self._close] = max(np.ceil(self._squares[self._close] - 1e-6), 1) - 0.5
        self._pixels = np.ones(len(edges) - 1)
        for ring in range(self._close + 1, len(edges) - 1):
            self._pixels[ring] = self._pixels[ring - 1]
            if self._edges[ring + 1] > _LARGEST_RADIUS * accuracy * self._pixels[ring]:
                self._pixels[ring] *= 2

    def __iter__(self) -> Iterator[tuple[Index, Multipoles]]:
        """Some galaxies at a time, in order of source bin, with G[term, ring, bin, galaxy].

        The memory of G is used again for the next.
        """
        plate, count = self._plate, len(self._edges) - 1
        shape = len(self._terms), count, plate.n_bins
        most = max(int(_TILE_BYTES / (8 * np.prod(shape))), 1)
        widest = _TILE_PIXELS if self._close < count else np.inf
        parts = [plate.own[x] for x in tiles(self._points[plate.own], most, widest)]
        memory = np.empty((*shape, max(map(len, parts))), np.complex64)
        for own in parts:
            x, y = self._points[own].T
            own = own[np.lexsort((y, x // 8, plate.bins[own]))]
            out = memory[..., : len(own)]
            if self._close:
                self._pair_by_pair(self._points[own], memory)
            for pixel, rings in groupby(range(self._close, count), self._pixels.__getitem__):
                self._on_grid(self._points[own], pixel, list(rings), out)
            yield own, out

    def _pair_by_pair(self, vertices: Singles, out: Multipoles) -> None:
        reach = self._edges[self._close] + 1.5
        low, high = vertices.min(axis=0) - reach, vertices.max(axis=0) + reach
        x, y = self._points.T
        near = np.flatnonzero((x >= low[0]) & (x <= high[0]) & (y >= low[1]) & (y <= high[1]))
        # One sorted key runs along each strip in turn.
        width, length = reach / _STRIPS, float(high[1] - low[1]) + 2
        keys = np.floor(x[near].astype(float) / width) * length + y[near]
        order = np.argsort(keys)
        near, keys = near[order], keys[order]
        across, along = vertices.T.astype(float)
        strips = np.floor(across / width) + np.arange(-_STRIPS, _STRIPS + 1)[:, None]
        gaps = np.maximum(np.abs((strips + 0.5) * width - across) - width / 2, 0)
        chords = np.sqrt(np.maximum(reach**2 - gaps**2, 0))
        runs = np.searchsorted(keys, strips * length + along + np.array([-chords, chords]))
        loops.sum_pairs(
            vertices,
            x[near],
            y[near],
            self._plate.bins[near],
            self._values[near],
            np.ascontiguousarray(runs.T),
            self._squares[: self._close + 1].astype(np.float32),
            self._close < len(self._edges) - 1,
            np.array([(*term.field.value, term.order) for term in self._terms]),
            out,
        )

    def _on_grid(self, vertices: Singles, pixel: float, rings: list[int], out: Multipoles) -> None:
        cells = np.floor(vertices / pixel).astype(np.int64)
        margin = int(self._edges[rings[-1] + 1] / pixel) + _BLUR
        low = cells.min(axis=0) - margin
        sides = cells.max(axis=0) + margin + 1 - low
        grid = np.zeros((self._plate.n_bins, *sides, COLUMNS + 1), np.float32)
        loops.paint(self._points, self._plate.bins, self._values, pixel, low, grid)
        fields = {
            field: grid.take(field.value, axis=-1).view(np.complex64)[..., 0]
            for field in {term.field for term in self._terms}
        }
        for ring in rings:
            for chosen, offsets in self._offsets(ring, cells):
                _convolve(fields, cells[chosen] - low, offsets, self._terms, out[:, ring], chosen)

    def _offsets(self, ring: int, cells: Whole) -> Iterator[tuple[Index | slice, Whole]]:
        """Which vertices, and the offsets [axis, pixel] from them that are in the ring.

        If the next ring has larger pixels, those draw the edge between the two, so that each pair
        counts once. The edge then depends on where in its larger pixel a vertex lies.
        """
        pixel, outer_pixel = self._pixels[ring], self._pixels[min(ring + 1, len(self._pixels) - 1)]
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


def _convolve(
    fields: dict[Field, Multipoles],
    cells: Whole,
    offsets: Whole,
    terms: Sequence[Term],
    out: Multipoles,
    chosen: Index | slice,
) -> None:
    """Fill out[term, bin, chosen] with the sums over the pixels at ``offsets`` from ``cells``."""
    radius = int(np.abs(offsets).max(initial=0))
    low, high = cells.min(axis=0) - radius, cells.max(axis=0) + radius + 1
    shape = [next_fast_len(int(side), real=True) for side in high - low]
    spectra = {}
    for field, grid in fields.items():
        window = grid[:, low[0] : high[0], low[1] : high[1]]
        padded = np.zeros((len(grid), *shape), np.complex64)
        padded[:, : window.shape[1], : window.shape[2]] = window
        spectra[field] = _fft(_fft(padded, 2, forward=True), 1, forward=True)

    dx, dy = offsets
    phi = np.arctan2(dy, dx).astype(np.float32)
    # Only the rows that hold vertices are transformed back along their length.
    inner = slice(radius, high[0] - low[0] - radius)
    places = (cells[:, 0] - low[0] - radius) * shape[1] + cells[:, 1] - low[1]
    kernel, mirrored, product = np.empty((3, *shape), np.complex64)
    by_size = sorted(enumerate(terms), key=lambda item: abs(item[1].order))
    for size, same in groupby(by_size, lambda item: abs(item[1].order)):
        kernel[:] = 0
        kernel[-dx, -dy] = (np.cos(size * phi) + 1j * np.sin(size * phi)) / kernel.size
        for rows in (kernel[: radius + 1], kernel[shape[0] - radius :]):
            _fft(rows, 1, forward=True)
        _fft(kernel, 0, forward=True)
        # The transform of order -m is (-1)^m times the conjugate of that of order m.
        np.conjugate(kernel, out=mirrored)
        for index, (field, order) in same:
            for source, spectrum in enumerate(spectra[field]):
                np.multiply(spectrum, mirrored if order < 0 else kernel, out=product)
                rows = _fft(_fft(product, 0, forward=False)[inner], 1, forward=False)
                values = rows.take(places)
                out[index, source, chosen] = -values if order < 0 and order % 2 else values
