"""The lines of a text file, and which characters part their cells and their decimals."""

import csv
import re
import unicodedata
from collections import Counter
from pathlib import Path
from typing import NamedTuple

from emulator_core.errors import InputError

MAX_BYTES = 2**29
#: A spreadsheet's error values start with # too.
_COMMENT = re.compile(r"^\s*%|#(?!N/A|DIV/0!|VALUE!|REF!|NUM!|NULL!|NAME\?)")
_NUMBER = re.compile(r"[-+]?((\d+\.?\d*|\.\d+)([ed][-+]?\d+)?|nan|inf(inity)?)", re.I | re.ASCII)
_SWAP_MARKS = str.maketrans(",.", ".,")
_BLANK = ' \t,;"'
_SAMPLED_LINES, _SAMPLED_CHARACTERS = 200, 200_000


class Lines(NamedTuple):
    """A file's lines that hold more than a comment, their numbers from 1, and the comments."""

    texts: list[str]
    numbers: list[int]
    comments: dict[int, str]

    def sample(self) -> list[str]:
        """Some lines from all over the file, the last among them."""
        if not self.texts:
            return []
        count = max(min(_SAMPLED_LINES, _SAMPLED_CHARACTERS // len(self.texts[-1])), 3)
        return self.texts[:: -max(len(self.texts) // count, 1)][::-1]


def read_lines(path: Path) -> Lines:
    """Read UTF-8 text. Comments start with #, or with % as a line's first character."""
    try:
        if path.stat().st_size > MAX_BYTES:
            raise InputError(f"{path} is larger than the limit of {MAX_BYTES} bytes")
        content = path.read_text(encoding="utf-8-sig", errors="replace")
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}") from error
    if "\0" in content:
        raise InputError(f"{path} is not UTF-8 text; save it as that")
    content = unicodedata.normalize("NFKC", content).replace("\N{MINUS SIGN}", "-")
    lines = Lines([], [], {})
    for place, text in enumerate(content.splitlines(), start=1):
        if ("#" in text or "%" in text) and (mark := _COMMENT.search(text)):
            lines.comments[place] = text[mark.end() :].lstrip("#% ")
            text = text[: mark.start()].rstrip(" ")
        if text.strip(_BLANK):
            lines.texts.append(text)
            lines.numbers.append(place)
    return lines


def number(cell: str) -> float | None:
    """The number in ``cell``, which may have Fortran's exponent, or None if it is text."""
    return float(cell.lower().replace("d", "e")) if _NUMBER.fullmatch(cell) else None


def count_numbers(cells: list[str]) -> int:
    """How many of ``cells`` are numbers."""
    return sum(_NUMBER.fullmatch(cell) is not None for cell in cells)


class Dialect(NamedTuple):
    """A separator, with " " for any white space, and whether decimals follow a comma."""

    separator: str
    decimal_comma: bool = False

    def with_points(self, text: str) -> str:
        """``text`` with decimal points. Beside decimal commas, 1.234 is then no number."""
        return text.translate(_SWAP_MARKS) if self.decimal_comma else text

    def cells(self, line: str) -> list[str]:
        """The cells of one line, without their quotes."""
        line = self.with_points(line)
        if self.separator == " ":
            line = " ".join(line.split())
        try:
            cells = next(csv.reader([line], delimiter=self.separator, skipinitialspace=True), [])
        except csv.Error:  # A cell of over 100 kB, so the separator is another.
            return [line]
        return [cell.strip() for cell in cells]


def _fit(dialect: Dialect, sample: list[str]) -> tuple[float, bool]:
    """The numbers in a line that ``dialect`` finds, and whether its lines are equally long."""
    rows = [dialect.cells(line) for line in sample]
    cells = [cell for row in rows for cell in row]
    glued = sum(len(parts) == count_numbers(parts) > 1 for parts in map(str.split, cells))
    has_points = any("," in cell and number(cell.replace(",", ".")) is not None for cell in cells)
    padded = dialect.separator == "\t" and all("" in row[:-1] for row in rows if count_numbers(row))
    if 2 * glued >= len(rows) or (dialect.decimal_comma and has_points) or padded:
        return -1, False
    widths = Counter(len(row) for row in rows if count_numbers(row))
    return count_numbers(cells) / len(rows), len(widths) == 1


def _one_comma_a_line(path: Path, sample: list[str], least_columns: int) -> Dialect | None:
    """Settle lines like 3,5e-05, which may be one number or two; None for any other lines."""
    rows = [x.strip() for x in sample if count_numbers(Dialect(",").cells(x))]
    matches = [re.fullmatch(r"([-+]?\d+)(?:,(\d+))?([eE][-+]?\d+)?", row) for row in rows]
    pairs = [match for match in matches if match and match[2]]
    if not pairs or not all(matches):
        return None
    names = [line for line in sample if line.strip() not in rows]
    if least_columns > 1 or (names and len(Dialect(",").cells(names[-1])) == 2):
        return Dialect(",")
    wholes = [int(match[1]) for match in pairs]
    may_count_rows = wholes == sorted(set(wholes))
    is_scientific = all(match[3] and abs(int(match[1])) < 10 for match in pairs)
    if any(re.fullmatch(r"0\d+", x[2]) for x in pairs) or (is_scientific and not may_count_rows):
        return Dialect(" ", decimal_comma=True)
    raise InputError(
        f"{path}: {pairs[0][0]!r} may be one number with a decimal comma, or two numbers. Save the "
        "file with decimal points, or with a header that names both columns."
    )


def find_dialect(path: Path, lines: Lines, least_columns: int = 1) -> Dialect:
    """The dialect that finds the most numbers in a table of ``least_columns`` or more."""
    sample = lines.sample()
    text = "".join(sample)
    if "," in text and (settled := _one_comma_a_line(path, sample, least_columns)):
        return settled
    candidates = [
        Dialect(separator, decimal_comma)
        for separator in ";\t, "
        for decimal_comma in (False, True)
        if (separator in text or separator == " ")
        and not (decimal_comma and (separator == "," or "," not in text))
    ]
    return max(candidates, key=lambda dialect: _fit(dialect, sample)) if sample else Dialect(" ")
