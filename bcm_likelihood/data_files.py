"""Assembling a data set from users' own files."""

import os
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from bcm_likelihood.settings import (
    located,
    map3_range_from,
    mapping,
    numbers,
    read_yaml,
    rows_from,
    sources_from,
)
from bcm_likelihood.survey import Survey
from emulator_core import DataSet, InputError, LensingModel, Sources
from emulator_core.archive import map_array
from emulator_core.arrays import Floats, as_floats
from emulator_core.datasets import fits_files, sacc_files
from emulator_core.datasets.covariance import symmetric_covariance
from emulator_core.datasets.dataset import EXAMPLE, check_length
from emulator_core.datasets.labelled import labelled_values
from emulator_core.datasets.rows import STATISTICS
from emulator_core.datasets.survey_files import Measurement, is_fits, is_sacc, open_fits
from emulator_core.datasets.text import read_text_table
from emulator_core.files import user_path

DataSource = str | os.PathLike[str] | Mapping[str, Any] | DataSet

_SETTINGS = (
    *("files", "values", "value_column", "statistic", "columns", "sources", *STATISTICS),
    *("covariance", "extra_covariance", "n_mocks", "nside", "bins_per_decade", "map3_range"),
    *("map3_nside", "analytic"),
)
_NEEDED = ("area_deg2", "galaxies_per_arcmin2", "sigma_e_per_component")


def _array(path: Path) -> Floats:
    """The numbers in an ``.npy`` file, a FITS image or a text file."""
    if is_fits(path):
        with open_fits(path) as extensions:
            return as_floats(
                "its image", next((x.data for x in extensions if x.is_image and x.size), None)
            )
    if path.suffix.lower() != ".npy":
        return read_text_table(path).values
    return as_floats(str(path), map_array(path))


def _paths(folder: Path, given: Any) -> list[Path]:
    return [
        located(folder, name) for name in (given if isinstance(given, list) else [given]) if name
    ]


def _has_map3(measurement: Measurement) -> bool:
    return any(row.statistic == "map3" for row in measurement.rows)


def _from_file(path: Path, settings: dict[str, Any]) -> Measurement:
    if not is_fits(path):
        return DataSet.load(path).measurement()
    per_decade = settings.get("bins_per_decade")
    if (
        per_decade is not None
        and not (per_decade := float(numbers("bins_per_decade", per_decade))) > 0
    ):
        raise InputError("bins_per_decade must be positive")
    with open_fits(path) as extensions:
        if is_sacc(extensions):
            return sacc_files.read_measurement(path, per_decade)
        measurement = fits_files.read_measurement(extensions, per_decade)
    if _has_map3(measurement) and "map3_range" not in settings:
        raise InputError(
            f"{path} does not say which triangles its Map3 was summed over, which changes it up to "
            "5 times. Set map3_range to the binning of its three-point function, for DES Y3 "
            "{min: 0.5, max: 80, bins: 20, cut: 8}, or to 'complete' for the whole integral."
        )
    return measurement


def _from_values(folder: Path, settings: dict[str, Any], sources: Sources | None) -> Measurement:
    if sources is None:
        raise InputError("values needs sources")
    path, column = located(folder, settings["values"]), settings.get("value_column", 0)
    if "columns" in settings:
        return labelled_values(
            path, np.atleast_2d(_array(path)), settings.get("statistic"), settings["columns"]
        )
    values = np.squeeze(_array(path))
    if values.ndim == 2:
        if column not in range(1, values.shape[1] + 1):
            raise InputError(
                f"{path} has {values.shape[1]} columns; set value_column, counting from 1"
            )
        values = values[:, column - 1]
    return Measurement(rows_from(settings, sources.n_bins), np.atleast_1d(values))


def _one(name: str, candidates: list[Any]) -> Any:
    """What the files agree on, if they say anything."""
    stated = [x for x in candidates if x is not None]
    for other in stated[1:]:
        if not all(
            map(np.array_equal, *(x if name == "sources" else [x] for x in (stated[0], other)))
        ):
            raise InputError(f"The files differ in their {name}; set {name}")
    return stated[0] if stated else None


def _analytic(given: Any, data: DataSet) -> Floats:
    """The covariance that `bcm mock` would give the rows and sources of ``data``."""
    stated = mapping(
        "analytic", given, (*_NEEDED, "cosmology", "baryons", "systematics", "covariance")
    )
    if not stated.keys() >= set(_NEEDED):
        raise InputError(f"An analytic covariance needs {', '.join(_NEEDED)}")
    survey = replace(Survey.from_settings(stated), sources=data.sources, rows=data.rows)
    model = LensingModel(**data.survey(), beyond_range="hold")
    return survey.covariance(model, survey.area(), survey.noise())[0]


def _covariance(
    folder: Path, settings: dict[str, Any], parts: list[Measurement]
) -> tuple[Floats, Any]:
    """The sum of all covariances in files, and the number of mocks."""
    size = sum(len(part.rows) for part in parts)
    check_length(size)

    def read(key: str) -> list[Floats]:
        return [
            symmetric_covariance(_array(x), size, str(x)) for x in _paths(folder, settings.get(key))
        ]

    if "analytic" in settings:
        if settings.keys() & {"covariance", "extra_covariance", "n_mocks"}:
            raise InputError("analytic takes the place of covariance, extra_covariance and n_mocks")
        return np.eye(size), None
    terms = read("covariance")
    if terms and "n_mocks" not in settings:
        raise InputError(
            "Set n_mocks to the number of mocks behind the covariance, or to 'analytic'"
        )
    if not terms:
        if len(parts) > 1 or parts[0].covariance is None:
            raise InputError(f"Set covariance to a file that covers all {size} values together")
        terms = [parts[0].covariance]
    n_mocks = settings.get("n_mocks", parts[0].n_mocks)
    return sum(
        terms[1:] + read("extra_covariance"), terms[0]
    ), None if n_mocks == "analytic" else n_mocks


def _assemble(folder: Path, given: Mapping[str, Any]) -> DataSet:
    settings = {x: y for x, y in mapping("the data set", given, _SETTINGS).items() if y is not None}
    if ("files" in settings) == ("values" in settings) or (
        "files" in settings and settings.keys() & STATISTICS
    ):
        raise InputError("Give either files, or values with the scales of their statistics")
    sources = sources_from(settings["sources"], folder) if "sources" in settings else None
    parts = [_from_file(path, settings) for path in _paths(folder, settings.get("files"))]
    parts = parts or [_from_values(folder, settings, sources)]
    if sources is None:
        table = _one("sources", [part.nz for part in parts])
        if table is None:
            raise InputError("The files hold no n(z); set sources: {file: ...}")
        sources = Sources(*table)
    nside = (
        settings["nside"] if "nside" in settings else _one("nside", [[x.nside] for x in parts])[0]
    )
    own = _one("map3_range", [[x.map3_range] for x in parts if _has_map3(x)] or [[None]])[0]
    data = DataSet(
        sources,
        tuple(row for part in parts for row in part.rows),
        np.concatenate([part.values for part in parts]),
        *_covariance(folder, settings, parts),
        nside=nside,
        map3_range=map3_range_from(settings["map3_range"]) if "map3_range" in settings else own,
        map3_nside=settings.get("map3_nside", _one("map3_nside", [x.map3_nside for x in parts])),
    )
    if "analytic" in settings:
        return replace(data, covariance=_analytic(settings["analytic"], data))
    return data


def load_data(source: DataSource) -> DataSet:
    """A data set from our ``.npz``, a 2pt FITS or SACC file, or a description of several files.

    The description is a mapping or a YAML file; docs/data.md lists its settings.
    """
    if isinstance(source, DataSet):
        return source
    if isinstance(source, Mapping):
        return _assemble(Path(), source)
    if not isinstance(source, str | os.PathLike):
        raise InputError(f"Expected the path of a data set or {EXAMPLE!r}, not {source!r:.60}")
    path = user_path(source)
    if path.suffix.lower() in (".yaml", ".yml"):
        return _assemble(path.parent, read_yaml(path))
    return _assemble(Path(), {"files": path}) if is_fits(path) else DataSet.load(source)
