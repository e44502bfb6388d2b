"""SACC files. It has no standard names for aperture moments, so those two are our own."""

import json
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from emulator_core.arrays import Floats
from emulator_core.datasets.rows import CORRELATIONS, Row, mean_separation
from emulator_core.datasets.survey_files import MAP3_ESTIMATOR, Measurement, Table, edges_around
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
_VERSION = 2


def _load(path: Path) -> Any:
    content = require("sacc", "files").Sacc.load_fits(str(path))
    if content.metadata.get("bcm_version", 1) > _VERSION:
        raise InputError("it was written by a later release; upgrade bcm-likelihood")
    return content


def _source_names(content: Any) -> list[str]:
    """The tracers of the lensing data, or else all that are marked as shear, in natural order."""
    names = {name for x in content.data if x.data_type in _STATISTICS for name in x.tracers}
    names |= {name for name, x in content.tracers.items() if x.quantity == "galaxy_shear"}
    return sorted(names, key=lambda name: re.sub(r"\d+", lambda digits: digits[0].zfill(9), name))


def _table(content: Any, names: Sequence[str]) -> Table:
    tracers = [content.tracers[name] for name in names]
    z = np.unique(np.concatenate([tracer.z for tracer in tracers])).astype(float)
    return z, np.array([np.interp(z, tracer.z, tracer.nz, left=0, right=0) for tracer in tracers])


def read_nz(path: Path, tracers: Sequence[str] | None) -> Table:
    """n(z) of ``tracers``; by default those of the sources."""
    content = _load(path)
    names = list(tracers or _source_names(content))
    if not names:
        raise InputError(
            f"choose among its tracers {list(content.tracers)} with the option tracers"
        )
    refuse_unknown(names, content.tracers, "tracer")
    return _table(content, names)


def _scales(statistic: str, point: Any, bins_per_decade: float | None) -> list[float]:
    if statistic in _RADII:
        return [point.tags[tag] for tag in _RADII[statistic]]
    if "theta_min" in point.tags:
        return [point.tags["theta_min"], point.tags["theta_max"]]
    if (window := point.tags.get("window")) is not None and hasattr(window, "min"):
        return [window.min, window.max]
    return edges_around([point.tags["theta"]], bins_per_decade)[0].tolist()


def read_measurement(path: Path, bins_per_decade: float | None) -> Measurement:
    """The lensing statistics, with angles in arcmin. Other probes are passed over."""
    content = _load(path)
    names = _source_names(content)
    index = [i for i, point in enumerate(content.data) if point.data_type in _STATISTICS]
    if not index:
        raise InputError(f"it holds none of {', '.join(_STATISTICS)}")
    rows = []
    for point in (content.data[i] for i in index):
        statistic = _STATISTICS[point.data_type]
        scales = tuple(float(x) for x in _scales(statistic, point, bins_per_decade))
        rows.append(Row(statistic, tuple(names.index(x) + 1 for x in point.tracers), scales))
    covariance: Floats | None = None
    if content.has_covariance():
        covariance = content.covariance.dense[np.ix_(index, index)]
    n_mocks, nside, edges, map3_nside = map(
        content.metadata.get, ("n_mocks", "nside", *MAP3_ESTIMATOR)
    )
    nz = _table(content, names)
    return Measurement(
        tuple(rows),
        content.mean[index],
        covariance,
        n_mocks,
        nz,
        nside,
        edges and tuple(json.loads(edges)),
        map3_nside,
    )


def write_measurement(path: Path, measurement: Measurement, nz: Table, notes: str) -> None:
    """Write a SACC file that `read_measurement` reads back whole."""
    content = require("sacc", "files").Sacc()
    for index, column in enumerate(nz[1]):
        content.add_tracer("NZ", f"source_{index}", nz[0], column, quantity="galaxy_shear")
    for row, value in zip(measurement.rows, measurement.values, strict=True):
        if row.statistic in CORRELATIONS:
            low, high = row.scales
            tags = {"theta": mean_separation(low, high), "theta_min": low, "theta_max": high}
        else:
            tags = dict(zip(_RADII[row.statistic], row.scales, strict=True))
        tracers = tuple(f"source_{number - 1}" for number in row.bins)
        content.add_data_point(_TYPES[row.statistic], tracers, value, **tags)
    if measurement.covariance is not None:
        content.add_covariance(measurement.covariance)
    extras: dict[str, Any] = {
        "n_mocks": measurement.n_mocks,
        "nside": measurement.nside,
        "notes": notes,
    }
    extras["map3_range"] = measurement.map3_range and json.dumps(measurement.map3_range)
    extras["map3_nside"] = measurement.map3_nside
    extras["bcm_version"] = _VERSION if any(map(extras.get, MAP3_ESTIMATOR)) else 1
    content.metadata = {x: y for x, y in extras.items() if y}
    with replacing_path(path) as scratch:
        content.save_fits(str(scratch))
