"""CosmoSIS's 2pt FITS format, and DES's format for Map3."""

from typing import Any

import numpy as np

from emulator_core.arrays import Floats
from emulator_core.datasets.rows import Row
from emulator_core.datasets.survey_files import Measurement, Table, edges_around
from emulator_core.errors import InputError, refuse_unknown
from emulator_core.optional import require

_SHEAR = {("G+R", "G+R"): "xi_plus", ("G-R", "G-R"): "xi_minus"}


def read_nz(extensions: Any, name: str | None) -> Table:
    """The n(z) table ``name``, which may be left out if there is only one."""
    tables = {x.name.lower(): x.data for x in extensions if x.header.get("NZDATA")}
    if not tables or (name is None and len(tables) > 1):
        raise InputError(f"its n(z) tables are {list(tables)}; choose one with the option table")
    name = next(iter(tables)) if name is None else str(name).lower()
    refuse_unknown([name], tables, "n(z) table")
    count = sum(column.upper().startswith("BIN") for column in tables[name].names)
    columns = [tables[name][f"BIN{number}"] for number in range(1, count + 1)]
    return np.array(tables[name]["Z_MID"], float), np.array(columns, float)


def _arcmin(extension: Any, column: str) -> Floats:
    unit = extension.columns[column].unit or extension.columns["ANG"].unit
    if not unit:
        raise InputError(f"the column {column} of {extension.name} has no unit")
    factor = require("astropy.units", "files").Unit(unit.lower()).to("arcmin")
    return factor * np.array(extension.data[column], float)


def _rows(extension: Any, bins_per_decade: float | None) -> list[Row]:
    """The rows of one table; none if it is not about shear."""
    header, data = extension.header, extension.data
    if header.get("3PT_DATA") and "THETA1" in getattr(data, "names", ()):
        if header.get("BIN_TYPE", "SSS") != "SSS":
            raise InputError(f"{extension.name} has BIN_TYPE {header['BIN_TYPE']}, not SSS")
        statistic, order = "map3", 3
        scales = np.transpose([data[f"THETA{i}"] for i in (1, 2, 3)])
    elif header.get("2PTDATA") and (header["QUANT1"], header["QUANT2"]) in _SHEAR:
        statistic, order = _SHEAR[header["QUANT1"], header["QUANT2"]], 2
        if "ANGLEMIN" in data.names:
            scales = np.transpose([_arcmin(extension, x) for x in ("ANGLEMIN", "ANGLEMAX")])
        else:
            scales = edges_around(_arcmin(extension, "ANG").tolist(), bins_per_decade)
    else:
        return []
    bins = np.transpose([data[f"BIN{i + 1}"] for i in range(order)]).astype(int).tolist()
    return [Row(statistic, tuple(b), tuple(s)) for b, s in zip(bins, scales.tolist(), strict=True)]


def _covariance(extensions: Any, tables: list[Any]) -> tuple[Floats | None, int | None]:
    """The part of the file's covariance that belongs to ``tables``, and its number of mocks."""
    images = [
        x for x in extensions if x.header.get("COVDATA") or x.name.upper() in ("COV", "COVMAT")
    ]
    if not images:
        return None, None
    header, matrix = images[0].header, images[0].data
    starts = {header[key].lower(): header[f"STRT_{key[5:]}"] for key in header["NAME_*"]}
    starts = starts or {tables[0].name.lower(): 0}
    index = np.concatenate([starts[x.name.lower()] + np.arange(len(x.data)) for x in tables])
    if index.max() >= len(matrix):
        raise InputError(
            f"its covariance has {len(matrix)} rows, but the data need {index.max() + 1}"
        )
    return np.array(matrix, float)[np.ix_(index, index)], header.get("NSIM")


def read_measurement(extensions: Any, bins_per_decade: float | None) -> Measurement:
    """xi+, xi- and Map3. Other probes in the file are passed over."""
    found = [(x, rows) for x in extensions if (rows := _rows(x, bins_per_decade))]
    if not found:
        raise InputError("it holds no xi+, xi- or Map3")
    tables = [table for table, _ in found]
    kernels = {x.header[key].lower() for x in tables for key in x.header["KERNEL_*"]}
    if len(kernels) > 1:
        raise InputError(f"its shear comes from several source samples: {sorted(kernels)}")
    present = kernels & {x.name.lower() for x in extensions}
    return Measurement(
        tuple(row for _, rows in found for row in rows),
        np.concatenate([table.data["VALUE"] for table in tables]).astype(float),
        *_covariance(extensions, tables),
        nz=read_nz(extensions, present.pop()) if present else None,
    )
