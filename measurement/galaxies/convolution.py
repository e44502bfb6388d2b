"""The multipoles of one ring around many pixels, by FFT."""

from collections.abc import Mapping, Sequence
from itertools import groupby

import numpy as np
from scipy.fft import next_fast_len

from emulator_core._io.optional import require
from emulator_core._jax.arrays import Whole
from measurement.galaxies.regions import Index
from measurement.galaxies.terms import Field, Multipoles, Term

#: A count below this share of the whole grid's is the rounding error in an empty ring.
_ROUNDING = 3e-7
_COUNTS = (Field.WEIGHT, Field.WEIGHT_SQUARED)


def _fft(array: Multipoles, axis: int, *, forward: bool) -> Multipoles:
    """In place, and without any factor."""
    return require("ducc0.fft", "measure").c2c(array, (axis,), forward, out=array)


def convolve(
    fields: Mapping[Field, Multipoles],
    cells: Whole,
    offsets: Whole,
    terms: Sequence[Term],
    out: Multipoles,
    chosen: Index | slice,
) -> None:
    """Fill out[term, bin, chosen] with the sums over the pixels at ``offsets`` from ``cells``.

    The fields are [bin, x, y], and hold all those pixels. Cells are [cell, axis], and offsets
    [axis, offset].
    """
    radius = 2 * int(np.ceil(np.abs(offsets).max(initial=1) / 2))
    x, y = cells.T
    low, high = np.array([x.min(), y.min()]) - radius, np.array([x.max(), y.max()]) + radius + 1
    shape = [2 * next_fast_len(int(side + 1) // 2, real=True) for side in high - low]
    spectra = {}
    for field, grid in fields.items():
        window = grid[:, low[0] : high[0], low[1] : high[1]]
        padded = np.zeros((len(grid), *shape), np.complex64)
        padded[:, : window.shape[1], : window.shape[2]] = window
        spectra[field] = _fft(_fft(padded, 2, forward=True), 1, forward=True)

    dx, dy = offsets
    phi = np.arctan2(dy, dx).astype(np.float32)
    # Only the rows that hold vertices are transformed back along their length.
    # If those are even rows, the two halves of the spectrum are added first, which gives no others.
    step = 1 if np.any((x - low[0]) % 2) else 2
    inner = slice(radius // step, (x.max() - low[0]) // step + 1)
    places = (x - x.min()) // step * shape[1] + y - low[1]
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
                folded = product[: shape[0] // step]
                if step == 2:
                    folded += product[shape[0] // 2 :]
                rows = _fft(_fft(folded, 0, forward=False)[inner], 1, forward=False)
                values = rows.take(places)
                if order == 0 and field in _COUNTS:
                    values[values.real < _ROUNDING * spectrum[0, 0].real] = 0
                out[index, source, chosen] = -values if order < 0 and order % 2 else values
