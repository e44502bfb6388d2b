"""The redshift distributions of the source galaxies."""

import hashlib
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Self

import numpy as np
import numpy.typing as npt
from scipy.interpolate import PchipInterpolator

from emulator_core._io.files import user_path
from emulator_core._jax.arrays import Floats, ascending, finite_floats
from emulator_core.datasets.formats import fits_files, sacc_files
from emulator_core.datasets.formats.content import Table, container_of, is_sacc
from emulator_core.datasets.formats.nz_files import NzOptions, on_common_grid, read_nz
from emulator_core.errors import InputError

FileName = str | os.PathLike[str]

MAX_BINS, MAX_REDSHIFTS = 30, 1_000_000
#: Measured distributions dip below zero; more than this share of negative weight is a mistake.
_MOST_NEGATIVE = 0.05


def _read_table(path: Path, options: NzOptions) -> Table:
    container = container_of(path)
    if container in ("npz", "npy"):
        raise InputError(f"{path} is a NumPy file; n(z) is read from text, 2pt FITS and SACC")
    kind = "text" if container == "text" else "SACC" if is_sacc(path) else "2pt FITS"
    own = {"text": ("z_column", "nz_columns", "z_is"), "SACC": ("tracers",), "2pt FITS": ("table",)}
    if unused := [name for name in options.stated() if name not in own[kind]]:
        raise InputError(f"{path} is {kind}, so {unused[0]} would have no effect")
    if kind == "text":
        return read_nz(path, options)
    if kind == "SACC":
        return sacc_files.read_nz(path, options.tracers)
    return fits_files.read_nz(path, options.table)


class Sources:
    """One or more tomographic bins, which are numbered from 1.

    Args:
        z: Increasing redshifts. One value makes a single source plane.
        nz: The density dN/dz at ``z``, as (n_z,) or (n_bins, n_z), in any normalisation. It is
            interpolated with a shape-preserving cubic and is zero outside the table.
    """

    def __init__(self, z: npt.ArrayLike, nz: npt.ArrayLike) -> None:
        self.z = ascending("z", z)
        self.nz = np.atleast_2d(finite_floats("nz", nz))
        if self.nz.ndim != 2 or self.nz.shape[1] != self.z.size or not self.nz.size:
            raise InputError(f"nz has shape {np.shape(nz)}, not (n_bins, {self.z.size}) like z")
        if self.n_bins > MAX_BINS or self.z.size > MAX_REDSHIFTS:
            raise InputError(
                f"nz has shape {self.nz.shape}, past the limits of {MAX_BINS} bins and "
                f"{MAX_REDSHIFTS} redshifts"
            )
        if self.z[0] < 0 or self.z[-1] <= 0:
            raise InputError(f"Sources must lie at z > 0, but z starts at {self.z[0]:g}")
        for number, row in enumerate(self.nz, start=1):
            if not row.max() > 0 or -row[row < 0].sum() > _MOST_NEGATIVE * row[row > 0].sum():
                raise InputError(f"n(z) of bin {number} is zero everywhere or largely negative")
        if self.z.size > 1:
            with np.errstate(over="ignore", divide="ignore"):  # A tail that underflows is flat.
                density = PchipInterpolator(self.z, self.nz.T / self.nz.max(axis=1))
            self._once = density.antiderivative()
            self._twice = self._once.antiderivative()
        self.z.flags.writeable = self.nz.flags.writeable = False

    @classmethod
    def from_file(cls, path: FileName | Sequence[FileName], **options: object) -> Self:
        """Read a 2pt FITS or SACC file, or a text table of z and a column for each bin.

        Args:
            path: The file, or a list of files whose bins follow each other.
            options: Those of `NzOptions`. They settle what a file leaves open, and an error asks
                for them when needed: ``z_column``, ``nz_columns`` and ``z_is`` for text, ``table``
                for 2pt FITS, and ``tracers`` for SACC.
        """
        paths = [path] if isinstance(path, str | os.PathLike) else list(path)
        if not paths:
            raise InputError("The list of n(z) files is empty")
        settings = NzOptions.of(options)
        tables = [_read_table(user_path(name), settings) for name in paths]
        try:
            return cls(*on_common_grid(tables))
        except InputError as error:
            raise InputError(f"{', '.join(map(str, paths))}: {error}") from error

    @property
    def n_bins(self) -> int:
        """The number of tomographic bins."""
        return len(self.nz)

    def fingerprint(self) -> str:
        """A short hash of the table."""
        return hashlib.sha256(np.array([self.z, *self.nz], np.float32).tobytes()).hexdigest()[:16]

    def share_beyond(self, z: Floats) -> Floats:
        """The share of each bin's sources that lie behind ``z``, as [bin, z]."""
        if self.z.size == 1:
            return np.tile(z < self.z[0], (self.n_bins, 1)).astype(float)
        return 1 - (self._once(np.clip(z, self.z[0], self.z[-1])) / self._once(self.z[-1])).T

    def mean_share_beyond(self, edges: Floats) -> Floats:
        """`share_beyond` averaged between consecutive ``edges``."""
        before = np.tile(np.maximum(edges - self.z[-1], 0), (self.n_bins, 1))
        if self.z.size > 1:
            inside = np.clip(edges, self.z[0], self.z[-1])
            before += (self._twice(inside) / self._once(self.z[-1])).T
        return 1 - np.diff(before) / np.diff(edges)

    def depth(self, tail: float) -> float:
        """The redshift behind which no bin has more than the share ``tail`` of its sources."""
        heavy = np.abs(self.share_beyond(self.z)).max(axis=0) > tail
        return float(self.z[np.flatnonzero(heavy)[-1] + 1 if heavy.any() else 0])
