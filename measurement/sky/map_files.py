"""Reading HEALPix maps, and weighting source planes by n(z)."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import BinaryIO, NamedTuple

import numpy as np
import numpy.typing as npt
from numpy.typing import NDArray

from emulator_core._io.archive import map_array
from emulator_core._io.optional import require
from emulator_core._jax.arrays import Floats, ascending
from emulator_core.datasets.formats.content import is_fits
from emulator_core.datasets.sources import Sources
from emulator_core.errors import InputError, refuse_unknown
from measurement.sky.pixels import UNSEEN, UNSEEN_BELOW, in_ring_order, nside_of

_ORDERINGS = ("ring", "nested", "nest")
_FRAMES = (
    dict.fromkeys(["C", "Q", "CELESTIAL", "EQUATORIAL", "ICRS", "FK5", "J2000"], "equatorial")
    | dict.fromkeys(["G", "GALACTIC"], "galactic")
    | dict.fromkeys(["E", "ECLIPTIC"], "ecliptic")
)
_MOST_BEYOND = 0.01


class MapFile(NamedTuple):
    """The maps of one file, and what it says of them.

    Attributes:
        path: The file.
        maps: Each a whole sky.
        ordering: Of their pixels.
        frame: The coordinate system, from COORDSYS.
        is_iau: Whether POLCCONV says that U has the opposite sign to HEALPix's.
    """

    path: Path
    maps: list[np.ndarray]
    ordering: str | None = None
    frame: str | None = None
    is_iau: bool = False

    def shear(self, signs: Sequence[float]) -> list[NDArray[np.complex64]]:
        """HEALPix's Q + iU of each pair of maps, which are first multiplied by ``signs``."""
        if self.is_iau and signs[0] != signs[1]:
            raise InputError(
                f"{self.path} has POLCCONV = IAU, so its second component is turned already, and "
                "shear_signs would turn it back. Give [1, 1], or [-1, -1]."
            )
        second_sign = -signs[1] if self.is_iau else signs[1]
        found = []
        for first, second in zip(self.maps[::2], self.maps[1::2], strict=True):
            shear = np.empty(len(first), np.complex64)
            shear.real = signs[0] * first
            shear.imag = second_sign * second
            shear[(first < UNSEEN_BELOW) | (second < UNSEEN_BELOW)] = UNSEEN
            found.append(shear)
        return found


def _fortran_record(file: BinaryIO, size: int) -> NDArray[np.uint8]:
    """A record of ``size`` bytes. A long one is in pieces, all but the last of negative length."""
    record, done, length = np.empty(size, np.uint8), 0, -1
    while length < 0:
        length = int.from_bytes(file.read(4), "little", signed=True)
        read = file.readinto(record[done : done + abs(length)].data)  # type: ignore[attr-defined]
        if read != abs(length) or not read or len(file.read(4)) < 4:
            break
        done += read
    if done != size or length < 0:
        raise InputError("it is truncated, or not a map of Takahashi et al. (2017)")
    return record


def _takahashi(path: Path, columns: Sequence[int]) -> MapFile:
    """After a record of nside and the number of pixels come kappa, gamma1, gamma2 and omega."""
    records = {}
    with path.open("rb") as file:
        count = int(_fortran_record(file, 12)[4:].view("<i8")[0])
        nside_of(max(count, 0))
        for column in range(1, max(columns) + 1):
            record = _fortran_record(file, 4 * count).view("<f4")
            if column in columns:
                records[column] = record
    return MapFile(path, [records[column] for column in columns], "ring")


def _keyword(header: Mapping[str, object], key: str, meanings: Mapping[str, str]) -> str | None:
    """The meaning of the word that a header has for ``key``, if it has one."""
    word = str(header.get(key) or "").strip().upper()
    if word in ("", "UNKNOWN", "UNDEF"):
        return None
    refuse_unknown([word], meanings, key)
    return meanings[word]


def _pure_number(unit: str) -> float:
    """What a value in ``unit`` is to be multiplied by. A label such as "kappa" is no unit."""
    units = require("astropy.units", "measure")
    parsed = units.Unit(unit.partition("_")[0], parse_strict="silent")
    if isinstance(parsed, units.UnrecognizedUnit) or unit.upper() == "N/A":
        return 1.0
    if not parsed.is_equivalent(units.one):
        raise InputError(f"its values are in {unit}, and lensing has no unit")
    return float(parsed.to(units.one))


def _fits(path: Path, columns: Sequence[int] | None, any_unit: bool) -> MapFile:
    healpy, fits = require("healpy", "measure"), require("astropy.io.fits", "measure")
    with fits.open(path) as hdus:
        header = dict(hdus[0].header) | dict(hdus[1].header)
        _keyword(header, "PIXTYPE", {"HEALPIX": ""})
        fields = None if columns is None else [column - 1 for column in columns]
        maps = np.atleast_2d(healpy.read_map(hdus, field=fields, nest=None, dtype=np.float32))
        # The first column of a partial map holds the pixels' numbers.
        partial = header.get("INDXSCHM") == "EXPLICIT" or header.get("OBJECT") == "PARTIAL"
        for values, field in zip(maps, fields or range(len(maps)), strict=True):
            column = hdus[1].columns[field + partial]
            if column.null is not None:
                values[values == column.null * (column.bscale or 1) + (column.bzero or 0)] = UNSEEN
            if "BAD_DATA" in header:
                bad = np.float32(header["BAD_DATA"])
                values[np.isclose(values, bad, rtol=1e-6, atol=0, equal_nan=True)] = UNSEEN
            if not any_unit and (factor := _pure_number(column.unit or "")) != 1:
                values[values > UNSEEN_BELOW] *= factor
    convention = _keyword(header, "POLCCONV", {"COSMO": "healpix", "IAU": "iau"})
    frame = _keyword(header, "COORDSYS", _FRAMES)
    return MapFile(path, list(maps), header.get("ORDERING"), frame, convention == "iau")


def read_maps(
    path: Path,
    ordering: str | None = None,
    columns: Sequence[int] | None = None,
    *,
    any_unit: bool = False,
) -> MapFile:
    """The maps in a FITS, ``.npy`` or Takahashi ``.dat`` file, in RING order.

    Pixels that a partial map lacks, or that hold the header's BAD_DATA or TNULL, become UNSEEN.

    Args:
        path: The file.
        ordering: "ring" or "nested", if the file does not say.
        columns: Which of its maps, counted from 1. By default all, or Takahashi's convergence.
        any_unit: Whether a column's unit is of no account, as that of weights is.
    """
    try:
        if is_fits(path):
            found = _fits(path, columns, any_unit)
        elif is_takahashi(path):
            found = _takahashi(path, columns or [1])
        else:
            maps = list(np.atleast_2d(map_array(path, complex_too=True)))
            found = MapFile(path, [maps[column - 1] for column in columns] if columns else maps)
        given = [str(x).strip().lower() for x in (found.ordering, ordering) if x]
        refuse_unknown(given, _ORDERINGS, "ordering")
        if not given:
            raise InputError("it needs ordering: ring or nested")
        if len({x == "ring" for x in given}) > 1:
            raise InputError(f"it is {found.ordering}")
        nside_of(found.maps[0].size if found.maps[0].ndim == 1 else 0)
        if given[0] != "ring":
            found = found._replace(maps=[in_ring_order(x) for x in found.maps])
    except (OSError, ValueError, TypeError, IndexError, KeyError, AttributeError) as error:
        raise InputError(f"Cannot read {path} as HEALPix maps: {error}") from error
    return found._replace(ordering="ring")


def is_takahashi(path: Path) -> bool:
    """Whether ``path`` is named as the maps of Takahashi et al. (2017) are."""
    return path.suffix.lower() == ".dat"


def refuse_mixed_frames(frames: Mapping[Path, str | None]) -> None:
    """Raise if files that belong on one sky state different coordinate systems."""
    by_frame = {frame: path for path, frame in frames.items() if frame}
    if len(by_frame) > 1:
        which = ", and ".join(f"{path} is {frame}" for frame, path in by_frame.items())
        raise InputError(f"The headers' COORDSYS differ: {which}. Rotate them to one system.")


def plane_weights(sources: Sources, z: npt.ArrayLike) -> Floats:
    """The weights [bin, plane] of maps for the source redshifts ``z`` (Eq. 5 of the paper).

    n(z) is integrated against the linear interpolant of the planes, which is zero at z = 0.
    """
    planes = ascending("The planes' redshifts", z)
    beyond = sources.share_beyond(planes[-1:] * (1 + 1e-9)).max()
    if planes[0] <= 0 or beyond > _MOST_BEYOND:
        raise InputError(
            f"The planes must start above z = 0 and reach the sources, of which {beyond:.1%} lie "
            f"beyond z = {planes[-1]:g}"
        )
    return -np.diff(sources.mean_share_beyond(np.append(0, planes)), append=0)
