"""The networks of Burger et al. (2025), once `bcm fetch bacco` has installed them."""

from pathlib import Path

from emulator_core._io.archive import cache_folder
from emulator_core.baryons.parameters import RESPONSES
from emulator_core.baryons.responses.base import Response
from emulator_core.baryons.responses.networks import FILES, NetworkResponse, networks_in
from emulator_core.errors import InputError


def bacco_folder() -> Path:
    """Where they are kept."""
    return cache_folder() / "bacco"


def has_bacco() -> bool:
    """Whether they have been fetched."""
    return all((bacco_folder() / file).is_file() for file in FILES.values())


@RESPONSES.add
class Bacco(NetworkResponse):
    """The paper's own response."""

    name = "bacco"

    @classmethod
    def load(cls) -> Response:
        """Read anew each time, as they may have been fetched since."""
        if not has_bacco():
            raise InputError(f"The bacco response is not in {bacco_folder()}. Run: bcm fetch bacco")
        return cls(cls.name, *networks_in(bacco_folder()))
