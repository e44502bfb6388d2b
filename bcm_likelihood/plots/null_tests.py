"""The B modes and parity modes of a catalogue: as a figure, a table and lines to print."""

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from bcm_likelihood.plots.figures import panels
from emulator_core import DataSet
from emulator_core._io.files import replacing
from measurement.galaxies.null_tests import FEWEST, NULL_MODES, NullTest

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_LABELS = {
    "xi_cross": r"$\xi_\times$",
    "map_mx": r"$\langle M_\mathrm{ap} M_\times\rangle$",
    "mx2": r"$\langle M_\times^2\rangle$",
    "map2_mx": r"$\langle M_\mathrm{ap}^2 M_\times\rangle$",
    "map_mx2": r"$\langle M_\mathrm{ap} M_\times^2\rangle$",
    "mx3": r"$\langle M_\times^3\rangle$",
}
_UNLIKELY = 0.005
#: In sigma, how negative the mean Map3 must be to point at the signs.
_NEGATIVE = 2.0


def _kind(name: str) -> str:
    return "parity" if NULL_MODES[name][1] % 2 else "B mode"


def _chance(test: NullTest) -> str:
    if np.isnan(test.p_value):
        return f"no p-value with under {FEWEST} patches or mocks"
    return f"p = {test.p_value:.2g}"


def null_figure(tests: Mapping[str, NullTest]) -> "Figure":
    """Each mode in units of its error."""
    columns = min(len(tests), 3)
    figure, axes = panels(-(-len(tests) // columns), columns)
    for axis in axes.flat[len(tests) :]:
        axis.set_visible(False)
    for axis, (name, test) in zip(axes.flat, tests.items(), strict=False):
        axis.axhspan(-1, 1, color="0.8")
        axis.axhspan(-2, 2, color="0.92", zorder=0)
        sigmas = test.values / test.errors
        axis.plot(sigmas, ".", color="C3" if test.p_value < _UNLIKELY else "C0")
        limit = 1.1 * np.nanmax(np.abs([3, *sigmas]))
        axis.set(ylabel=rf"{_LABELS[name]} / $\sigma$", ylim=(-limit, limit))
        axis.set_title(f"{_kind(name)}: {_chance(test)}", fontsize=10)
        starts: dict[str, int] = {}
        is_tomographic = len({tuple(sorted(row.bins)) for row in test.rows}) > 1
        for place, row in enumerate(test.rows):
            bins, scales = "".join(map(str, sorted(row.bins))), [f"{x:.3g}" for x in row.scales]
            starts.setdefault(bins if is_tomographic else "-".join(scales), place)
        axis.set_xticks(list(starts.values()), list(starts), rotation=90, fontsize=7)
        axis.set_xlabel("source bins, each by scale" if is_tomographic else "scales [arcmin]")
    return figure


def write_null_table(tests: Mapping[str, NullTest], path: Path) -> None:
    """A CSV file with a line for each value of each mode."""
    lines = [
        (name, " ".join(map(str, row.bins)), " ".join(f"{x:g}" for x in row.scales), value, error)
        for name, test in tests.items()
        for row, value, error in zip(test.rows, test.values, test.errors, strict=True)
    ]
    with replacing(path) as file:
        table = pd.DataFrame(lines, columns=["mode", "bins", "arcmin", "value", "error"])
        table.to_csv(file, index=False, float_format="%.6g")


def null_summary(tests: Mapping[str, NullTest], data: DataSet) -> Iterator[str]:
    """The p-values, and what a wrong sign would look like if the data do."""
    for name, test in tests.items():
        leak = "; a limited range lets E modes in" if name == "map_mx2" and data.map3_range else ""
        yield f"{name} ({_kind(name)}): {_chance(test)}{leak}"
    if "mx2" in tests and tests["mx2"].p_value < _UNLIKELY:
        yield "The B modes are not zero. One wrong factor in signs makes them as large as Map2."
    third = [i for i, row in enumerate(data.rows) if row.statistic == "map3"]
    weights = 1 / np.sqrt(np.diag(data.covariance)[third])
    sigma = np.sqrt(weights @ data.covariance[np.ix_(third, third)] @ weights)
    if weights @ data.values[third] < -_NEGATIVE * sigma:
        yield "Map3 is negative. Two wrong factors in signs do that, and leave all else as it is."
