"""A table of measured S or R to train on."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np
from numpy.typing import NDArray

from emulator_core._io.archive import pop_header, read_arrays, write_archive
from emulator_core._io.text import WAVENUMBER, read_text_table
from emulator_core._jax.arrays import Floats, finite_floats
from emulator_core.baryons.networks.inputs import PARAMETERS, WAVENUMBERS, is_known, standard_name
from emulator_core.errors import InputError
from emulator_core.triangles import refuse_open

_FORMAT, _VERSION = "bcm-likelihood training table", 1
MAX_SAMPLES = 50_000_000
_OTHER_COLUMNS = ("S", "R", "mask", "node")
_LOG_MASS = dict.fromkeys(["msun/h", "m_sun/h", "log10(msun/h)", "log10msun/h"], 1.0)
_UNITS = dict.fromkeys(WAVENUMBERS, WAVENUMBER) | dict.fromkeys(
    ["log_mc", "log_m1", "log_m_inn", "m_c", "m1_z0_cen", "m_inn"], _LOG_MASS
)


def write_table(path: Path, columns: Mapping[str, object], notes: Mapping[str, object]) -> None:
    """Write the ``columns`` of `Samples.from_columns` as a file that `Samples.load` reads."""
    write_archive(path, _FORMAT, _VERSION, {"notes": notes}, columns)


def aligned(
    name: str, column: np.ndarray, shape: tuple[int, ...], along_k: Collection[str] = WAVENUMBERS
) -> np.ndarray:
    """One value for each sample. Beside a [node, k] table, a vector is by node or ``along_k``."""
    if len(shape) == 2 and column.ndim == 1 and name not in along_k:
        column = column[:, None]
    try:
        return np.broadcast_to(column, shape).ravel()
    except ValueError as error:
        raise InputError(f"{name} has shape {column.shape}, which does not fit {shape}") from error


@dataclass(frozen=True)
class Samples:
    """The usable rows of a table.

    Attributes:
        symbol: "S" or "R".
        point: The parameters, z among them.
        waves: k, or the descending sides, as [side, sample] in h/Mpc.
        values: S or R.
        node: Which simulation each sample is from, counted from 0.
        masked: How many rows were left out.
    """

    symbol: str
    point: dict[str, Floats]
    waves: Floats
    values: Floats
    node: NDArray[np.intp]
    masked: int = 0

    @classmethod
    def from_columns(cls, given: Mapping[str, object]) -> Self:
        """From parameters, z or a, k or k1-k3, S or R, and optionally ``mask`` and ``node``.

        ``mask`` is true where a value is bad. Without ``node``, rows that share all parameters
        but the redshift are one node.
        """
        named = {standard_name(x, _OTHER_COLUMNS): np.asarray(y) for x, y in given.items()}
        symbol = "R" if "R" in named else "S"
        wave_names = WAVENUMBERS[1:] if symbol == "R" else WAVENUMBERS[:1]
        present = named.keys() & {"S", "R", *WAVENUMBERS}
        if (
            present != {symbol, *wave_names}
            or ("z" in named) == ("a" in named)
            or len(named) < len(given)
        ):
            raise InputError(
                f"it needs z or a, and k with S or k1, k2, k3 with R, once each; "
                f"it has {list(given)}"
            )
        shape = named[symbol].shape
        if np.prod(shape) > MAX_SAMPLES:
            raise InputError(f"it has more than the limit of {MAX_SAMPLES} values")
        mask = aligned("mask", named.pop("mask", np.zeros(())), shape)
        if not np.isin(mask, (0, 1)).all() or mask.all():
            raise InputError("mask must be 1 for bad values and 0 for good ones, and leave some")
        columns = {
            name: finite_floats(
                f"{name}, where it is not masked,", aligned(name, x, shape)[mask == 0]
            )
            for name, x in named.items()
        }
        for name in columns.keys() & {symbol, "a", *wave_names}:
            if columns[name].min() <= 0:
                raise InputError(f"{name} holds {columns[name].min():g}; mask what is not positive")
        if "a" in columns:
            columns["z"] = 1 / columns.pop("a") - 1
        point = {name: columns[name] for name in PARAMETERS if name in columns}
        labels = [columns["node"]] if "node" in columns else [point[x] for x in point if x != "z"]
        node = np.unique(np.transpose(labels or [point["z"]]), axis=0, return_inverse=True)[1]
        waves = -np.sort([-columns[name] for name in wave_names], axis=0)
        if symbol == "R":
            refuse_open(waves)
        return cls(symbol, point, waves, columns[symbol], node.ravel(), int(mask.sum()))

    @classmethod
    def load(cls, path: Path) -> Self:
        """Read an ``.npz`` file of arrays, or a text table with a header."""
        if path.suffix.lower() == ".npz":
            with read_arrays(path, "training table") as arrays:
                if "header" in arrays:
                    pop_header(arrays, _FORMAT, _VERSION)
                return cls.from_columns(arrays)
        table = read_text_table(path, lambda name: is_known(name, _OTHER_COLUMNS), least_columns=3)
        used = [i for i, name in enumerate(table.names) if name and table.has_numbers(i)]
        names = [table.names[i] for i in used]
        if not names or len(set(names)) < len(names):
            raise InputError(f"{path} needs a header with a different name for each column")
        for index, name in enumerate(table.names):
            if index not in used and is_known(name, _OTHER_COLUMNS):
                table.column(index)  # Raises, as it holds only text.
        masked = table.column(table.names.index("mask")) != 0 if "mask" in names else None
        columns = {
            name: table.column(index, _UNITS.get(name), masked)
            for name, index in zip(names, used, strict=True)
        }
        try:
            return cls.from_columns(columns)
        except InputError as error:
            raise InputError(f"Cannot read {path} as a training table: {error}") from error

    def split(self, share: float) -> tuple["Samples", "Samples"]:
        """Training and held-out samples, with the ``share`` of whole nodes held out."""
        count = self.node.max() + 1
        held = np.random.default_rng(0).permutation(count)[: max(round(share * count), 1)]
        if not 0 < share < 1 or len(held) == count:
            raise InputError(f"Cannot hold out {share:g} of {count} node(s) and train on the rest")
        is_held = np.isin(self.node, held)
        return self._rows(~is_held), self._rows(is_held)

    def _rows(self, keep: NDArray[np.bool_]) -> "Samples":
        point = {name: column[keep] for name, column in self.point.items()}
        return Samples(self.symbol, point, self.waves[:, keep], self.values[keep], self.node[keep])

    def bounds(self) -> dict[str, tuple[float, float]]:
        """The range of each parameter and of k.

        A Latin hypercube never quite reaches its faces, so ranges grow by two nodes' spacing.
        """
        bounds = {"k": (float(self.waves.min()), float(self.waves.max()))}
        for name, column in self.point.items():
            distinct = np.unique(column).size
            room = np.ptp(column) / distinct * 2 if distinct >= 50 else 0.0
            bounds[name] = (float(column.min() - room), float(column.max() + room))
        return bounds | {"z": (max(bounds["z"][0], 0.0), bounds["z"][1])}
