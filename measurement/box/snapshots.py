"""Particles in users' files."""

import os
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from emulator_core._io.archive import map_array
from emulator_core.errors import InputError
from measurement.box import hdf5
from measurement.box.particles import CHUNK, Chunk, Particles, ParticleSource, box_side

if TYPE_CHECKING:
    import h5py

_SWIFT_NEUTRINOS, _AREPO_TRACERS = 6, 3
#: SWIFT's black holes have the first, which is what they weigh.
_MASSES = ("DynamicalMasses", "Masses", "Mass")
#: Gadget-4 may write these, whose whole range spans the box.
_INTEGER_COORDINATES = "IntCoordinates"
#: The options with which Gadget-4 shortens a side of the box, which BoxSize does not show.
_STRETCHES = tuple(f"Config/LONG_{axis}_BITS" for axis in "XYZ")


class Snapshot(ParticleSource):
    """A Gadget or SWIFT HDF5 snapshot, which is checked now and read in chunks when it is used.

    Attributes:
        types: The particle types in use.
    """

    def __init__(self, path: Path, length_unit: float | None, types: Sequence[int] | None) -> None:
        self.name = str(path)
        self.files = hdf5.pieces(path, "Header/NumFilesPerSnapshot")
        with hdf5.open_hdf5(self.files[0]) as file:
            header = file["Header"].attrs
            self._unit = _length_unit(hdf5.units(file).length, length_unit)
            sides = np.ravel(header["BoxSize"]) * self._unit
            if np.ptp(sides) > 1e-6 * sides[0]:
                raise InputError(f"its box is {sides.tolist()} Mpc/h, and must be a cube")
            if hdf5.attribute(file, *_STRETCHES) is not None:
                raise InputError("its box is stretched along an axis, and must be a cube")
            self.box_size = box_side(sides[0])
            self._shares = _written_shares(file)
            self.z = hdf5.stated(file, "Redshift")
            self.Omega_m = hdf5.stated(file, "Omega0", "Omega_m")
            totals = np.array(header["NumPart_Total"], dtype=np.int64)
            for kind, high in enumerate(header.get("NumPart_Total_HighWord", ())):
                totals[kind] = totals[kind] % 2**32 + (int(high) << 32) if high else totals[kind]
            present = np.flatnonzero(totals).tolist()
            tracers = f"PartType{_AREPO_TRACERS}/TracerID" in file
            skipped = _AREPO_TRACERS if tracers else None
            if hdf5.is_swift(file):
                skipped = _SWIFT_NEUTRINOS
        matter = [kind for kind in present if kind != skipped]
        self.types = matter if types is None else list(dict.fromkeys(np.ravel(types).tolist()))
        if not self.types or not set(self.types) <= set(present):
            raise InputError(f"{path} has the particle types {present}, not {self.types}")
        left_out = [x for x, share in self._shares.items() if not share > 0 and x != skipped]
        if left_out and types is None:
            raise InputError(
                f"{path} was subsampled to no particles of type {left_out[0]}, so it lacks their "
                f"mass. To measure the others alone, set types to {matter}."
            )
        found = dict.fromkeys(self.types, 0)
        for kind, positions, _ in self._arrays():
            found[kind] += len(positions)
        for kind, count in found.items():
            if count != totals[kind]:
                raise InputError(
                    f"{path} is incomplete: it holds {count} particles of type {kind}, and its "
                    f"header says {totals[kind]}"
                )

    def _arrays(self) -> Iterator[tuple[int, "h5py.Dataset", "h5py.Dataset | np.ndarray"]]:
        """The positions and masses of each type in each piece, not yet read."""
        for path in self.files:
            with hdf5.open_hdf5(path) as file:
                if hdf5.stated(file, "Redshift") != self.z:
                    raise InputError(f"it is not at z = {self.z}, as {self.files[0].name} is")
                for kind in self.types:
                    if f"PartType{kind}" not in file:
                        continue
                    positions, masses = _particles_of(file, kind)
                    yield kind, positions, masses

    def chunks(self) -> Iterator[Chunk]:
        """Positions in Mpc/h, and masses in the file's unit.

        A particle of a subsampled type also carries the mass of those that were not written.
        """
        for kind, positions, masses in self._arrays():
            unit = self._unit
            if positions.name.endswith(_INTEGER_COORDINATES):
                unit = self.box_size / 2 ** (8 * positions.dtype.itemsize)
            for start in range(0, len(positions), CHUNK):
                rows = slice(start, start + CHUNK)
                with hdf5.blamed_on(Path(positions.file.filename)):
                    chunk = Chunk(
                        np.multiply(positions[rows], unit, dtype=float),
                        np.divide(masses[rows], self._shares.get(kind, 1.0), dtype=float),
                    )
                yield chunk


def _written_shares(file: "h5py.File") -> dict[int, float]:
    """The share of its particles that SWIFT has written, for each type of a subsampled snapshot."""
    kind = hdf5.attribute(file, "Header/OutputType")
    if kind == "SubSampled":
        return dict(enumerate(file["Header"].attrs["SubSampleFractions"].tolist()))
    if kind not in (None, "FullVolume"):
        raise InputError(f"its OutputType is {kind}, so it is not a snapshot of the whole box")
    return {}


def _particles_of(
    file: "h5py.File", kind: int
) -> tuple["h5py.Dataset", "h5py.Dataset | np.ndarray"]:
    group = f"PartType{kind}"
    if _INTEGER_COORDINATES in file[group]:
        positions = hdf5.dataset(file, f"{group}/{_INTEGER_COORDINATES}")
        if positions.dtype.str[1:] not in ("u4", "u8"):
            raise InputError(f"its {_INTEGER_COORDINATES} must be unsigned, of 32 or 64 bits")
    else:
        positions = hdf5.dataset(file, f"{group}/Coordinates")
    name = next((x for x in _MASSES if x in file[group]), None)
    if name is None and not file["Header"].attrs["MassTable"][kind] > 0:
        raise InputError(f"it has no masses for {group}")
    masses = (
        hdf5.dataset(file, f"{group}/{name}")
        if name
        else np.broadcast_to(file["Header"].attrs["MassTable"][kind], len(positions))
    )
    if positions.shape[1:] != (3,) or masses.shape != positions.shape[:1]:
        raise InputError(f"{group} has coordinates {positions.shape} and masses {masses.shape}")
    return positions, masses


def _length_unit(stated: float | None, given: float | None) -> float:
    unit = hdf5.agreed_unit("length_unit", stated, given)
    if unit is None:
        raise InputError("it states no units; set length_unit to 0.001 for kpc/h or 1 for Mpc/h")
    return unit


def open_particles(
    path: str | os.PathLike[str],
    *,
    box_size: float | None = None,
    length_unit: float | None = None,
    types: Sequence[int] | None = None,
) -> ParticleSource:
    """The particles in a Gadget or SWIFT HDF5 snapshot, or in an ``.npy`` file.

    Args:
        path: Any one of a snapshot's files, or an array of x, y, z in Mpc/h and optionally mass.
        box_size: In Mpc/h, for an ``.npy`` file.
        length_unit: In Mpc/h, for a snapshot that does not state it.
        types: A snapshot's particle types; by default all but tracers and SWIFT's neutrinos.
    """
    file = Path(path).expanduser()
    if hdf5.is_hdf5(file):
        snapshot = Snapshot(file, length_unit, types)
        if box_size is not None and not np.isclose(box_size, snapshot.box_size, rtol=1e-4):
            raise InputError(f"{path} has a box of {snapshot.box_size:g} Mpc/h, not {box_size:g}")
        return snapshot
    if file.suffix.lower() != ".npy" or length_unit is not None or types is not None:
        raise InputError(f"{path} must be .hdf5, or .npy in Mpc/h without length_unit and types")
    array = map_array(file)
    if array.shape[1:] not in [(3,), (4,)]:
        raise InputError(f"{path} has shape {array.shape}, and particles are (n, 3) or (n, 4)")
    if box_size is None:
        raise InputError(f"{path} does not state the side of its box; set box_size in Mpc/h")
    particles = Particles(array[:, :3], box_size, array[:, 3] if array.shape[1] == 4 else None)
    particles.name, particles.files = str(path), [file]
    return particles
