"""Values from what TreeCorr has measured: correlation functions, or its tables of moments."""

import os
from collections.abc import Sequence
from itertools import permutations
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from emulator_core._io.optional import require
from emulator_core._jax.arrays import Floats
from emulator_core.datasets.rows import Edges, Row, side_edges
from emulator_core.errors import InputError
from measurement.galaxies.catalogue import ARCMIN_PER_RADIAN, Complexes
from measurement.galaxies.second_order import map2_weights
from measurement.galaxies.third_order import (
    Sides,
    binned_kernels,
    modes,
    rearranged,
    require_triangles,
    third_moments,
)

if TYPE_CHECKING:
    import treecorr

#: In radii: where xi must start and end for a Map2 within 1%. It may start later if the
#: disc inside can be filled with the first bin's xi+, which a table of moments has not done.
_START, _START_OF_TABLE, _END = 0.05, 0.03, 7.0
#: In ln theta.
_WIDEST_BIN = 0.35
_FEWEST_ANGLES, _FEWEST_MULTIPOLES = 30, 10
#: TreeCorr's text files have five digits.
_SAME = 2e-4


class Imported(NamedTuple):
    """Values from TreeCorr, and the edges of the sides that their Map3 was summed over."""

    rows: tuple[Row, ...]
    vector: Floats
    map3_range: Edges | None = None


def _rows_of_bins(wanted: Sequence[Row], bins: tuple[int, ...]) -> list[Row]:
    """Those rows that have the source ``bins``, with their apertures in that order."""
    rows = []
    for row in wanted:
        if sorted(row.bins) != sorted(bins):
            continue
        if row.statistic == "map3":
            arranged = (rearranged(row, order) for order in permutations(range(3)))
            row = min(x for x in arranged if x.bins == bins)
        rows.append(row)
    return rows


def _edges(correlation: "treecorr.Corr2 | treecorr.Corr3") -> Floats:
    """In arcmin."""
    if not correlation.sep_units:
        raise InputError("it was measured without sep_units, so its angles are unknown")
    unit = require("coord", "measure").AngleUnit.from_name(correlation.sep_units).value
    ends = np.array([correlation.min_sep, correlation.max_sep]) * unit * ARCMIN_PER_RADIAN
    low, high = ends.round(9)
    return np.geomspace(low, high, correlation.nbins + 1)


def _require_whole_map2(radius: float, ends: Sequence[float] | Floats, start: float) -> None:
    if ends[0] > start * radius * (1 + _SAME) or ends[-1] < _END * radius * (1 - _SAME):
        raise InputError(
            f"Map2 at {radius:g} arcmin needs xi from {start * radius:g} to {_END * radius:g} "
            f"arcmin, and would be biased from {ends[0]:g} to {ends[-1]:g}. Fit xi+- instead."
        )


def _from_pairs(pairs: "treecorr.GGCorrelation", row: Row) -> float:
    if pairs.bin_type != "Log":
        raise InputError(f"its bin_type must be Log, not {pairs.bin_type}")
    edges = _edges(pairs)
    if row.statistic == "map2":
        _require_whole_map2(row.scales[0], edges, _START)
        if pairs.bin_size > _WIDEST_BIN:
            raise InputError(f"Map2 needs a bin_size up to {_WIDEST_BIN}, not {pairs.bin_size:.2f}")
        weights = map2_weights(row.scales[0], np.concatenate([[0], edges[1:]]))
    else:
        places = [int(np.abs(edges / edge - 1).argmin()) for edge in row.scales]
        if not np.allclose(edges[places], row.scales, rtol=_SAME):
            raise InputError(
                f"{row.statistic} from {row.scales[0]:g} to {row.scales[1]:g} arcmin is not made "
                f"of its bins, {{min: {edges[0]:g}, max: {edges[-1]:g}, bins: {pairs.nbins}}}"
            )
        weights, part = np.zeros((2, pairs.nbins)), slice(*places)
        areas = np.diff(edges**2)[part]
        weights[int(row.statistic == "xi_minus"), part] = areas / areas.sum()
    if np.abs(weights[:, pairs.weight == 0]).sum() > 0.01 * np.abs(weights).sum():
        raise InputError(f"it has bins without pairs, which {row.statistic} at {row.scales} needs")
    return float(np.sum(weights * [pairs.xip, pairs.xim]))


def _components(triangles: "treecorr.GGGCorrelation") -> Complexes:
    """[component, angle or order, s, t]. TreeCorr's first side leads to its galaxy 3."""
    listed = triangles.gam0, triangles.gam1, triangles.gam3, triangles.gam2, triangles.weight
    return np.moveaxis(np.array(listed), -1, 1)


def _from_multipoles(
    triangles: "treecorr.GGGCorrelation", rows: list[Row], sides: Sides, kept: slice
) -> Floats:
    highest = triangles.max_n
    if highest < _FEWEST_MULTIPOLES:
        raise InputError(f"Map3 needs a max_n of {_FEWEST_MULTIPOLES} or more, not {highest}")
    given = _components(triangles)[..., kept, kept]
    given = given * triangles.ntri[..., highest].sum() / triangles.weight[..., highest].real.sum()
    # As `triangle_sums` would hold them, if side s led to source bin 1 and side t to bin 2.
    count = len(sides.centres)
    sums = np.zeros((1, 5, highest + 1, count, 2, count, 2), complex)
    sums[0, ..., 0, :, 1] = given[:, highest:]
    sums[0, ..., 1, :, 0] = given[[0, 1, 3, 2, 4], highest::-1].mT
    renamed = [row._replace(bins=(1, 2, 1)) for row in rows]
    return third_moments([rearranged(x, (0, 2, 1)) for x in renamed], sides, lambda: [sums])[
        0, :, 0
    ]


def _from_angles(
    triangles: "treecorr.GGGCorrelation", rows: list[Row], sides: Sides, kept: slice
) -> Floats:
    """From triangles that turn one way. By parity, the others add as much again."""
    phi = triangles.phi1d
    if len(phi) < _FEWEST_ANGLES or not np.isclose(len(phi) * triangles.phi_bin_size, np.pi):
        raise InputError(f"Map3 needs {_FEWEST_ANGLES} or more bins of phi that span 0 to pi")
    # TreeCorr takes each shear along the line to the centroid.
    s, t = (np.moveaxis(x, -1, 0)[:, kept, kept] for x in (triangles.meand2, triangles.meand3))
    turn = np.exp(1j * phi)[:, None, None]
    centroid = (s + t * turn) / 3
    lines = centroid / np.sqrt(turn), centroid - s, centroid / turn - t
    one, two, three = (np.exp(2j * np.angle(line)) for line in lines)
    phases = [one * two * three, two * three / one, one * three / two, one * two / three]
    given = _components(triangles)[..., kept, kept]
    gamma, is_empty = given[:4] * phases, given[4].real <= 0
    gamma[:, is_empty] = 0

    def value(row: Row) -> float:
        kernel = binned_kernels(row.scales, sides, phi)
        require_triangles(row, kernel, is_empty)
        return float(modes((kernel * gamma).sum(axis=(1, 2, 3)))[0])

    values = []
    for row in rows:
        swapped = value(rearranged(row, (0, 2, 1)))
        # With one source bin at both ends, the swap gives the triangles that turn the other way.
        values.append((swapped + value(row)) / 2 if row.bins[1] == row.bins[2] else swapped)
    return np.array(values)


def _from_triangles(
    triangles: "treecorr.GGGCorrelation", rows: list[Row], wanted: Edges | None
) -> Imported:
    if triangles.bin_type not in ("LogMultipole", "LogSAS"):
        raise InputError(
            f"the theory models the bins of LogMultipole and LogSAS, not of {triangles.bin_type}"
        )
    edges, kept = _edges(triangles), slice(None)
    if wanted is not None:
        first = int(np.abs(edges - wanted[0]).argmin())
        kept, own = slice(first, first + len(wanted) - 1), edges[first : first + len(wanted)]
        if len(own) != len(wanted) or not np.allclose(own, wanted, rtol=_SAME):
            raise InputError(
                f"map3_range must be some of its own bins, {{min: {edges[0]:g}, max: "
                f"{edges[-1]:g}, bins: {triangles.nbins}}}, or be left out"
            )
        edges = np.array(wanted)
    convert = _from_multipoles if triangles.bin_type == "LogMultipole" else _from_angles
    values = convert(triangles, rows, Sides.of_range(edges), kept)
    return Imported(tuple(rows), values, side_edges(edges))


def _read(path: Path, order: int) -> "treecorr.Corr2 | treecorr.Corr3":
    treecorr = require("treecorr", "measure")
    kind = treecorr.GGCorrelation if order == 2 else treecorr.GGGCorrelation
    try:
        return kind.from_file(str(path))
    except (OSError, ValueError, KeyError, TypeError, IndexError, StopIteration) as error:
        raise InputError(f"it cannot be read as a {kind.__name__}: {error}") from error


def from_correlation(
    correlation: "treecorr.Corr2 | treecorr.Corr3",
    bins: Sequence[int],
    wanted: Sequence[Row],
    map3_range: Edges | None = None,
) -> Imported:
    """Those of the rows ``wanted`` that one of TreeCorr's shear correlations holds.

    Args:
        correlation: A GGCorrelation or GGGCorrelation, or the file that its ``write`` wrote.
        bins: The source bins of its two or three catalogues, in the order that they were processed
            in. The first is at the vertex.
        wanted: Rows of other source bins are passed over.
        map3_range: Some of its bins of the sides, by their edges in arcmin; all by default.
    """
    rows = _rows_of_bins(wanted, tuple(bins))
    if not rows:
        raise InputError(f"no value of the source bins {list(bins)} is asked for")
    if isinstance(correlation, str | os.PathLike):
        correlation = _read(Path(correlation), len(bins))
    if type(correlation).__name__ != {2: "GGCorrelation", 3: "GGGCorrelation"}[len(bins)]:
        raise InputError(f"a {type(correlation).__name__} is no correlation of {len(bins)} shears")
    if len(bins) == 3:
        return _from_triangles(correlation, rows, map3_range)
    return Imported(tuple(rows), np.array([_from_pairs(correlation, row) for row in rows]))


def from_moments(
    path: Path,
    bins: Sequence[int],
    wanted: Sequence[Row],
    arcmin_per_unit: float,
    separations: Sequence[float] | None,
) -> Imported:
    """Those of the rows ``wanted`` that have one radius, from ``writeMapSq`` or ``writeMap3``.

    Args:
        path: The file, made with the default filter, Crittenden's.
        bins: As for `from_correlation`.
        wanted: Likewise.
        arcmin_per_unit: For its radii.
        separations: For Map2, the ends in arcmin of the xi that it was summed from.
    """
    column = "Mapsq" if len(bins) == 2 else "Map3"
    try:
        with require("treecorr.util", "measure").make_reader(str(path)) as reader:
            reader.read_params()
            table = reader.read_data()
        radii, moments = np.atleast_1d(table["R"] * arcmin_per_unit, table[column])
    except (OSError, ValueError, KeyError, TypeError, IndexError, StopIteration) as error:
        raise InputError(f"it cannot be read as a table of R and {column}: {error}") from error
    rows = _rows_of_bins([x for x in wanted if x.statistic in ("map2", "map3")], tuple(bins))
    rows = [row for row in rows if len(set(row.scales)) == 1]
    if not rows:
        raise InputError(f"no aperture moment of the source bins {list(bins)} is asked for")
    values = []
    for row in rows:
        place = np.abs(radii - row.scales[0]).argmin()
        if not np.isclose(radii[place], row.scales[0], rtol=_SAME):
            raise InputError(f"it lacks the radius {row.scales[0]:g}, and has {radii.round(4)}")
        if row.statistic == "map2":
            if separations is None:
                raise InputError("set separations to the min_sep and max_sep behind it, in arcmin")
            _require_whole_map2(row.scales[0], separations, _START_OF_TABLE)
        values.append(moments[place])
    return Imported(tuple(rows), np.array(values))
