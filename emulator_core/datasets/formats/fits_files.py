"""CosmoSIS's 2pt FITS format, and DES's format for Map3."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from emulator_core._io.optional import require
from emulator_core._jax.arrays import Floats
from emulator_core.datasets.formats.content import FileContent, Table, open_fits
from emulator_core.datasets.rows import Row
from emulator_core.errors import InputError, refuse_unknown
from emulator_core.statistics import STATISTICS

if TYPE_CHECKING:
    from astropy.io import fits


def _nz_tables(extensions: "fits.HDUList") -> dict[str, "fits.BinTableHDU"]:
    return {x.name.lower(): x.data for x in extensions if x.header.get("NZDATA")}


def _nz(table: "fits.BinTableHDU") -> Table:
    count = sum(re.fullmatch(r"BIN\d+", column.upper()) is not None for column in table.names)
    columns = [table[f"BIN{number}"] for number in range(1, count + 1)]
    return np.array(table["Z_MID"], float), np.array(columns, float)


def read_nz(path: Path, name: str | None) -> Table:
    """The n(z) table ``name``, which may be left out if there is only one."""
    with open_fits(path) as extensions:
        tables = _nz_tables(extensions)
        if not tables:
            raise InputError("it has no n(z) table")
        if name is None and len(tables) > 1:
            raise InputError(
                f"its n(z) tables are {list(tables)}; choose one with the option table"
            )
        name = next(iter(tables)) if name is None else name.lower()
        refuse_unknown([name], tables, "n(z) table")
        return _nz(tables[name])


def _arcmin(extension: "fits.BinTableHDU", column: str, default_unit: str | None) -> Floats:
    unit = extension.columns[column].unit or default_unit
    if not unit:
        raise InputError(f"the column {column} of {extension.name} has no unit")
    factor = require("astropy.units", "files").Unit(unit.lower()).to("arcmin")
    return factor * np.array(extension.data[column], float)


def _statistic(extension: "fits.BinTableHDU") -> str | None:
    """Which of ours a table holds."""
    header = extension.header
    if header.get("3PT_DATA") and "THETA1" in getattr(extension.data, "names", ()):
        if header.get("BIN_TYPE", "SSS") != "SSS":
            raise InputError(f"{extension.name} has BIN_TYPE {header['BIN_TYPE']}, not SSS")
        return "map3"
    quantities = header.get("2PTDATA") and (header["QUANT1"], header["QUANT2"])
    return next((name for name, x in STATISTICS.items() if x.fits and x.fits == quantities), None)


def _rows(extension: "fits.BinTableHDU", statistic: str) -> list[Row]:
    data = extension.data
    if statistic == "map3":
        scales = [_arcmin(extension, f"THETA{i}", "arcmin") for i in (1, 2, 3)]
    else:
        columns = ("ANGLEMIN", "ANGLEMAX") if "ANGLEMIN" in data.names else ("ANG",)
        scales = [_arcmin(extension, x, extension.columns["ANG"].unit) for x in columns]
    bins = [data[f"BIN{i + 1}"].astype(int) for i in range(3 if statistic == "map3" else 2)]
    pairs = zip(np.transpose(bins).tolist(), np.transpose(scales).tolist(), strict=True)
    return [Row(statistic, tuple(numbers), tuple(angles)) for numbers, angles in pairs]


def _blocks_of(image: "fits.ImageHDU", blocks: Sequence[tuple[str, int]]) -> Floats:
    """The part of a covariance that belongs to the tables ``blocks``, in their order."""
    header, matrix = image.header, np.array(image.data, float)
    starts = {header[key].lower(): header[f"STRT_{key[5:]}"] for key in header["NAME_*"]}
    if not starts or not blocks:
        return matrix
    index: list[int] = []
    for name, length in blocks:
        if name not in starts:
            raise InputError(f"its covariance has the blocks {list(starts)}, and none for {name}")
        end = min([len(matrix), *(x for x in starts.values() if x > starts[name])])
        if end - starts[name] != length:
            raise InputError(f"its covariance has {end - starts[name]} rows for {length} of {name}")
        index += range(starts[name], end)
    return matrix[np.ix_(index, index)]


def _covariance_image(extensions: "fits.HDUList") -> "fits.ImageHDU | None":
    """As in CosmoSIS, COVMAT is the one that counts among several."""
    images = [x for x in extensions if x.is_image and x.size]
    marked = [x for x in images if x.header.get("COVDATA") or x.name.upper() in ("COV", "COVMAT")]
    usual = [x for x in marked if x.name.upper() == "COVMAT"]
    choice = usual or marked or images
    if len(choice) > 1:
        raise InputError(f"it has the images {[x.name for x in choice]}, and none is COVMAT")
    return choice[0] if choice else None


def read_covariance(path: Path, blocks: Sequence[tuple[str, int]]) -> Floats:
    """The matrix in a FITS file; if it names its blocks, those of the tables ``blocks``."""
    with open_fits(path) as extensions:
        if (image := _covariance_image(extensions)) is None:
            raise InputError("it has no image")
        return _blocks_of(image, blocks)


def _sources(extensions: "fits.HDUList", tables: list["fits.BinTableHDU"]) -> Table | str:
    """The n(z) that ``tables`` name, or why there is none."""
    kernels = sorted({x.header[key].lower() for x in tables for key in x.header["KERNEL_*"]})
    if len(kernels) > 1:
        raise InputError(f"its shear comes from several source samples: {kernels}")
    present = _nz_tables(extensions)
    if kernels and kernels[0] in present:
        return _nz(present[kernels[0]])
    if not present:
        return "it has no n(z) table"
    named = f"names the n(z) table {kernels[0]}" if kernels else "names no n(z) table"
    return (
        f"KERNEL_1 of its shear {named}, and it has {', '.join(present)}; choose one with "
        "sources: {table: ...}"
    )


def read_content(path: Path) -> FileContent:
    """xi+, xi- and Map3, with a remark on the other probes in the file."""
    with open_fits(path) as extensions:
        found = [(x, statistic) for x in extensions if (statistic := _statistic(x))]
        tables = [table for table, _ in found]
        others = ", ".join(
            f"{x.name} ({len(x.data)} values)"
            for x in extensions
            if (x.header.get("2PTDATA") or x.header.get("3PT_DATA")) and x not in tables
        )
        if not found:
            raise InputError(f"it holds no xi+, xi- or Map3, only {others or 'other tables'}")
        blocks = tuple((table.name.lower(), len(table.data)) for table in tables)
        image = _covariance_image(extensions)
        angles = [
            np.full(len(table.data), np.nan) if statistic == "map3" else table.data["ANG"]
            for table, statistic in found
        ]
        return FileContent(
            rows=tuple(row for table, statistic in found for row in _rows(table, statistic)),
            values=np.concatenate([table.data["VALUE"] for table in tables]).astype(float),
            covariance=None if image is None else _blocks_of(image, blocks),
            nz=_sources(extensions, tables),
            n_mocks=None if image is None else image.header.get("NSIM"),
            angles=np.concatenate(angles).astype(float),
            blocks=blocks,
            remarks=(f"Passed over in {path.name}: {others}",) if others else (),
        )
