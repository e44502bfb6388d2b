"""A data set: sources, rows, values and covariance, in one file."""

import json
import os
from collections import Counter
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Self

import numpy as np

from emulator_core.archive import read_archive, shipped, write_archive
from emulator_core.arrays import Floats, finite_floats
from emulator_core.datasets import sacc_files
from emulator_core.datasets.covariance import symmetric_covariance
from emulator_core.datasets.cut_files import read_scale_cuts
from emulator_core.datasets.rows import Edges, Row, check_rows, select_rows, side_edges
from emulator_core.datasets.sources import Sources
from emulator_core.datasets.survey_files import MAP3_ESTIMATOR, Measurement, is_fits
from emulator_core.errors import InputError
from emulator_core.files import user_path

_FORMAT, _VERSION = "bcm-likelihood data set", 2
#: The name of the data set that comes with the package.
EXAMPLE = "euclid_dr1"
MAX_VALUES = 10_000

Cuts = Mapping[str, Any] | str | os.PathLike[str] | None


def check_length(count: int) -> None:
    """Refuse a data set whose covariance would be too large."""
    if count > MAX_VALUES:
        raise InputError(f"The data set has {count} values, past the limit of {MAX_VALUES}")


@dataclass(frozen=True, eq=False, repr=False)
class DataSet:
    """A measured or mock data vector.

    Attributes:
        sources: The source bins.
        rows: What each value is.
        values: The data vector.
        covariance: Its covariance.
        n_mocks: The number of realisations behind the covariance, or None if it is analytic.
        nside: The HEALPix resolution of the maps that were measured, whose pixel window the theory
            then applies, or None.
        notes: How the set was made; anything that JSON can hold.
        map3_range: If Map3 was summed from a three-point function, the edges of its bins of the
            sides in arcmin, or None for the complete integral.
        map3_nside: In place of ``nside`` for Map3, where that alone was measured on pixels.
    """

    sources: Sources
    rows: tuple[Row, ...]
    values: Floats
    covariance: Floats
    n_mocks: int | None = None
    nside: int | None = None
    notes: Mapping[str, Any] = field(default_factory=dict)
    map3_range: Edges | None = None
    map3_nside: int | None = None

    def __post_init__(self) -> None:
        check_length(len(self.rows))
        check_rows(self.rows, self.sources.n_bins)
        for key, count in Counter(row.key() for row in self.rows).most_common(1):
            if count > 1:
                raise InputError(f"{key} appears {count} times")
        values = finite_floats("The data vector", self.values)
        if values.shape != (len(self.rows),):
            raise InputError(f"The data vector has shape {values.shape} for {len(self.rows)} rows")
        for name in ("n_mocks", "nside", "map3_nside"):
            number = getattr(self, name)
            if number is not None and not (isinstance(number, int | np.integer) and number > 0):
                raise InputError(f"{name} must be a positive whole number, not {number!r}")
            object.__setattr__(self, name, number and int(number))
        object.__setattr__(self, "map3_range", side_edges(self.map3_range))
        object.__setattr__(self, "rows", tuple(self.rows))
        object.__setattr__(self, "values", values)
        object.__setattr__(self, "covariance", symmetric_covariance(self.covariance, len(values)))

    def __repr__(self) -> str:
        counts = Counter(row.statistic for row in self.rows)
        return f"<DataSet {dict(counts)}, {self.sources.n_bins} source bin(s)>"

    def survey(self) -> dict[str, Any]:
        """The arguments of the `LensingModel` that predicts these values."""
        return {x: getattr(self, x) for x in ("sources", "rows", "nside", *MAP3_ESTIMATOR)}

    def measurement(self) -> Measurement:
        """The content as it would be in a survey's file."""
        nz = self.sources.z, self.sources.nz
        return Measurement(
            self.rows,
            self.values,
            self.covariance,
            self.n_mocks,
            nz,
            self.nside,
            self.map3_range,
            self.map3_nside,
        )

    def select(self, statistics: Collection[str] | None = None, scale_cuts: Cuts = None) -> Self:
        """The part that `select_rows` keeps; ``scale_cuts`` may also be a file of them."""
        if isinstance(scale_cuts, str | os.PathLike):
            present = {row.statistic for row in self.rows}
            cuts = read_scale_cuts(user_path(scale_cuts))
            # Surveys list the cuts of all their probes in one file.
            scale_cuts = {x: y for x, y in cuts.items() if x.split()[0] in present} or cuts
        keep = select_rows(self.rows, statistics, scale_cuts)
        return self if len(keep) == len(self.rows) else self.take(keep)

    def take(self, keep: Any) -> Self:
        """The rows with the indices ``keep``."""
        if not len(keep):
            raise InputError("No row of the data set is left")
        return replace(
            self,
            rows=tuple(self.rows[index] for index in keep),
            values=self.values[keep],
            covariance=self.covariance[np.ix_(keep, keep)],
        )

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the data set as an ``.npz`` file, or as SACC if named .fits or .sacc."""
        if is_fits(Path(path)):
            nz, notes = (self.sources.z, self.sources.nz), json.dumps(self.notes)
            sacc_files.write_measurement(Path(path), self.measurement(), nz, notes)
            return
        header = {"n_mocks": self.n_mocks, "nside": self.nside, "notes": self.notes}
        arrays = {
            "z": self.sources.z,
            "nz": self.sources.nz,
            "statistic": np.array([row.statistic for row in self.rows]),
            "bins": np.array([(*row.bins, 0)[:3] for row in self.rows]),
            "scales": np.array([(*row.scales, 0, 0)[:3] for row in self.rows], dtype=float),
            "values": self.values,
            "covariance": self.covariance,
        }
        estimator = {x: getattr(self, x) for x in MAP3_ESTIMATOR if getattr(self, x)}
        write_archive(Path(path), _FORMAT, _VERSION if estimator else 1, header | estimator, arrays)

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> Self:
        """Read an ``.npz`` file that `save` wrote, or the example if ``path`` is "euclid_dr1"."""
        path = shipped(f"{EXAMPLE}.npz") if path == EXAMPLE else user_path(path)
        with read_archive(path, _FORMAT, _VERSION) as (header, arrays):
            columns = (arrays[name].tolist() for name in ("statistic", "bins", "scales"))
            rows = tuple(
                Row(statistic, tuple(filter(None, bins)), tuple(filter(None, scales)))
                for statistic, bins, scales in zip(*columns, strict=True)
            )
            return cls(
                Sources(arrays["z"], arrays["nz"]),
                rows,
                arrays["values"],
                arrays["covariance"],
                header["n_mocks"],
                header["nside"],
                header["notes"],
                *map(header.get, MAP3_ESTIMATOR),
            )
