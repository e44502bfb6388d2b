"""Halo catalogues, and their files."""

import os
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self

import numpy as np

from emulator_core._io.text import TextTable, Units, read_text_table
from emulator_core._jax.arrays import Floats, finite_floats
from emulator_core.errors import InputError, refuse_unknown
from measurement.box import hdf5
from measurement.box.halo_files import read_haloes

#: The names under which each column is found, in any letter case.
_NAMES = {
    "x": ("x",),
    "y": ("y",),
    "z": ("z",),
    "position": ("position", "positions", "pos"),
    "mass": ("m200c", "m200", "mass", "masses"),
    "concentration": ("c200c", "c200", "concentration", "c"),
}
_LENGTH_UNITS = {"mpc/h": 1.0, "cmpc/h": 1.0, "h^-1mpc": 1.0, "kpc/h": 1e-3, "ckpc/h": 1e-3}
_MASS_UNITS = {"msun/h": 1.0, "m_sun/h": 1.0, "h^-1msun": 1.0, "1e10msun/h": 1e10}
_MASS_RANGE, _CONCENTRATION_RANGE = (1e4, 1e17), (0.1, 1000.0)


@dataclass(frozen=True, eq=False)
class Catalogue:
    """Haloes.

    Attributes:
        positions: Comoving centres as [halo, 3] in Mpc/h.
        masses: M200c in Msun/h.
        concentrations: r200c over the NFW scale radius, or None to fit them to the particles.
    """

    positions: Floats
    masses: Floats
    concentrations: Floats | None = None

    def __post_init__(self) -> None:
        count = np.size(self.masses)
        expected = {
            "positions": ((count, 3), (-np.inf, np.inf)),
            "masses": ((count,), _MASS_RANGE),
        }
        if self.concentrations is not None:
            expected["concentrations"] = (count,), _CONCENTRATION_RANGE
        for name, (shape, (low, high)) in expected.items():
            values = finite_floats(f"The haloes' {name}", getattr(self, name))
            if values.shape != shape or not count:
                raise InputError(f"The {name} of {count} haloes have the shape {values.shape}")
            bad = values[(values < low) | (values > high)]
            if bad.size:
                unit = " Msun/h" if name == "masses" else ""
                raise InputError(
                    f"The haloes' {name} hold {bad[0]:g}, outside [{low:g}, {high:g}]{unit}"
                )
            object.__setattr__(self, name, values)

    def take(self, rows: np.ndarray | slice) -> Self:
        """Some of the haloes."""
        return replace(self, **{name: x[rows] for name, x in vars(self).items() if x is not None})

    @classmethod
    def from_file(
        cls,
        path: str | os.PathLike[str],
        *,
        columns: Mapping[str, str | int] | None = None,
        length_unit: float | None = None,
        mass_unit: float | None = None,
    ) -> Self:
        """Read a text table, or HDF5 from Subfind, from SOAP or of your own.

        Haloes of zero mass, as the finders list their satellites, are left out.

        Args:
            path: The file, or any one of Subfind's.
            columns: Where ``x``, ``y``, ``z`` (or ``position``), ``mass`` and ``concentration``
                are, if not under those names: a name, or a column counted from 1.
            length_unit: In Mpc/h, for a file that does not state it; by default 1.
            mass_unit: In Msun/h, likewise.
        """
        file, wanted = Path(path).expanduser(), dict(columns or {})
        refuse_unknown(wanted, _NAMES, "column of a catalogue")
        if "position" in wanted and wanted.keys() & {"x", "y", "z"}:
            raise InputError("columns may name either position, or x, y and z")
        if hdf5.is_hdf5(file):
            found, units = read_haloes(file, lambda available: _match(available, wanted))
        else:
            found, units = _read_text(file, wanted)
        if {"x", "y", "z"} <= found.keys() and "position" not in wanted:
            found["position"] = np.transpose([found[axis] for axis in "xyz"])
        elif wanted.keys() & {"x", "y", "z"}:
            raise InputError(f"{path} has no {min({'x', 'y', 'z'} - found.keys())}")
        if not found.keys() >= {"position", "mass", *wanted}:
            lacking = sorted({"position", "mass", *wanted} - found.keys())
            raise InputError(
                f"{path} has no {lacking[0]}. Name its columns x, y, z and m200c, or set columns, "
                "as in {x: 1, y: 2, z: 3, mass: 4}."
            )
        try:
            length = hdf5.agreed_unit("length_unit", units.length, length_unit) or 1
            mass = hdf5.agreed_unit("mass_unit", units.mass, mass_unit) or 1
            real = found["mass"] != 0
            given = found["concentration"][real] if "concentration" in found else None
            return cls(found["position"][real] * length, found["mass"][real] * mass, given)
        except (InputError, IndexError) as error:
            raise InputError(f"{path}: {error}") from error


def _match(available: Mapping[Any, Any], wanted: Mapping[str, object]) -> dict[str, Any]:
    """For each column that is there, its entry in ``available``, whose names are in lower case."""
    matches = {}
    for column, usual in _NAMES.items():
        names = [
            str(x).lower().lstrip("/") for x in ([wanted[column]] if column in wanted else usual)
        ]
        if hits := [available[name] for name in names if name in available]:
            matches[column] = hits[0]
    return matches


def _stated_unit(table: TextTable, columns: list[int], known: Units) -> float | None:
    """The one unit that the header gives ``columns``, if it gives any."""
    stated = {table.units[index].replace(" ", "") for index in columns} - {""}
    if len(stated) > 1 or not stated <= known.keys():
        raise InputError(
            f"{table.path}: {table.names[columns[0]]} is in {' and '.join(sorted(stated))}; "
            f"convert it to one of {', '.join(known)}"
        )
    return known[stated.pop()] if stated else None


def _read_text(path: Path, wanted: Mapping[str, Any]) -> tuple[dict[str, Floats], hdf5.Units]:
    usual = {
        name.lower() for names in (*_NAMES.values(), wanted.values()) for name in map(str, names)
    }
    table = read_text_table(path, usual.__contains__, least_columns=4)
    numbered = {str(index + 1): index for index in range(table.width)}
    places = _match({name: index for index, name in enumerate(table.names)} | numbered, wanted)
    units = hdf5.Units(
        _stated_unit(table, [places[x] for x in "xyz" if x in places], _LENGTH_UNITS),
        _stated_unit(table, [places["mass"]] if "mass" in places else [], _MASS_UNITS),
    )
    return {column: table.column(index) for column, index in places.items()}, units
