"""SACC files. It has no standard names for aperture moments, so those two are our own."""

import gzip
import json
import re
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from emulator_core.datasets.nz_files import on_common_grid
from emulator_core.datasets.rows import CORRELATIONS, Row, mean_separation
from emulator_core.datasets.survey_files import (
    HEADER,
    VERSION,
    Measurement,
    Table,
    blaming,
    is_fits,
)
from emulator_core.errors import InputError, refuse_unknown
from emulator_core.files import replacing_path
from emulator_core.optional import require

_TYPES = {
    "xi_kappa": "galaxy_convergence_xi",
    "xi_plus": "galaxy_shear_xi_plus",
    "xi_minus": "galaxy_shear_xi_minus",
    "map2": "galaxy_shear_map2",
    "map3": "galaxy_shear_map3",
}
_STATISTICS = {theirs: ours for ours, theirs in _TYPES.items()}
_RADII = {"map2": ("theta",), "map3": ("theta1", "theta2", "theta3")}
#: SACC's metadata are plain numbers and strings, so these are JSON.
_AS_JSON = ("mock_statistics", "map3_range", "notes")


def _is_named_hdf5(path: Path) -> bool:
    return path.name.lower().removesuffix(".gz").endswith((".hdf5", ".h5", ".hdf"))


def is_named_sacc(path: Path) -> bool:
    """Whether output of this name is written as SACC."""
    return is_fits(path) or _is_named_hdf5(path)


def _load(path: Path) -> Any:
    content = require("sacc", "files").Sacc.load(str(path))
    if not content.tracers:
        raise InputError("it is not a SACC file, or has no tracers")
    if content.metadata.get("bcm_version", 1) > VERSION:
        raise InputError("it was written by a later release; upgrade bcm-likelihood")
    return content


def _source_names(content: Any) -> list[str]:
    """The tracers of the lensing data, and all that are marked as shear, in natural order."""
    names = {name for x in content.data if x.data_type in _STATISTICS for name in x.tracers}
    names |= {name for name, x in content.tracers.items() if x.quantity == "galaxy_shear"}
    return sorted(names, key=lambda name: re.sub(r"\d+", lambda digits: digits[0].zfill(9), name))


def _table(content: Any, names: Sequence[str]) -> Table:
    tracers = [content.tracers[name] for name in names]
    return on_common_grid([(np.array(x.z, float), np.array([x.nz], float)) for x in tracers])


def read_nz(path: Path, tracers: Sequence[str] | None) -> Table:
    """n(z) of ``tracers``; by default those of the sources."""
    with blaming(path):
        content = _load(path)
        names = list(tracers or _source_names(content))
        if not names:
            raise InputError(
                f"choose among its tracers {list(content.tracers)} with the option tracers"
            )
        refuse_unknown(names, content.tracers, "tracer")
        return _table(content, names)


def _scales(statistic: str, tags: dict[str, Any]) -> list[float]:
    if statistic in _RADII:
        return [tags[tag] for tag in _RADII[statistic]]
    if "theta_min" in tags:
        return [tags["theta_min"], tags["theta_max"]]
    window: Any = tags.get("window")
    return [window.min, window.max] if hasattr(window, "min") else [tags["theta"]]


def _header(metadata: dict[str, Any]) -> dict[str, Any]:
    """What our own files record. Of another code's file, only the plain numbers are read."""
    header = {name: metadata[name] for name in HEADER if name in metadata}
    if "bcm_version" not in metadata:
        return {name: value for name, value in header.items() if name not in _AS_JSON}
    # Before version 3, a prediction's only note was a line of text.
    if origin := re.fullmatch(r"response: (.*)", header.get("notes", "")):
        header["notes"] = json.dumps({"response": None if origin[1] == "none" else origin[1]})
    return header | {name: json.loads(header[name]) for name in _AS_JSON if name in header}


def read_measurement(path: Path) -> Measurement:
    """The lensing statistics, with angles in arcmin and a remark on the other probes."""
    with blaming(path):
        content = _load(path)
        names = _source_names(content)
        index = [i for i, point in enumerate(content.data) if point.data_type in _STATISTICS]
        counts = Counter(x.data_type for x in content.data if x.data_type not in _STATISTICS)
        others = ", ".join(f"{name} ({count} values)" for name, count in counts.items())
        if not index:
            raise InputError(f"it holds none of {', '.join(_STATISTICS)}, only {others}")
        is_ours = "bcm_version" in content.metadata
        rows, angles = [], []
        for point in (content.data[i] for i in index):
            statistic = _STATISTICS[point.data_type]
            bins = tuple(names.index(name) + 1 for name in point.tracers)
            rows.append(Row(statistic, bins, tuple(map(float, _scales(statistic, point.tags)))))
            angle = point.tags.get("stated_angle" if is_ours else "theta", np.nan)
            angles.append(angle if statistic in CORRELATIONS else np.nan)
        has_nz = all(hasattr(content.tracers[name], "nz") for name in names)
        return Measurement(
            rows=tuple(rows),
            values=np.array(content.mean[index], float),
            covariance=content.covariance and content.covariance.dense[np.ix_(index, index)],
            nz=_table(content, names) if has_nz else "its tracers have no n(z)",
            angles=np.array(angles, float),
            states_range=is_ours,
            remarks=(f"Passed over in {path.name}: {others}",) if others else (),
            **_header(content.metadata),
        )


def _tags(row: Row, angle: float | None) -> dict[str, float]:
    if row.statistic not in CORRELATIONS:
        return dict(zip(_RADII[row.statistic], map(float, row.scales), strict=True))
    low, high = map(float, row.scales)
    tags = {"theta": mean_separation(low, high), "theta_min": low, "theta_max": high}
    return tags if angle is None else tags | {"stated_angle": angle}


def write_measurement(path: Path, measurement: Measurement) -> None:
    """Write a file that `read_measurement` reads back whole: as HDF5 if so named, else as FITS."""
    content = require("sacc", "files").Sacc()
    assert not isinstance(measurement.nz, str)
    z, nz = measurement.nz
    for index, column in enumerate(nz):
        content.add_tracer("NZ", f"source_{index}", z, column, quantity="galaxy_shear")
    for index, (row, value) in enumerate(zip(measurement.rows, measurement.values, strict=True)):
        angle = None if measurement.angles is None else float(measurement.angles[index])
        tracers = tuple(f"source_{number - 1}" for number in row.bins)
        content.add_data_point(_TYPES[row.statistic], tracers, value, **_tags(row, angle))
    if measurement.covariance is not None:
        content.add_covariance(measurement.covariance)
    header = {name: value for name, value in measurement.header().items() if value}
    header |= {name: json.dumps(header[name]) for name in _AS_JSON if name in header}
    content.metadata = header | {"bcm_version": measurement.version()}
    with replacing_path(path) as scratch:
        (content.save_hdf5 if _is_named_hdf5(path) else content.save_fits)(str(scratch))
        if path.suffix == ".gz":
            scratch.write_bytes(gzip.compress(scratch.read_bytes()))
