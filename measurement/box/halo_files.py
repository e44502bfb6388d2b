"""Halo catalogues in HDF5: those of Subfind (Gadget's and EAGLE's) and SOAP, and plain ones."""

from collections.abc import Callable, Mapping
from pathlib import Path

import numpy as np

from emulator_core._jax.arrays import Floats
from emulator_core.errors import InputError
from measurement.box import hdf5

#: Where the halo finders keep the centres and M200c.
_FINDERS = {
    "Group/GroupPos": "position",
    "Group/Group_M_Crit200": "m200c",
    "FOF/GroupCentreOfPotential": "position",
    "FOF/Group_M_Crit200": "m200c",
    "InputHalos/HaloCentre": "position",
    "SO/200_crit/TotalMass": "m200c",
}
#: The attributes that hold the number of pieces, and of the haloes in all of them.
_PIECES = ("Header/NumFiles", "FOF/NTask", "Header/NumFilesPerSnapshot", "Header/NTask")
_TOTALS = (
    "Header/Ngroups_Total",
    "Header/NumGroups_Total",
    "Header/TotNgroups",
    "FOF/TotNgroups",
    "FOF/Total_Number_of_groups",
)


def catalogue_files(path: Path) -> list[Path]:
    """All the files of the catalogue that ``path`` is one of."""
    return hdf5.pieces(path, *_PIECES) if hdf5.is_hdf5(path) else [path]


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
    redshifts = set()
    for piece in catalogue_files(path):
        with hdf5.open_hdf5(piece) as file:
            names: list[str] = []
            file.visit(names.append)
            available = {name.lower(): name for name in names}
            available |= {ours: theirs for theirs, ours in _FINDERS.items() if theirs in file}
            for column, place in choose(available).items():
                parts.setdefault(column, []).append(np.asarray(hdf5.dataset(file, place), float))
            units = hdf5.units(file)
            total = hdf5.attribute(file, *_TOTALS)
            redshifts.add(hdf5.stated(file, "Redshift"))
    if len(redshifts) > 1:
        raise InputError(f"The pieces of {path} are not at one redshift")
    found = {column: np.concatenate(arrays) for column, arrays in parts.items()}
    if total is not None and len(found.get("mass", ())) not in (0, total):
        raise InputError(f"{path} is incomplete: it holds {len(found['mass'])} of {total} haloes")
    return found, units
