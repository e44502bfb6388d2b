"""n(z) from users' text files. Where a file cannot say what it means, the user is asked."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Literal

import numpy as np
from pydantic import Field
from scipy.interpolate import PchipInterpolator

from emulator_core._io.settings import ANY_CASE, OR_ONE, Count, Settings
from emulator_core._io.text import TextTable, read_text_table
from emulator_core._jax.arrays import Floats
from emulator_core.datasets.formats.content import Table
from emulator_core.errors import InputError

_Z = r"(z|redshift)[_ -]?"
#: What a column's name says of its redshifts; a plain z says nothing.
_MEANINGS = {
    "centres": re.compile(_Z + r"(mid(dle|point)?|cen(ter|tre)?|c|mean|sample)s?"),
    "lower edges": re.compile(_Z + r"(lo(w|wer)?|min|left)([_ -]?edge)?s?"),
    "upper edges": re.compile(_Z + r"(hi(gh)?|up(per)?|max|right)([_ -]?edge)?s?"),
    "": re.compile(_Z + r"((bin)?[_ -]?edges?|bin|true|phot|spec)?"),
}
_HALF_STEPS = {"centres": 0, "lower edges": 1, "upper edges": -1}
#: A smaller shift of z changes the statistics by under 1%.
_HARMLESS_SHIFT = 0.002
_NO_BIN = re.compile(
    r"err|sig|std|unc|(?<![a-z])(var|sd|rms|tot|total|sum|all|cdf|cum\w*|weights?|index|id)(?![a-z])"
)


class NzOptions(Settings):
    """What a file of n(z) may leave open."""

    z_column: Count | None = None
    """Text: the column of z, counting from 1."""
    nz_columns: Annotated[list[Count], Field(min_length=1), OR_ONE] | None = None
    """Text: the columns of the source bins; by default all others."""
    z_is: Annotated[Literal["centres", "lower edges", "upper edges"], ANY_CASE] | None = None
    """Text: whether z is at the centres (or sample points) of the rows, or at their edges."""
    table: str | None = None
    """2pt FITS: the name of the table."""
    tracers: Annotated[list[str], Field(min_length=1), OR_ONE] | None = None
    """SACC: the tracers; by default those of the lensing data."""


def on_common_grid(tables: Sequence[Table]) -> Table:
    """The bins of all ``tables`` at all of their redshifts; each is zero outside its own."""
    if all(np.array_equal(z, tables[0][0]) for z, _ in tables):
        return tables[0][0], np.concatenate([nz for _, nz in tables])
    if any(z.size < 2 or (np.diff(z) <= 0).any() for z, _ in tables):
        raise InputError("Each bin's z must increase, and hold two values or more")
    # Redshifts that differ only by rounding are one.
    common = np.unique(np.round(np.concatenate([z for z, _ in tables]), 10))
    with np.errstate(over="ignore", divide="ignore"):  # Tails that underflow do no harm.
        curves = [PchipInterpolator(np.round(z, 10), nz, axis=1) for z, nz in tables]
    return common, np.nan_to_num(np.concatenate([x(common, extrapolate=False) for x in curves]))


def _meaning(name: str) -> str | None:
    """The key of `_MEANINGS` for a column of redshifts, and None for any other."""
    return next((key for key, pattern in _MEANINGS.items() if pattern.fullmatch(name)), None)


def _z_index(table: TextTable) -> int:
    """The column with the most telling name, or else the first with numbers."""
    meanings = [_meaning(name) for name in table.names]
    for key in ("centres", "lower edges", "upper edges", ""):
        if key in meanings:
            return meanings.index(key)
    return next(filter(table.has_numbers, range(table.width)))


def _ask_for_columns(table: TextTable, doubt: str) -> InputError:
    return InputError(
        f"{table.path}: {doubt}. Say which columns to use with z_column and nz_columns, counting "
        "from 1."
    )


def _bin_indices(table: TextTable, z_index: int) -> list[int]:
    """All other columns of numbers, if there is no doubt that each is a source bin."""
    others = [i for i in range(table.width) if i != z_index and _meaning(table.names[i]) is None]
    numbered = {i: int(x[1]) for i in others if (x := re.search(r"(\d+)$", table.names[i]))}
    # A column of text is passed over, unless its name is that of a bin.
    bins = [i for i in others if table.has_numbers(i) or i in numbered or not any(table.words(i))]
    bins = [i for i in bins if table.names[i] or any(table.words(i))]
    if table.names[z_index] and not table.names[0]:  # The index that pandas writes.
        bins = [i for i in bins if i > 0]
    if not bins:
        raise InputError(f"{table.path} has no column of n(z) beside z")
    values = np.array([table.column(i) for i in bins])
    for index, column in zip(bins, values, strict=True):
        name = table.names[index]
        if len(column) > 2 and (np.diff(column) > 0).all():
            raise _ask_for_columns(
                table, f"column {index + 1} only rises, like a redshift, a bin edge or a row number"
            )
        if len(bins) > 1 and (_NO_BIN.search(name) or (numbered and index not in numbered)):
            raise _ask_for_columns(table, f"the column {name!r} does not look like a source bin")
        if len(bins) > 2 and np.allclose(2 * column, values.sum(0), 0, 1e-3 * column.max()):
            raise _ask_for_columns(table, f"column {index + 1} is the sum of the others")
    unmatched = table.preamble[-1].lower() if table.preamble and not any(table.names) else ""
    if len(bins) > 1 and re.match(_Z, unmatched.lstrip()) and _NO_BIN.search(unmatched):
        raise _ask_for_columns(table, f"by {unmatched!r:.60}, not every column is a source bin")
    return sorted(bins, key=numbered.__getitem__) if len(bins) > 1 and numbered else bins


def _refuse_rows_for_columns(table: TextTable) -> None:
    if table.width > max(len(table), 2) and all(map(table.has_numbers, range(table.width))):
        first = [table.column(index)[0] for index in range(table.width)]
        if (np.diff(first) > 0).all() and not any(map(_meaning, table.names)):
            raise InputError(
                f"{table.path} has {len(table)} rows and {table.width} columns, and its first row "
                "rises like z. Save z and each bin as columns, as np.transpose([z, nz]) gives them."
            )


def _centres(path: Path, z: Floats, from_header: str | None, z_is: str | None) -> Floats:
    """The redshifts at which the rows are samples of dN/dz."""
    if from_header and z_is and from_header != z_is:
        raise InputError(f"{path}: z_is says {z_is}, and the header says {from_header}")
    z_is = z_is or from_header
    if z_is == "centres" or (z.size == 1 and not z_is):
        return z
    step = np.ptp(z) / max(z.size - 1, 1)
    is_even = step > 0 and np.allclose(np.diff(z), step, rtol=0.05)
    if z_is:
        if not is_even:
            raise InputError(f"{path}: edges must be evenly spaced; give dN/dz at the centres")
        return z + _HALF_STEPS[z_is] * step / 2
    on_half_steps = is_even and abs(z[0] / step % 1 - 0.5) < 0.005
    if step / 2 > _HARMLESS_SHIFT * 1.0001 and not on_half_steps:
        raise InputError(
            f"{path} does not say whether z is at the centres or the edges of its rows, which "
            f"moves the sources by {step / 2:.2g}. Set z_is to 'centres' (also for sample points), "
            "'lower edges' or 'upper edges', or name the column z_mid, z_low or z_high."
        )
    return z


def read_nz(path: Path, options: NzOptions) -> Table:
    """z and nz[bin, z] from a text table with a column of z and one for each bin."""
    table = read_text_table(path, lambda name: _meaning(name) is not None, least_columns=2)
    chosen = [column - 1 for column in options.nz_columns or []]
    if table.width < 2 or max([options.z_column or 1, *(options.nz_columns or [])]) > table.width:
        raise InputError(f"{path} has {table.width} column(s); z and n(z) need two, counted from 1")
    if not chosen:
        _refuse_rows_for_columns(table)
    z_index = options.z_column - 1 if options.z_column else _z_index(table)
    if len({z_index, *chosen}) <= len(chosen):
        raise InputError(f"{path}: nz_columns names a column twice, or the column of z")
    z = table.column(z_index)
    nz = np.array([table.column(index) for index in chosen or _bin_indices(table, z_index)])
    order = np.argsort(z, kind="stable")
    if (np.diff(z[order]) == 0).any():
        twice = order[1 + np.diff(z[order]).argmin()]
        raise InputError(f"{path}, line {table.lines[twice]}: z must increase, but is repeated")
    return _centres(path, z[order], _meaning(table.names[z_index]), options.z_is), nz[:, order]
