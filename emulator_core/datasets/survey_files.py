"""What a survey's file may hold, and telling the formats apart."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from emulator_core.archive import MAX_BYTES
from emulator_core.arrays import Floats
from emulator_core.datasets.rows import Edges, Row, mean_separation
from emulator_core.errors import InputError
from emulator_core.optional import require

#: z, and nz[bin, z].
Table = tuple[Floats, Floats]
#: Files that state these have format version 2, so that no earlier release overlooks them.
MAP3_ESTIMATOR = ("map3_range", "map3_nside")


class Measurement(NamedTuple):
    """The rows of one file, and whichever of the rest it has."""

    rows: tuple[Row, ...]
    values: Floats
    covariance: Floats | None = None
    n_mocks: int | None = None
    nz: Table | None = None
    nside: int | None = None
    map3_range: Edges | None = None
    map3_nside: int | None = None


def is_fits(path: Path) -> bool:
    """Whether ``path`` is named like a FITS file, which SACC files are too."""
    return path.name.lower().removesuffix(".gz").endswith((".fits", ".fit", ".sacc"))


@contextmanager
def open_fits(path: Path) -> Iterator[Any]:
    """Give a FITS file's extensions; what fails while they are used is blamed on the file."""
    fits = require("astropy.io.fits", "files")
    try:
        if path.stat().st_size > MAX_BYTES:
            raise InputError(f"it is larger than the limit of {MAX_BYTES} bytes")
        with fits.open(path, memmap=False) as extensions:
            yield extensions
    except (OSError, KeyError, IndexError, TypeError, ValueError, AttributeError) as error:
        raise InputError(f"Cannot read {path}: {error}") from error


def is_sacc(extensions: Any) -> bool:
    """Whether a FITS file was written by the sacc library."""
    return any("SACCTYPE" in extension.header for extension in extensions)


def edges_around(centres: Sequence[float], bins_per_decade: float | None) -> Floats:
    """The edges [row, 2] of logarithmic bins whose area-weighted means are ``centres``."""
    if bins_per_decade is None:
        raise InputError(
            "it has no edges of the angular bins, over which the theory is averaged. For "
            "logarithmic bins given at their mean separation, set bins_per_decade."
        )
    ratio = 10 ** (1 / bins_per_decade)
    low = np.asarray(centres, float) / mean_separation(1, ratio)
    return np.outer(low, [1, ratio])
