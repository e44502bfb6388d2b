"""Data vectors in tables whose other columns say what each value is."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from emulator_core.arrays import Floats
from emulator_core.datasets.rows import CORRELATIONS, STATISTICS, Row
from emulator_core.datasets.survey_files import Measurement
from emulator_core.errors import InputError, refuse_unknown


def labelled_values(
    path: Path, table: Floats, statistic: Any, columns: Sequence[str]
) -> Measurement:
    """The rows and values of one ``statistic``; ``columns`` names each column of ``table``.

    The names are value; bin1, bin2 and bin3, which may be left out for a single source bin;
    theta_min and theta_max for a correlation function; theta, or theta1 to theta3, for the
    aperture radii; and skip.
    """
    refuse_unknown([str(statistic)], STATISTICS, "statistic")
    n_bins, n_scales = STATISTICS[statistic]
    bins = [f"bin{i + 1}" for i in range(n_bins)]
    scales = ["theta_min", "theta_max"] if statistic in CORRELATIONS else ["theta"] * n_scales
    if statistic == "map3" and "theta" not in columns:
        scales = ["theta1", "theta2", "theta3"]
    refuse_unknown(columns, ["value", *bins, *scales, "skip"], f"column for {statistic}")
    needed = ["value", *scales, *(bins if set(bins) & set(columns) else [])]
    if len(columns) != table.shape[1] or any(list(columns).count(name) != 1 for name in needed):
        raise InputError(
            f"columns must name all {table.shape[1]} columns of {path}, with each of "
            f"{', '.join(dict.fromkeys(needed))} once"
        )
    named = dict.fromkeys(bins, np.ones(len(table))) | dict(zip(columns, table.T, strict=True))
    numbers, angles = (np.transpose([named[name] for name in group]) for group in (bins, scales))
    if (numbers != np.round(numbers)).any():
        raise InputError(f"{path}: the source bins must be whole numbers")
    pairs = zip(numbers.astype(int).tolist(), angles.tolist(), strict=True)
    return Measurement(tuple(Row(statistic, tuple(b), tuple(a)) for b, a in pairs), named["value"])
