"""The one definition of a data vector: a row for each value."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from itertools import combinations_with_replacement, pairwise
from math import comb, inf
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from emulator_core.arrays import ascending, finite_floats
from emulator_core.errors import InputError, refuse_unknown

CORRELATIONS = ("xi_kappa", "xi_plus", "xi_minus")
#: The number of bins and of scales in a row of each statistic, in the order of a data vector.
STATISTICS = dict.fromkeys(CORRELATIONS, (2, 2)) | {"map2": (2, 1), "map3": (3, 3)}

#: In arcmin.
SMALLEST_SCALE, LARGEST_SCALE = 0.05, 1200.0
MAX_ROWS, MAX_RADII, MAX_ANGULAR_BINS, MAX_SIDE_BINS = 500_000, 30, 2000, 500

Edges = tuple[float, ...]


class Row(NamedTuple):
    """One value of a data vector.

    Attributes:
        statistic: One of `STATISTICS`.
        bins: The source bins, numbered from 1.
        scales: In arcmin: the two edges of a correlation function's angular bin, the radius of
            Map2, or the three radii of Map3, each belonging to the bin in the same place.
    """

    statistic: str
    bins: tuple[int, ...]
    scales: tuple[float, ...]

    def key(self) -> "Row":
        """The same for all rows that stand for the same measurement."""
        if self.statistic != "map3":
            return self._replace(bins=tuple(sorted(self.bins)))
        bins, scales = zip(*sorted(zip(self.bins, self.scales, strict=True)), strict=True)
        return Row(self.statistic, bins, scales)


def mean_separation(low: Any, high: Any) -> Any:
    """The mean of theta over the area of an angular bin."""
    return 2 / 3 * (high**3 - low**3) / (high**2 - low**2)


def side_edges(given: Any) -> Edges | None:
    """A ``map3_range``, checked."""
    if given is None:
        return None
    edges = ascending("The edges of map3_range", given)
    if not 1 < edges.size <= MAX_SIDE_BINS + 1 or edges[0] <= 0 or max(edges[1:] / edges[:-1]) > 3:
        raise InputError(
            f"map3_range takes the edges, above 0, of 1 to {MAX_SIDE_BINS} bins of the sides, each "
            "at most 3 times the last; it needs the binning, and not only the two ends"
        )
    return tuple(edges.tolist())


def _radii(name: str, values: Any) -> list[float]:
    radii = np.atleast_1d(finite_floats(name, values))
    if radii.ndim != 1 or not 0 < len(set(radii.tolist())) == radii.size <= MAX_RADII:
        raise InputError(f"{name} must be a list of 1 to {MAX_RADII} different radii in arcmin")
    return radii.tolist()


def _rows_of(statistic: str, n_bins: int, values: Any) -> Iterable[Row]:
    bins = range(1, n_bins + 1)
    if statistic == "map3":
        radii = _radii(statistic, values)
        if (count := comb(n_bins * len(radii) + 2, 3)) > MAX_ROWS:
            raise InputError(f"Map3 would have {count} values, past the limit of {MAX_ROWS}")
        triples = combinations_with_replacement([(b, r) for b in bins for r in radii], 3)
        rows = (Row(statistic, (a[0], b[0], c[0]), (a[1], b[1], c[1])) for a, b, c in triples)
        return sorted(rows, key=lambda row: row.bins)
    scales: list[tuple[float, ...]]
    if statistic == "map2":
        scales = [(radius,) for radius in _radii(statistic, values)]
    else:
        scales = list(pairwise(ascending(f"The edges of {statistic}", values).tolist()))
        if not 0 < len(scales) <= MAX_ANGULAR_BINS:
            raise InputError(f"{statistic} takes the edges of 1 to {MAX_ANGULAR_BINS} angular bins")
    return (
        Row(statistic, pair, x) for pair in combinations_with_replacement(bins, 2) for x in scales
    )


def all_rows(n_bins: int, scales: Mapping[str, Any]) -> tuple[Row, ...]:
    """Every distinct value, by statistic, then by bins, then by scales.

    ``scales`` maps statistics to their bin edges or radii, or to None to leave them out.
    """
    refuse_unknown(scales, STATISTICS, "statistic")
    wanted = [name for name in STATISTICS if scales.get(name) is not None]
    return tuple(row for name in wanted for row in _rows_of(name, n_bins, scales[name]))


def check_rows(rows: Sequence[Row], n_bins: int) -> None:
    """Raise unless there are rows, and every one can be computed for ``n_bins`` source bins."""
    if not 0 < len(rows) <= MAX_ROWS:
        raise InputError(
            f"Choose 1 to {MAX_ROWS} values of {', '.join(STATISTICS)}, not {len(rows)}"
        )
    refuse_unknown({row.statistic for row in rows}, STATISTICS, "statistic")
    for row in rows:
        if (len(row.bins), len(row.scales)) != STATISTICS[row.statistic]:
            raise InputError(
                "{} needs {} bins and {} scales".format(row, *STATISTICS[row.statistic])
            )
        if not all(1 <= number <= n_bins for number in row.bins):
            raise InputError(f"{row}: the source bins are numbered from 1 to {n_bins}")
        if not all(SMALLEST_SCALE <= scale <= LARGEST_SCALE for scale in row.scales):
            raise InputError(
                f"{row}: scales must lie in [{SMALLEST_SCALE}, {LARGEST_SCALE}] arcmin"
            )
        if row.statistic in CORRELATIONS and not row.scales[1] > row.scales[0] * (1 + 1e-6):
            raise InputError(f"{row}: the upper edge must be above the lower")


def places(wanted: Sequence[Row], among: Sequence[Row], owner: str) -> list[int]:
    """Where each of the rows ``wanted`` is, with scales compared to four digits."""

    def rounded(row: Row) -> Row:
        return row._replace(scales=tuple(float(f"{x:.4g}") for x in row.scales)).key()

    known = {rounded(row): index for index, row in enumerate(among)}
    for row in wanted:
        if rounded(row) not in known:
            raise InputError(f"{owner} lacks {row}")
    return [known[rounded(row)] for row in wanted]


def _cut(rows: Sequence[Row], target: str, ends: Any) -> NDArray[np.bool_]:
    """Which rows one scale cut removes."""
    statistic, *numbers = str(target).split() or [""]
    refuse_unknown([statistic], STATISTICS, "statistic in a scale cut")
    try:
        bins = sorted(int(number) for number in numbers)
        low, high = (
            float(x if x is not None else end) for x, end in zip(ends, (0, inf), strict=True)
        )
    except (TypeError, ValueError) as error:
        raise InputError(
            f"The scale cut {target!r}: {ends!r} must look like 'map3': [4, null] or "
            "'xi_plus 1 2': [2.5, 250]"
        ) from error
    mine = np.array([r.statistic == statistic and bins in ([], sorted(r.bins)) for r in rows])
    if not mine.any() or not low <= high:
        raise InputError(f"The scale cut {target!r}: {ends!r} matches no row, or is reversed")
    # The margin keeps an edge that differs from the cut only by rounding.
    inside = [low * 0.9999 <= min(r.scales) and max(r.scales) <= high * 1.0001 for r in rows]
    return mine & ~np.array(inside)


def select_rows(
    rows: Sequence[Row],
    statistics: Collection[str] | None = None,
    scale_cuts: Mapping[str, Any] | None = None,
) -> NDArray[np.intp]:
    """The indices of the rows to keep.

    Args:
        rows: All rows.
        statistics: The statistics to keep; None keeps all.
        scale_cuts: Maps a statistic, optionally followed by its bins as in "xi_plus 1 2", to the
            smallest and largest scale in arcmin, or None for no limit. A row stays if all of its
            radii, or both edges of its angular bin, pass every cut that applies to it.
    """
    keep = np.ones(len(rows), dtype=bool)
    if statistics is not None:
        statistics = [statistics] if isinstance(statistics, str) else statistics
        refuse_unknown(
            statistics, sorted({row.statistic for row in rows}), "statistic for this data set"
        )
        keep &= [row.statistic in statistics for row in rows]
    if not isinstance(scale_cuts or {}, Mapping):
        raise InputError("scale_cuts must map statistics to [smallest, largest] in arcmin")
    for target, ends in (scale_cuts or {}).items():
        keep &= ~_cut(rows, target, ends)
    if not keep.any():
        raise InputError("The choice of statistics and scale cuts leaves no data")
    return np.flatnonzero(keep)
