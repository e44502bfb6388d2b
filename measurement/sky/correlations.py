"""Correlation functions of HEALPix maps, with TreeCorr."""

from collections.abc import Sequence
from itertools import groupby
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray
from tqdm import tqdm

from emulator_core._io.optional import require
from emulator_core._jax.arrays import Floats
from emulator_core.datasets.rows import Row, mean_separation
from emulator_core.errors import InputError
from measurement.ranks import cores
from measurement.sky.maps import Sky
from measurement.sky.pixels import pixel_size

if TYPE_CHECKING:
    import treecorr

#: In pixels. Below it, the few separations of the grid do not fill a bin.
_SMALLEST_SEPARATION = 2.0
#: How far TreeCorr may misplace a pair, as a share of its separation.
_SLOP = 0.04
_PARTS = 4
_ATTRIBUTES = {"xi_kappa": "xi", "xi_plus": "xip", "xi_minus": "xim"}


def require_measurable(rows: Sequence[Row], nside: int, *, is_shear: bool) -> None:
    """Raise unless the correlation functions ``rows`` can be had from such maps."""
    for row in rows:
        if (row.statistic == "xi_kappa") == is_shear:
            raise InputError("Convergence maps give xi_kappa, and shear maps xi_plus and xi_minus")
        if row.scales[0] < _SMALLEST_SEPARATION * pixel_size(nside):
            raise InputError(
                f"Pixels of {pixel_size(nside):.3g} arcmin cannot resolve {row.statistic} from "
                f"{row.scales[0]:g} arcmin; start at {_SMALLEST_SEPARATION * pixel_size(nside):.3g}"
            )


def _catalogues(sky: Sky, pixels: NDArray[np.intp]) -> list["treecorr.Catalog"]:
    treecorr = require("treecorr", "measure")
    colatitude, ra = require("healpy", "measure").pix2ang(sky.nside, pixels)
    where = {"ra": ra, "dec": np.pi / 2 - colatitude, "ra_units": "rad", "dec_units": "rad"}
    catalogues = []
    for source, components in enumerate(sky.fields):
        values = components[:, pixels]
        # HEALPix's axes point south and east, and TreeCorr's west and north.
        field = {"g1": -values[0], "g2": values[1]} if sky.is_shear else {"k": values[0]}
        catalogues.append(treecorr.Catalog(w=sky.weights_of(source)[pixels], **field, **where))
    return catalogues


def _logarithmic_runs(rings: list[tuple[float, ...]]) -> list[list[tuple[float, ...]]]:
    """``rings`` in groups that are adjacent and equally wide in ln theta."""
    runs: list[list[tuple[float, ...]]] = []
    for low, high in rings:
        last = runs[-1][-1] if runs else (np.nan, np.nan)
        if np.allclose([low, high / low], [last[1], last[1] / last[0]], rtol=1e-9):
            runs[-1].append((low, high))
        else:
            runs.append([(low, high)])
    return runs


def _over_area(counter: "treecorr.Corr2", name: str, part: slice, ring: tuple[float, ...]) -> float:
    """The mean over a ring's area, from the bins ``part`` that fill it.

    A grid's pairs do not spread evenly over the ring, which would bias their mean by 1%. So that
    is moved to the ring's own mean separation, along the slope that the bins show.
    """
    weights, r, xi = counter.weight[part], counter.meanr[part], getattr(counter, name)[part]
    if not weights.any():
        raise InputError(
            f"The footprint or a patch has no pairs from {ring[0]:g} to {ring[1]:g} arcmin"
        )
    centre, mean = (np.average(x, weights=weights) for x in (r, xi))
    spread = max(np.average((r - centre) ** 2, weights=weights), (ring[1] - ring[0]) ** 2 / 50)
    slope = np.average((r - centre) * (xi - mean), weights=weights) / spread
    return float(mean + slope * (mean_separation(*ring) - centre))


def _of_pixels(sky: Sky, rows: Sequence[Row], pixels: NDArray[np.intp]) -> Floats:
    """Each row's value, and the weight of its pairs."""
    treecorr, catalogues, found = require("treecorr", "measure"), _catalogues(sky, pixels), {}
    kind = treecorr.GGCorrelation if sky.is_shear else treecorr.KKCorrelation
    for bins, same in groupby(sorted(rows, key=lambda row: row.bins), lambda row: row.bins):
        for run in _logarithmic_runs(sorted({row.scales for row in same})):
            counter = kind(
                min_sep=run[0][0],
                max_sep=run[-1][1],
                sep_units="arcmin",
                nbins=_PARTS * len(run),
                bin_slop=min(_SLOP * _PARTS / np.log(run[0][1] / run[0][0]), 1),
                angle_slop=_SLOP,
                verbose=0,
            )
            counter.process(*(catalogues[i - 1] for i in dict.fromkeys(bins)), num_threads=cores())
            for i, ring in enumerate(run):
                found[bins, ring] = counter, slice(_PARTS * i, _PARTS * (i + 1))
    values = np.empty((2, len(rows)))
    for i, row in enumerate(rows):
        counter, part = found[row.bins, row.scales]
        values[0, i] = _over_area(counter, _ATTRIBUTES[row.statistic], part, row.scales)
        values[1, i] = counter.weight[part].sum()
    return values


def correlations(sky: Sky, rows: Sequence[Row], labels: NDArray[np.int16] | None) -> Floats:
    """[patch, row], from the pairs that lie within one patch. Shape noise does not bias them.

    On a weighted sky a patch's value is scaled by its share of the pairs, so that the mean over
    patches weights them as the whole footprint does.
    """
    require_measurable(rows, sky.nside, is_shear=sky.is_shear)
    if labels is None:
        seen = np.arange(sky.fields.shape[-1]) if sky.seen is None else np.flatnonzero(sky.seen)
        return _of_pixels(sky, rows, seen)[:1]
    patches = tqdm(range(labels.max() + 1), "Correlations", unit="patch", delay=3)
    found = [_of_pixels(sky, rows, np.flatnonzero(labels == patch)) for patch in patches]
    values, pairs = np.swapaxes(found, 0, 1)
    return values if sky.weights is None else values * pairs / pairs.mean(axis=0)
