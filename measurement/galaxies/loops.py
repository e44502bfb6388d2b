"""The loops over galaxies that NumPy cannot do quickly, compiled by Numba.

Lengths are in pixels of the finest grid. Innermost loops run over plain arrays of single precision,
with unsigned indices, so that they become vector instructions.
"""

import numpy as np
from numpy.typing import NDArray

from emulator_core._io.optional import require
from emulator_core._jax.arrays import Whole
from measurement.galaxies.terms import COLUMNS, Singles

_compiled = require("numba", "measure").njit(cache=True, fastmath=True, error_model="numpy")

#: The highest order of the columns that hold squares.
_SQUARES_ORDER = 6
#: The pairs of one ring that are added together.
_QUEUE = 256

Bins = NDArray[np.int8]


@_compiled
def paint(
    points: Singles, bins: Bins, values: Singles, pixel: float, low: Whole, out: Singles
) -> None:
    """Add ``values`` to out[bin, x, y, column], whose first pixel has the indices ``low``."""
    for j in range(len(points)):
        x = int(np.floor(points[j, 0] / pixel)) - low[0]
        y = int(np.floor(points[j, 1] / pixel)) - low[1]
        if 0 <= x < out.shape[1] and 0 <= y < out.shape[2]:
            for column in range(COLUMNS):
                out[bins[j], x, y, column] += values[j, column]


@_compiled
def _find_rings(
    x: Singles,
    y: Singles,
    vertex: Singles,
    squares: Singles,
    on_grid: bool,
    distances: Singles,
    rings: NDArray[np.int32],
) -> None:
    """Write the ring of each point around ``vertex``, or a negative number, into ``rings``."""
    x0, y0 = vertex[0], vertex[1]
    first, last = squares[0], squares[-1]
    for j in range(len(x)):
        distances[j] = (x[j] - x0) ** 2 + (y[j] - y0) ** 2
        # Where the grids take over, their own test decides, so that each pair counts once.
        steps = (np.floor(x[j]) - np.floor(x0)) ** 2 + (np.floor(y[j]) - np.floor(y0)) ** 2
        inside = (steps if on_grid else distances[j]) < last
        rings[j] = 0 if inside & (distances[j] >= first) else -len(squares)
    for edge in squares[1:-1]:
        for j in range(len(x)):
            rings[j] += np.int32(distances[j] >= edge)


@_compiled
def _add_waves(work: Singles, count: int, first: int, orders: int, sums: Singles) -> None:
    """Add three columns from ``first`` on, times cos and sin of m phi, to sums[m, column, 2].

    The rows of ``work`` are the columns, cos phi, sin phi, and room for cos and sin of m phi.
    """
    a, b, c = work[first], work[first + 1], work[first + 2]
    step_x, step_y = work[COLUMNS], work[COLUMNS + 1]
    cosines, sines = work[COLUMNS + 2], work[COLUMNS + 3]
    for k in range(count):
        cosines[k], sines[k] = 1, 0
    for m in range(orders):
        a_cos = a_sin = b_cos = b_sin = c_cos = c_sin = np.float32(0)
        for k in range(count):
            cosine, sine = cosines[k], sines[k]
            a_cos += a[k] * cosine
            a_sin += a[k] * sine
            b_cos += b[k] * cosine
            b_sin += b[k] * sine
            c_cos += c[k] * cosine
            c_sin += c[k] * sine
            cosines[k] = cosine * step_x[k] - sine * step_y[k]
            sines[k] = cosine * step_y[k] + sine * step_x[k]
        sums[m, first, 0] += a_cos
        sums[m, first, 1] += a_sin
        sums[m, first + 1, 0] += b_cos
        sums[m, first + 1, 1] += b_sin
        sums[m, first + 2, 0] += c_cos
        sums[m, first + 2, 1] += c_sin


@_compiled
def _add_pairs(
    queue: NDArray[np.uint32],
    vertex: Singles,
    x: Singles,
    y: Singles,
    values: Singles,
    with_squares: bool,
    work: Singles,
    sums: Singles,
) -> None:
    """Add the neighbours in ``queue`` to the sums of their ring."""
    dx, dy = work[COLUMNS], work[COLUMNS + 1]
    for k in range(len(queue)):
        other = queue[k]
        dx[k], dy[k] = x[other] - vertex[0], y[other] - vertex[1]
        for column in range(COLUMNS):
            work[column, k] = values[other, column]
    for k in range(len(queue)):
        scale = np.float32(1) / np.sqrt(dx[k] ** 2 + dy[k] ** 2)
        dx[k] *= scale
        dy[k] *= scale
    _add_waves(work, len(queue), 0, len(sums), sums)
    if with_squares:
        _add_waves(work, len(queue), 3, _SQUARES_ORDER + 1, sums)
        squared_weights = np.float32(0)
        for k in range(len(queue)):
            squared_weights += work[COLUMNS - 1, k]
        sums[0, COLUMNS - 1, 0] += squared_weights


@_compiled
def _write_terms(sums: Singles, terms: Whole, out: NDArray[np.complex64]) -> None:
    """From sums[leg, m, column, cos or sin] to out[term, leg]."""
    for term in range(len(terms)):
        real, imaginary, order = terms[term, 0], terms[term, 1], terms[term, 2]
        m, sign = abs(order), np.float32(np.sign(order))
        for leg in range(len(sums)):
            out[term, leg] = complex(
                sums[leg, m, real, 0] - sign * sums[leg, m, imaginary, 1],
                sums[leg, m, imaginary, 0] + sign * sums[leg, m, real, 1],
            )


@_compiled
def sum_pairs(
    vertices: Singles,
    x: Singles,
    y: Singles,
    bins: Bins,
    values: Singles,
    runs: Whole,
    squares: Singles,
    on_grid: bool,
    terms: Whole,
    out: NDArray[np.complex64],
) -> None:
    """Fill out[term, ring, bin, vertex] pair by pair, for the rings between the squared edges.

    Args:
        vertices: [vertex, axis].
        x: Of the neighbours.
        y: Of the neighbours.
        bins: Their source bins.
        values: Their columns.
        runs: [vertex, run, 2]: the starts and stops of the neighbours that may be near enough.
        squares: Of the edges; the first is above 0.
        on_grid: Whether a grid holds the next ring.
        terms: [term, 3]: the columns of the real and imaginary parts, and the order.
        out: The result. A ring and a source bin together are a leg.
    """
    n_bins, with_squares = out.shape[2], terms[:, 0].max() > 2
    legs, orders = (len(squares) - 1) * n_bins, np.abs(terms[:, 2]).max() + 1
    by_leg = out.reshape(len(out), -1, out.shape[3])
    sums = np.empty((legs, orders, COLUMNS + 1, 2), np.float32)
    queues, waiting = np.empty((legs, _QUEUE), np.uint32), np.zeros(legs, np.uint32)
    distances, rings = np.empty(len(x), np.float32), np.empty(len(x), np.int32)
    work = np.empty((COLUMNS + 4, _QUEUE), np.float32)
    for i, vertex in enumerate(vertices):
        sums.reshape(-1)[:] = 0
        for start, stop in runs[i]:
            _find_rings(x[start:stop], y[start:stop], vertex, squares, on_grid, distances, rings)
            for j in range(stop - start):
                if rings[j] >= 0:
                    leg = np.uint64(rings[j] * n_bins + bins[np.uint64(start + j)])
                    queues[leg, waiting[leg]] = start + j
                    waiting[leg] += 1
                    if waiting[leg] == _QUEUE:
                        _add_pairs(queues[leg], vertex, x, y, values, with_squares, work, sums[leg])
                        waiting[leg] = 0
        for rest in np.flatnonzero(waiting):
            queue = queues[rest, : waiting[rest]]
            _add_pairs(queue, vertex, x, y, values, with_squares, work, sums[rest])
            waiting[rest] = 0
        _write_terms(sums, terms, by_leg[:, :, i])
