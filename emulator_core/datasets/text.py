"""Tables of numbers in text files, as people save and type them."""

import re
import unicodedata
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np

from emulator_core.arrays import Floats
from emulator_core.errors import InputError

MAX_BYTES = 2**29
#: A spreadsheet's error values start with # too.
_COMMENT = re.compile(r"#(?!N/A|DIV/0!|VALUE!|REF!|NUM!|NULL!|NAME\?)")


class TextTable(NamedTuple):
    """The numbers as [row, column], and the header's names if it has one for each column."""

    values: Floats
    names: tuple[str, ...] | None


def _cells(line: str) -> list[str]:
    """Split at semicolons, tabs, commas or spaces; beside another separator, commas are decimal."""
    line = unicodedata.normalize("NFKC", line).replace('"', "").replace("\N{MINUS SIGN}", "-")
    if ";" in line or ("\t" in line and not re.search(r",\s", line)):
        cells = re.split(r";" if ";" in line else r"\s+", line.strip().replace(",", "."))
    elif "," in line and re.search(r"[^,\s]\s+[^,\s]", line) and not re.search(r",\s|\s,|\.", line):
        cells = line.replace(",", ".").split()
    else:
        cells = re.split(r"\s*,\s*|\s+", line.strip())
    cells = [cell.strip() for cell in cells]
    while cells and not cells[-1]:
        cells.pop()
    return cells


def number(cell: str) -> float | None:
    """The number in ``cell``, or None if it is text."""
    try:
        return float(cell)
    except ValueError:
        fortran = re.fullmatch(r"([-+]?[\d.]+)[dD]([-+]?\d+)", cell)
        return float(f"{fortran[1]}e{fortran[2]}") if fortran else None


def read_cells(path: Path) -> Iterator[tuple[int, str, list[str]]]:
    """The number, the text and the cells before any comment of each line."""
    try:
        if path.stat().st_size > MAX_BYTES:
            raise InputError(f"{path} is larger than the limit of {MAX_BYTES} bytes")
        lines = path.read_text(encoding="utf-8-sig", errors="replace").splitlines()
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}") from error
    return ((i, line, _cells(_COMMENT.split(line)[0])) for i, line in enumerate(lines, start=1))


def _is_text(cells: list[str]) -> bool:
    """Whether a line above the numbers is a title or a header, and not a damaged row."""
    values = [x for x in map(number, cells) if x is not None]
    one_bad_cell = len(values) == len(cells) - 1 and any(x % 1 for x in values)
    if one_bad_cell or (values and not cells[0]):
        return False
    return not cells or number(cells[0]) is None or len(values) < len(cells) / 2


def read_text_table(path: Path) -> TextTable:
    """Read a table, passing over comments, empty rows, and text above the first row of numbers."""
    rows: list[list[float | None]] = []
    header = ""
    for place, line, cells in read_cells(path):
        row = [number(cell) for cell in cells]
        if not rows and _is_text(cells):
            header = line.lstrip("# ") if line.strip("#,; \t") else header
        elif None in row:
            raise InputError(
                f"{path}, line {place}: {cells[row.index(None)]!r:.40} is not a number"
            )
        elif row:
            # Where separators mark every cell, the header says how many there must be.
            marked = any(x in header and header.count(x) == line.count(x) for x in ",;")
            marked = marked and line.rstrip().endswith((",", ";"))
            width = len(rows[0]) if rows else len(_cells(header)) if marked else len(row)
            if len(row) < width or (rows and len(row) > width):
                raise InputError(f"{path}, line {place}: {len(row)} columns, not {width}")
            rows.append(row)
    if not rows:
        raise InputError(f"{path} holds no rows of numbers; it must be a table in UTF-8 text")
    names = tuple(name.lower() for name in _cells(header))
    return TextTable(np.array(rows, dtype=float), names if len(names) == len(rows[0]) else None)
