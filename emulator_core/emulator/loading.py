"""Finding a response by its name or path."""

import os
from functools import cache
from pathlib import Path

from emulator_core.archive import shipped
from emulator_core.emulator.network import Network
from emulator_core.emulator.network_response import NetworkResponse
from emulator_core.emulator.response import Response
from emulator_core.errors import InputError

ResponseSource = str | os.PathLike[str] | Response


def _from_folder(name: str, folder: Path) -> NetworkResponse:
    return NetworkResponse(
        name, *(Network.load(folder / f"{x}.npz") for x in ("power", "bispectrum"))
    )


@cache
def _halo() -> Response:
    return _from_folder("halo", shipped("halo"))


def load_response(source: ResponseSource = "halo") -> Response:
    """The response called ``source``, or the one in a folder with power.npz and bispectrum.npz.

    ``halo`` is this package's own halo-model response, not the paper's trained network.
    """
    if isinstance(source, Response):
        return source
    if source == "halo":
        return _halo()
    if not isinstance(source, str | os.PathLike) or not Path(source).expanduser().is_dir():
        raise InputError(f"The response {source!r} is neither 'halo' nor a folder of weights")
    return _from_folder(os.fspath(source), Path(source).expanduser())
