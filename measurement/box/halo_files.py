"""Halo catalogues in HDF5: those of Subfind and SOAP, and plain ones."""

from collections.abc import Callable, Mapping
from pathlib import Path

import numpy as np

from emulator_core.arrays import Floats
from emulator_core.errors import InputError
from measurement.box import hdf5

#: Where the halo finders keep the centres and M200c.
_FINDERS = {
    "Group/GroupPos": "position",
    "Group/Group_M_Crit200": "m200c",
    "InputHalos/HaloCentre": "position",
    "SO/200_crit/TotalMass": "m200c",
}


def catalogue_files(path: Path) -> list[Path]:
    """All the files of the catalogue that ``path`` is one of."""
    return hdf5.pieces(path, "NumFiles") if hdf5.is_hdf5(path) else [path]


def read_haloes(
    path: Path, choose: Callable[[Mapping[str, str]], Mapping[str, str]]
) -> tuple[dict[str, Floats], hdf5.Units]:
    """The columns of all pieces of a catalogue, and their units.

    Args:
        path: Any one of the pieces.
        choose: Is given the data sets by their names in lower case, and says which of them
            holds each column.
    """
    parts: dict[str, list[Floats]] = {}
    for piece in catalogue_files(path):
        with hdf5.open_hdf5(piece) as file:
            names: list[str] = []
            file.visit(names.append)
            available = {name.lower(): name for name in names}
            available |= {ours: theirs for theirs, ours in _FINDERS.items() if theirs in file}
            for column, place in choose(available).items():
                parts.setdefault(column, []).append(np.asarray(hdf5.dataset(file, place), float))
            units = hdf5.units(file)
            total = hdf5.stated(file, "Ngroups_Total")
    found = {column: np.concatenate(arrays) for column, arrays in parts.items()}
    if total is not None and len(found.get("mass", ())) not in (0, total):
        raise InputError(f"{path} is incomplete: it holds {len(found['mass'])} of {total} haloes")
    return found, units
