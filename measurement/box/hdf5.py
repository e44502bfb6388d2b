"""What the HDF5 files of Gadget (with Arepo) and of SWIFT have in common: pieces, and units."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from emulator_core._io.optional import require
from emulator_core._jax.arrays import positive_number, whole_number
from emulator_core.errors import InputError

if TYPE_CHECKING:
    import h5py

MPC_IN_CM, MSUN_IN_G = 3.0856775814913673e24, 1.98841e33
_MOST_PIECES = 100_000
_RUN_GROUPS = ("Header", "Parameters", "Units", "Cosmology", "SWIFT/Header")
_SWIFT_UNITS = ("Unit length in cgs (U_L)", "Unit mass in cgs (U_M)")


def is_hdf5(path: Path) -> bool:
    """Whether ``path`` is named like an HDF5 file."""
    return path.suffix.lower() in (".hdf5", ".h5", ".hdf")


@contextmanager
def blamed_on(path: Path) -> Iterator[None]:
    """Turn the errors of reading ``path`` into an `InputError` that names it."""
    try:
        yield
    except (OSError, KeyError, ValueError, TypeError, IndexError) as error:
        raise InputError(f"Cannot read {path}: {error}") from error


@contextmanager
def open_hdf5(path: Path) -> Iterator["h5py.File"]:
    """The open file; what fails while it is used is blamed on it."""
    h5py = require("h5py", "measure")
    require("hdf5plugin", "measure")  # Gives h5py the filters of compressed files, such as Blosc.
    with blamed_on(path), h5py.File(path, "r") as file:
        yield file


def stated(file: "h5py.File", *names: str) -> Any:
    """The first of the attributes ``names`` in any of the groups that describe a run, or None."""
    return attribute(file, *(f"{group}/{name}" for group in _RUN_GROUPS for name in names))


def dataset(file: "h5py.File", name: str) -> "h5py.Dataset":
    """A data set. HDF5 would read zeros from a virtual one whose sources are missing."""
    data = file[name]
    for source in data.virtual_sources() if data.is_virtual else ():
        if source.file_name != ".":
            with open_hdf5(Path(file.filename).parent / source.file_name) as other:
                other[source.dset_name]
    return data


def attribute(file: "h5py.File", *places: str) -> Any:
    """The first attribute that is there of ``places``, each like "Header/NumFiles", or None."""
    for group, name in (place.rsplit("/", 1) for place in places):
        if group in file and name in file[group].attrs:
            value = np.asarray(file[group].attrs[name]).squeeze()[()]
            return value.decode() if isinstance(value, bytes) else value
    return None


def pieces(path: Path, *count_places: str) -> list[Path]:
    """All files of the output that ``path`` is one of; "snap.hdf5" also finds "snap.0.hdf5".

    Their number is the `attribute` at ``count_places``.
    """
    first = path.with_suffix(f".0{path.suffix}")
    path = first if first.exists() and not path.exists() else path
    with open_hdf5(path) as file:
        count = attribute(file, *count_places)
        if count is None or count == 1 or attribute(file, "Header/Virtual"):
            return [path]
    if not re.search(r"\.\d+$", path.stem):
        raise InputError(f"{path} is one of {count} files, but is not named like 'name.0.hdf5'")
    numbers = range(whole_number("The number of files", count, 1, _MOST_PIECES))
    paths = [path.with_stem(f"{Path(path.stem).stem}.{number}") for number in numbers]
    if missing := [piece.name for piece in paths if not piece.exists()]:
        raise InputError(f"{path} is one of {count} files, of which {missing[0]} is missing")
    return paths


class Units(NamedTuple):
    """A file's units in Mpc/h and Msun/h, or None where it does not state them."""

    length: float | None
    mass: float | None


def is_swift(file: "h5py.File") -> bool:
    """Whether SWIFT, or its halo finder SOAP, wrote the file."""
    return stated(file, _SWIFT_UNITS[0]) is not None


def units(file: "h5py.File") -> Units:
    """SWIFT's units have no h. Gadget's do, unless Gadget-4's `Hubble` is set to H0 itself."""
    if is_swift(file):
        (length, mass), h = (stated(file, name) for name in _SWIFT_UNITS), stated(file, "h")
        if h is None:
            raise InputError("it does not state h, so it is not a cosmological run")
    else:
        length, mass, h = stated(file, "UnitLength_in_cm"), stated(file, "UnitMass_in_g"), 1.0
        hubble, velocity = stated(file, "Hubble"), stated(file, "UnitVelocity_in_cm_per_s")
        if hubble and velocity and length:
            h = hubble * velocity / 1e7 * MPC_IN_CM / length
    # The codes' parsecs differ in the seventh digit, which must not move a shell's edge.
    return Units(
        length and float(f"{length / MPC_IN_CM * h:.5g}"), mass and float(mass / MSUN_IN_G * h)
    )


def agreed_unit(name: str, own: float | None, given: float | None) -> float | None:
    """The unit that a file states, or else the one ``given`` as the option ``name``."""
    if given is None:
        return own
    unit = positive_number(name, given)
    if own is not None and not np.isclose(unit, own, rtol=1e-3, atol=0):
        raise InputError(f"its own unit is {own:g}, and {name} is {unit:g}")
    return unit
