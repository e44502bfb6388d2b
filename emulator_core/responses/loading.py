"""Finding a response by its name or path."""

import os
from collections.abc import Mapping
from functools import cache
from pathlib import Path
from typing import Any

from emulator_core.archive import cache_folder, shipped
from emulator_core.emulator import bacco
from emulator_core.errors import InputError
from emulator_core.files import user_path
from emulator_core.responses.base import CombinedResponse, Response
from emulator_core.responses.networks import FILES, NetworkResponse
from emulator_core.responses.spectrum_tables import load_ratios, ratios_of_spectra
from emulator_core.responses.tabulated import TabulatedResponse
from emulator_core.responses.tng import TngFormula

ResponseSource = str | os.PathLike[str] | Response | Mapping[str, Any]


def bacco_folder() -> Path:
    """Where `bcm fetch bacco` keeps its networks."""
    return cache_folder() / "bacco"


def has_bacco() -> bool:
    """Whether the paper's networks have been fetched."""
    return all((bacco_folder() / file).is_file() for file in FILES.values())


@cache
def _built_in(name: str) -> Response:
    return TngFormula() if name == "tng" else NetworkResponse.from_folder(name, shipped(name))


def load_response(source: object = "halo") -> Response:
    """A source of S and R. It never downloads anything.

    Args:
        source: One of these:

            - "halo": this package's own halo-model response, not the paper's trained network.
            - "bacco": the paper's networks, once `bcm fetch bacco` has installed them.
            - "tng": BiHalofit's formula for R in IllustrisTNG.
            - A folder from `bcm train` or `bcm import`, or one with the paper's two pickles.
            - An ``.npz`` file of `MeasuredRatios`.
            - ``{"hydro": path, "gravity": path}``, for S from two tables of z, k and P.
            - ``{"power": source, "bispectrum": source}``, for S from one and R from another.
    """
    if isinstance(source, Response):
        return source
    if isinstance(source, Mapping) and source.keys() == {"power", "bispectrum"}:
        return CombinedResponse(load_response(source["power"]), load_response(source["bispectrum"]))
    if isinstance(source, Mapping) and source.keys() == {"hydro", "gravity"}:
        hydro, gravity = user_path(source["hydro"]), user_path(source["gravity"])
        return TabulatedResponse(ratios_of_spectra(hydro, gravity), f"{hydro} over {gravity}")
    if source in ("halo", "tng"):
        return _built_in(source)
    if source == "bacco":
        if not has_bacco():
            raise InputError(f"The bacco response is not in {bacco_folder()}. Run: bcm fetch bacco")
        return NetworkResponse.from_folder("bacco", bacco_folder())
    name = os.fspath(source) if isinstance(source, str | os.PathLike) else ""
    folder = user_path(name)
    if name.endswith(".npz") or ".npz:" in name or ("," in name and not folder.is_dir()):
        return TabulatedResponse(load_ratios(name), name)
    if not name or not folder.is_dir():
        raise InputError(
            f"The response {source!r} is neither 'halo', 'bacco', 'tng', a folder of weights, "
            "an .npz table, nor {'power': ..., 'bispectrum': ...}. For two tables of z, k and P, "
            "write {'hydro': ..., 'gravity': ...}, or HYDRO,GRAVITY."
        )
    if (folder / bacco.PICKLES["S"]).exists():
        return NetworkResponse(name, *bacco.read_folder(folder))
    return NetworkResponse.from_folder(name, folder)
