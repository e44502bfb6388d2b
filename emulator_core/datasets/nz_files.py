"""Reading n(z) from users' text files, without guessing where a file is ambiguous."""

import re
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from emulator_core.arrays import Floats
from emulator_core.datasets.text import TextTable, read_text_table
from emulator_core.errors import InputError, refuse_unknown

_HALF_STEPS = {"centres": 0, "lower edges": 1, "upper edges": -1}
_Z_NAME = re.compile(r"(z|redshift)[_ -]?(mid|cent(re|er)|mean)?")
_EDGE_NAME = re.compile(r"z[_ -]?(low|lo|min|left|high|hi|max|right|edge|lower|upper)s?")


def _columns(
    path: Path, table: TextTable, z_column: int | None, nz_columns: Sequence[int] | None
) -> tuple[int, list[int]]:
    """The indices of z and of the bins."""
    values, names = table.values, table.names or ("",) * table.values.shape[1]
    width = values.shape[1]
    for column in [z_column or 1, *(nz_columns or [])]:
        if width < 2 or not isinstance(column, int) or not 1 <= column <= width:
            raise InputError(f"{path} has {width} column(s); z and n(z) need two, counted from 1")
    named = [i for i, name in enumerate(names) if _Z_NAME.fullmatch(name)]
    z = z_column - 1 if z_column else named[0] if len(named) == 1 else 0
    if nz_columns is not None:
        return z, [column - 1 for column in nz_columns]
    bins = [i for i, name in enumerate(names) if i != z and not _EDGE_NAME.fullmatch(name)]
    steps = np.diff(values, axis=0)
    steady = [i for i in bins if len(steps) > 1 and (steps[:, i] > 0).all()]
    if steady:
        raise InputError(
            f"{path}: column {steady[0] + 1} only rises, like a redshift, a bin edge or a row "
            "number. Say which columns to use with z_column and nz_columns, counting from 1."
        )
    numbered = [re.fullmatch(r"bin[_ ]?(\d+)", names[i]) for i in bins]
    order = [int(match[1]) for match in numbered if match]
    return z, [i for _, i in sorted(zip(order, bins, strict=True))] if all(numbered) else bins


def _looks_like_edges(z: Floats, nz: Floats) -> bool:
    """Whether a coarse table from z = 0 is a histogram, whose first bin cannot be centred there."""
    if z.size < 2 or z[0] != 0 or z[1] < 0.005 or not np.allclose(np.diff(z), z[1], rtol=1e-3):
        return False
    probabilities = np.allclose(nz.sum(axis=1), 1, atol=1e-3)
    return bool(probabilities or (z[1] >= 0.02 and (nz[:, 0] > 1e-3 * nz.max(axis=1)).any()))


def read_nz(
    path: Path, z_column: int | None, nz_columns: Sequence[int] | None, z_is: str | None
) -> tuple[Floats, Floats]:
    """z and nz[bin, z]; see `Sources.from_file`."""
    table = read_text_table(path)
    z_index, bins = _columns(path, table, z_column, nz_columns)
    rows = table.values[np.argsort(table.values[:, z_index], kind="stable")]
    z, nz = rows[:, z_index], rows[:, bins].T
    if z_is is None:
        if _looks_like_edges(z, nz) or (table.names and _EDGE_NAME.fullmatch(table.names[z_index])):
            raise InputError(
                f"{path} looks like a histogram, so its z may be the edges of its rows. "
                "Set z_is to 'lower edges', 'upper edges' or 'centres'."
            )
        return z, nz
    refuse_unknown([z_is], _HALF_STEPS, "z_is")
    if _HALF_STEPS[z_is] == 0:
        return z, nz
    if z.size < 2 or not np.allclose(np.diff(z), z[1] - z[0], rtol=1e-2):
        raise InputError(f"{path}: edges must be evenly spaced; give n(z) at the centres instead")
    return z + _HALF_STEPS[z_is] * (z[-1] - z[0]) / (z.size - 1) / 2, nz
