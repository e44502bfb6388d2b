"""Tables of the gravity-only P or B of simulations, for a correction to be learned from."""

import json
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Self

import numpy as np
from numpy.typing import NDArray

from emulator_core._io.archive import pop_header, read_arrays, write_archive
from emulator_core._io.text import WAVENUMBER, Units, read_text_table
from emulator_core._jax.arrays import Floats, finite_floats
from emulator_core.baryons.networks.samples import aligned
from emulator_core.cosmology.amplitude import COSMOLOGY_ARGUMENTS, check_names, cosmology_from
from emulator_core.cosmology.parameters import Cosmology
from emulator_core.errors import InputError, refuse_unknown
from emulator_core.triangles import refuse_open

_FORMAT, _VERSION = "bcm-likelihood gravity table", 1
MAX_ROWS = 5_000_000
#: The wavenumbers of each spectrum, and the column that counts its modes.
WAVES = {"P": ("k",), "B": ("k1", "k2", "k3")}
COUNTS = {"P": "n_modes", "B": "n_triangles"}
_ENDS = ("", "_low", "_high")
_WAVE_COLUMNS = tuple(f"{k}{end}" for waves in WAVES.values() for k in waves for end in _ENDS)
#: Those that describe a bin, and not a simulation.
_OF_BINS = (*_WAVE_COLUMNS, *COUNTS.values())
_aligned = partial(aligned, along_k=_OF_BINS)
#: Those that may be the same throughout a table, and so may be given beside it.
_CONSTANTS = (*COSMOLOGY_ARGUMENTS, "z", "a", "box_size", "P_noise")
_COLUMNS = (*WAVES, *_OF_BINS, *_CONSTANTS, "error", "mask", "node")
#: What `bcm measure box` writes besides.
_OF_MEASURE_BOX = ("B_noise", "shell1", "shell2", "shell3", "folding", "above_noise")
_SPELLINGS = {name.lower(): name for name in _COLUMNS + _OF_MEASURE_BOX}


def _volume(power: int) -> Units:
    spellings = "(mpc/h)^{0}", "mpc^{0}/h^{0}", "h^-{0}mpc^{0}", "mpc^{0}h^-{0}"
    return {spelling.format(power): 1.0 for spelling in spellings}


_UNITS = dict.fromkeys(_WAVE_COLUMNS, WAVENUMBER) | {
    **dict.fromkeys(["P", "P_noise"], _volume(3)),
    "B": _volume(6),
    "error": {**_volume(3), **_volume(6)},
    "box_size": {"mpc/h": 1.0},
}


def write_spectra(path: Path, columns: Mapping[str, object], notes: Mapping[str, object]) -> None:
    """Write the ``columns`` of `SimulatedSpectra.from_columns` as a file that it loads."""
    write_archive(path, _FORMAT, _VERSION, {"notes": notes}, columns)


def shell_columns(name: str, k: Floats, edges: Floats) -> dict[str, Floats]:
    """The mean wavenumbers ``k``, and the ends of the shells among ``edges`` that they are in."""
    shell = np.clip(np.searchsorted(edges, k * (1 + 1e-8), "right"), 1, len(edges) - 1)
    return {name: k, f"{name}_low": edges[shell - 1], f"{name}_high": edges[shell]}


def _standard(names: Iterable[str]) -> list[str]:
    refuse_unknown([x for x in names if x.lower() not in _SPELLINGS], _COLUMNS, "column")
    found = [_SPELLINGS[name.lower()] for name in names]
    if len(set(found)) < len(found):
        raise InputError("it has a column twice")
    return found


def _is_known(name: str) -> bool:
    return name in _SPELLINGS or name in ("s", "r")


def holds_spectra(path: Path) -> bool:
    """Whether the table has a column P or B, and not the S or R of a response."""
    if path.suffix.lower() == ".npz":
        with read_arrays(path, "training table") as arrays:
            names = {name.lower() for name in arrays}
    else:
        names = set(read_text_table(path, _is_known, least_columns=2).names)
    return bool(names & {"p", "b"}) and not names & {"s", "r"}


def _text_columns(path: Path) -> dict[str, Floats]:
    table = read_text_table(path, _is_known, least_columns=2)
    used = {x: i for i, x in enumerate(table.names) if x and (table.has_numbers(i) or _is_known(x))}
    names = _standard([x for x in table.names if x in used])
    masked = table.column(used["mask"]) != 0 if "mask" in used else None
    columns = {x: table.column(used[x.lower()], _UNITS.get(x), masked) for x in names}
    # `bcm measure box` states the box and the shells above the rows.
    notes = "\n".join(table.preamble)
    box, shells = re.search(r"Box (\S+) Mpc/h", notes), re.search(r"Shell edges.*: (\[.*\])", notes)
    if "bcm-likelihood box spectra" in notes and box and shells:
        columns["box_size"] = np.array(float(box[1]))
        for name in columns.keys() & {*WAVES["P"], *WAVES["B"]}:
            columns |= shell_columns(name, columns[name], np.array(json.loads(shells[1])))
    return columns


def _symbol(names: Sequence[str]) -> str:
    """P or B, once it is sure that the columns ``names`` belong together."""
    symbol = "B" if "B" in names else "P"
    waves, present = WAVES[symbol], set(names) & {*WAVES, *_OF_BINS}
    edges = {f"{k}{end}" for k in waves for end in _ENDS[1:]}
    if present - edges - {COUNTS[symbol]} != {symbol, *waves} or ("z" in names) == ("a" in names):
        raise InputError(
            f"it needs z or a, and k with P or k1, k2, k3 with B; it has {list(names)}. "
            "--constants gives what is the same for all rows."
        )
    if present & edges not in (set(), edges):
        raise InputError(f"it has the edges of its bins, but lacks {min(edges - present)}")
    if "n_triangles" in names and not {"box_size", "error"} & set(names):
        raise InputError("n_triangles gives the errors of B only together with box_size")
    check_names([name for name in names if name in COSMOLOGY_ARGUMENTS])
    return symbol


@dataclass(frozen=True)
class SimulatedSpectra:
    """The rows of one table that are not masked.

    Attributes:
        symbol: "P" or "B".
        columns: By their standard names, with z for the time.
        masked: How many rows were left out.
    """

    symbol: str
    columns: dict[str, Floats]
    masked: int

    @classmethod
    def from_columns(
        cls, given: Mapping[str, object], constants: Mapping[str, float] | None = None
    ) -> Self:
        """From a cosmology, z or a, k with P or k1-k3 with B, and the optional columns.

        ``constants`` stand for columns that the table lacks.
        """
        named = dict(zip(_standard(given), map(np.asarray, given.values()), strict=True))
        constants = constants or {}
        for name, value in zip(_standard(constants), constants.values(), strict=True):
            refuse_unknown([name], _CONSTANTS, "constant")
            if name in named and not np.allclose(named[name], value, rtol=1e-6, atol=0):
                raise InputError(f"its column {name} is not the constant {value:g}")
            named[name] = np.asarray(value)
        symbol = _symbol(list(named))
        shape = named[symbol].shape
        if np.prod(shape) > MAX_ROWS:
            raise InputError(f"it has more than the limit of {MAX_ROWS} values")
        mask = _aligned("mask", named.pop("mask", np.zeros(())), shape)
        good = (mask == 0) & (_aligned("mask", named.get("above_noise", np.ones(())), shape) != 0)
        if not np.isin(mask, (0, 1)).all() or not good.any():
            raise InputError("mask must be 1 for bad values and 0 for good ones, and leave some")
        columns = {
            name: finite_floats(f"{name}, where it is not masked,", _aligned(name, x, shape)[good])
            for name, x in named.items()
            if name not in _OF_MEASURE_BOX
        }
        for name in columns.keys() & {*WAVES[symbol], COUNTS[symbol], "a", "box_size", "error"}:
            if columns[name].min() <= 0:
                raise InputError(f"{name} holds {columns[name].min():g}; mask what is not positive")
        if "a" in columns:
            columns["z"] = 1 / columns.pop("a") - 1
        table = cls(symbol, columns, int((~good).sum()))
        table._check_bins()
        return table

    def _check_bins(self) -> None:
        waves = self.waves()
        if self.symbol == "B":
            refuse_open(waves)
        if self.has_edges:
            low, high = self.waves("_low"), self.waves("_high")
            if not np.all((low < high) & (low <= waves * 1.000001) & (waves <= high * 1.000001)):
                raise InputError("each wavenumber must lie between its _low and its _high")

    @classmethod
    def load(cls, path: Path, constants: Mapping[str, float] | None = None) -> Self:
        """Read an ``.npz`` file of arrays, or a text table with a header."""
        if path.suffix.lower() == ".npz":
            with read_arrays(path, "table of P or B") as arrays:
                if "header" in arrays:
                    pop_header(arrays, _FORMAT, _VERSION)
                return cls.from_columns(arrays, constants)
        try:
            return cls.from_columns(_text_columns(path), constants)
        except InputError as error:
            raise InputError(f"Cannot read {path} as a table of P or B: {error}") from error

    @property
    def has_edges(self) -> bool:
        """Whether the values are means over bins whose ends are known."""
        return f"{WAVES[self.symbol][0]}_low" in self.columns

    def waves(self, end: str = "") -> Floats:
        """k or the descending sides, or their bins' "_low" or "_high" ``end``, as [side, row]."""
        names = WAVES[self.symbol]
        order = np.argsort([-self.columns[name] for name in names], axis=0)
        return np.take_along_axis(np.array([self.columns[x + end] for x in names]), order, axis=0)

    def snapshots(self) -> list[tuple[Cosmology, float, NDArray[np.intp]]]:
        """Each cosmology and redshift, with its rows."""
        names = [name for name in COSMOLOGY_ARGUMENTS if name in self.columns]
        keys = np.transpose([self.columns[name] for name in (*names, "z")])
        distinct, index, counts = np.unique(keys, axis=0, return_inverse=True, return_counts=True)
        groups = np.split(np.argsort(index.ravel(), kind="stable"), np.cumsum(counts)[:-1])
        return [
            (cosmology_from(**dict(zip(names, values, strict=True))), z, rows)
            for (*values, z), rows in zip(distinct.tolist(), groups, strict=True)
        ]
