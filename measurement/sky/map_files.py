"""Reading HEALPix maps, and weighting source planes by n(z)."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
from numpy.typing import NDArray

from emulator_core.archive import map_array
from emulator_core.arrays import Floats, ascending
from emulator_core.datasets.sources import Sources
from emulator_core.datasets.survey_files import is_fits
from emulator_core.errors import InputError, refuse_unknown
from emulator_core.optional import require
from measurement.sky.maps import in_ring_order, nside_of

_ORDERINGS = ("ring", "nested", "nest")
_MOST_BEYOND = 0.01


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


def _takahashi(path: Path) -> NDArray[Any]:
    """The convergence, which is the record after that of nside and the number of pixels."""
    with path.open("rb") as file:
        count = int(_fortran_record(file, 12)[4:].view("<i8")[0])
        nside_of(max(count, 0))
        return _fortran_record(file, 4 * count).view("<f4")


def _fits(path: Path, columns: Sequence[int] | None) -> tuple[list[NDArray[Any]], str | None]:
    fields = None if columns is None else [column - 1 for column in columns]
    maps, header = require("healpy", "measure").read_map(
        os.fspath(path), field=fields, nest=None, h=True, dtype=np.float32
    )
    return list(np.atleast_2d(maps)), dict(header).get("ORDERING")


def read_maps(
    path: Path, ordering: str | None = None, columns: Sequence[int] | None = None
) -> list[NDArray[Any]]:
    """The maps in a FITS, ``.npy`` or Takahashi ``.dat`` file, in RING order.

    Args:
        path: The file.
        ordering: "ring" or "nested", if the file does not say.
        columns: Which of its maps, counted from 1; by default all.
    """
    stated = None
    try:
        if is_fits(path):
            (maps, stated), columns = _fits(path, columns), None
        elif path.suffix.lower() == ".dat":
            maps, stated = [_takahashi(path)], "ring"
        else:
            maps = list(np.atleast_2d(map_array(path, complex_too=True)))
        maps = maps if columns is None else [maps[column - 1] for column in columns]
        given = [str(x).strip().lower() for x in (stated, ordering) if x]
        refuse_unknown(given, _ORDERINGS, "ordering")
        if len({x == "ring" for x in given}) != 1:
            raise InputError(f"it is {stated}" if given else "it needs ordering: ring or nested")
        nside_of(maps[0].size if maps[0].ndim == 1 else 0)
    except (OSError, ValueError, TypeError, IndexError, KeyError, AttributeError) as error:
        raise InputError(f"Cannot read {path} as HEALPix maps: {error}") from error
    return maps if given[0] == "ring" else [in_ring_order(x) for x in maps]


def plane_weights(sources: Sources, z: Any) -> Floats:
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
