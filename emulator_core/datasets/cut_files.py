"""Scale cuts from a text file with lines like ``xip 1 2 6.2 999``."""

from pathlib import Path

from emulator_core.datasets.text import number, read_cells
from emulator_core.errors import InputError

_SPELLINGS = {"xip": "xi_plus", "xim": "xi_minus"}


def read_scale_cuts(path: Path) -> dict[str, list[float | None]]:
    """The cuts in the form that `select_rows` takes: statistic, any bins, smallest, largest."""
    cuts: dict[str, list[float | None]] = {}
    for line, _, cells in read_cells(path):
        numbers = [number(cell) for cell in cells[1:]]
        if len(numbers) >= 2 and None not in numbers:
            name = cells[0].lower()
            target = " ".join([_SPELLINGS.get(name, name), *(f"{x:g}" for x in numbers[:-2])])
            if cuts.setdefault(target, numbers[-2:]) != numbers[-2:]:
                raise InputError(f"{path}, line {line}: a second, different cut on {target}")
        elif cells and (cuts or sum(x is not None for x in numbers) >= 2):
            raise InputError(f"{path}, line {line} is not: statistic, bins, smallest, largest")
    if not cuts:
        raise InputError(f"{path} holds no lines like: xi_plus 1 2 6.2 250")
    return cuts
