"""Giving rows the edges of their angular bins, where a file has only one angle for each."""

from collections import Counter
from collections.abc import Mapping, Sequence

import numpy as np

from emulator_core._jax.arrays import Floats, ascending
from emulator_core.datasets.rows import Row, mean_separation
from emulator_core.errors import InputError

#: How far, as a share of a bin's width in ln theta, its angle may lie below its geometric centre
#: or above its mean over the area. Means over real pairs of galaxies scatter by less.
_SLACK = 0.08
_ROUNDING = 2e-3


def _bin_of(row: Row, edges: Floats) -> tuple[float, float]:
    """The bin among ``edges`` that the row's angle stands for, or that its own edges equal."""
    middle = float(np.sqrt(abs(row.scales[0] * row.scales[-1])))
    index = int(np.clip(np.searchsorted(edges, middle), 1, len(edges) - 1))
    low, high = edges[index - 1 : index + 1].tolist()
    if len(row.scales) == 2:
        if not np.allclose(row.scales, (low, high), rtol=_ROUNDING):
            raise InputError(
                f"it gives {row.statistic} a bin from {row.scales[0]:g} to {row.scales[1]:g} "
                f"arcmin, and edges says {low:g} to {high:g}"
            )
        return row.scales
    slack = (high / low) ** _SLACK * (1 + _ROUNDING)
    if not np.sqrt(low * high) / slack <= middle <= mean_separation(low, high) * slack:
        raise InputError(
            f"its angle {middle:g} arcmin of {row.statistic} is not the middle of a bin of edges; "
            f"the nearest is from {low:g} to {high:g}"
        )
    return low, high


def with_edges(rows: Sequence[Row], stated: Mapping[str, Floats]) -> tuple[Row, ...]:
    """``rows`` with both edges of every angular bin.

    Args:
        rows: As a file has them, with an angle or two edges in arcmin.
        stated: The edges that the user has stated, by statistic. They are checked against the rows.
    """
    edges = {name: ascending("edges", values) for name, values in stated.items()}
    if any(values.size < 2 or values[0] <= 0 for values in edges.values()):
        raise InputError("edges must be two or more angles above 0")
    for row in rows:
        if row.is_binned and len(row.scales) == 1 and row.statistic not in edges:
            angles = [x.scales[0] for x in rows if x.statistic == row.statistic]
            raise InputError(
                f"it gives {row.statistic} at angles from {min(angles):.4g} to {max(angles):.4g} "
                "arcmin, but not the edges of their bins, over which the theory is averaged. Set "
                "edges to the survey's own: a list, or as for KiDS-1000 {min: 0.5, max: 300, "
                "bins: 9}."
            )
    result = tuple(
        row._replace(scales=_bin_of(row, edges[row.statistic])) if row.statistic in edges else row
        for row in rows
    )
    if len(set(result)) < len(set(rows)):
        crowded = Counter(result).most_common(1)[0][0]
        raise InputError(f"two of its angles lie in one bin of edges: {crowded}")
    return result
