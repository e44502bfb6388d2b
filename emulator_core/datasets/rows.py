"""The one definition of a data vector: a row for each value."""

from collections.abc import Iterable, Mapping, Sequence
from itertools import combinations_with_replacement, pairwise
from math import comb
from typing import Any, NamedTuple

import numpy as np

from emulator_core._jax.arrays import ascending, finite_floats
from emulator_core.errors import InputError, refuse_unknown
from emulator_core.statistics import STATISTICS

#: The statistics that are measured by counting pairs.
CORRELATIONS = ("xi_kappa", "xi_plus", "xi_minus")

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

    @property
    def is_binned(self) -> bool:
        """Whether its scales are the edges of an angular bin."""
        return STATISTICS[self.statistic].is_binned

    def key(self, *, has_vertex: bool = False) -> "Row":
        """The same for all rows that stand for the same measurement.

        With ``has_vertex``, Map3 is of limited range, which sets its first bin and radius apart.
        """
        if len(self.bins) == 2:
            return self._replace(bins=tuple(sorted(self.bins)))
        legs = list(zip(self.bins, self.scales, strict=True))
        bins, scales = zip(
            *([legs[0], *sorted(legs[1:])] if has_vertex else sorted(legs)), strict=True
        )
        return Row(self.statistic, bins, scales)


def mean_separation(low: Any, high: Any) -> Any:
    """The mean of theta over the area of an angular bin."""
    return 2 / 3 * (high**3 - low**3) / (high**2 - low**2)


def side_edges(given: object) -> Edges | None:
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


def _radii(name: str, values: object) -> list[float]:
    radii = np.atleast_1d(finite_floats(name, values))
    if radii.ndim != 1 or not 0 < len(set(radii.tolist())) == radii.size <= MAX_RADII:
        raise InputError(f"{name} must be a list of 1 to {MAX_RADII} different radii in arcmin")
    return radii.tolist()


def _rows_of(statistic: str, n_bins: int, values: object) -> Iterable[Row]:
    bins = range(1, n_bins + 1)
    if STATISTICS[statistic].order == 3:
        radii = _radii(statistic, values)
        if (count := comb(n_bins * len(radii) + 2, 3)) > MAX_ROWS:
            raise InputError(f"{statistic} would have {count} values, past the limit of {MAX_ROWS}")
        triples = combinations_with_replacement([(b, r) for b in bins for r in radii], 3)
        rows = (Row(statistic, (a[0], b[0], c[0]), (a[1], b[1], c[1])) for a, b, c in triples)
        return sorted(rows, key=lambda row: row.bins)
    scales: list[tuple[float, ...]]
    if not STATISTICS[statistic].is_binned:
        scales = [(radius,) for radius in _radii(statistic, values)]
    else:
        scales = list(pairwise(ascending(f"The edges of {statistic}", values).tolist()))
        if not 0 < len(scales) <= MAX_ANGULAR_BINS:
            raise InputError(f"{statistic} takes the edges of 1 to {MAX_ANGULAR_BINS} angular bins")
    return (
        Row(statistic, pair, x) for pair in combinations_with_replacement(bins, 2) for x in scales
    )


def all_rows(n_bins: int, scales: Mapping[str, object]) -> tuple[Row, ...]:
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
    kinds = {name: STATISTICS[name] for name in {row.statistic for row in rows}}
    for row in rows:
        kind = kinds[row.statistic]
        if (len(row.bins), len(row.scales)) != (kind.order, len(kind.scale_names)):
            raise InputError(f"{row} needs {kind.order} bins and {len(kind.scale_names)} scales")
        if not all(1 <= number <= n_bins for number in row.bins):
            raise InputError(f"{row}: the source bins are numbered from 1 to {n_bins}")
        if not all(SMALLEST_SCALE <= scale <= LARGEST_SCALE for scale in row.scales):
            raise InputError(
                f"{row}: scales must lie in [{SMALLEST_SCALE}, {LARGEST_SCALE}] arcmin"
            )
        if kind.is_binned and not row.scales[1] > row.scales[0] * (1 + 1e-6):
            raise InputError(f"{row}: the upper edge must be above the lower")


def places(
    wanted: Sequence[Row], among: Sequence[Row], owner: str, *, has_vertex: bool
) -> list[int]:
    """Where each of the rows ``wanted`` is, with scales compared to four digits; see `Row.key`."""

    def rounded(row: Row) -> Row:
        scales = tuple(float(f"{x:.4g}") for x in row.scales)
        return row._replace(scales=scales).key(has_vertex=has_vertex)

    known = {rounded(row): index for index, row in enumerate(among)}
    for row in wanted:
        if rounded(row) not in known:
            raise InputError(f"{owner} lacks {row}")
    return [known[rounded(row)] for row in wanted]
