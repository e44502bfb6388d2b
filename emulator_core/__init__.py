"""Parameters in, predictions out: matter spectra and lensing statistics with baryons."""

from typing import TYPE_CHECKING

# Imported now, so that it notices a fork after JAX has run.
from emulator_core import forks  # noqa: F401
from emulator_core.exports import on_first_use

if TYPE_CHECKING:
    from emulator_core.baryons.parameters import Baryons
    from emulator_core.cosmology.amplitude import cosmology_from
    from emulator_core.cosmology.parameters import Cosmology
    from emulator_core.cosmology.table import LinearTable
    from emulator_core.datasets.dataset import DataSet
    from emulator_core.datasets.rows import Row
    from emulator_core.datasets.sources import Sources
    from emulator_core.errors import InputError, OutOfRangeError
    from emulator_core.lensing.model import LensingModel
    from emulator_core.lensing.systematics import Systematics
    from emulator_core.matter import MatterSpectra
    from emulator_core.responses.direct import HaloModel
    from emulator_core.responses.loading import load_response

__all__ = [
    "Baryons",
    "Cosmology",
    "DataSet",
    "HaloModel",
    "InputError",
    "LensingModel",
    "LinearTable",
    "MatterSpectra",
    "OutOfRangeError",
    "Row",
    "Sources",
    "Systematics",
    "cosmology_from",
    "load_response",
]
__getattr__ = on_first_use(
    __name__,
    {
        "baryons.parameters": "Baryons",
        "cosmology.amplitude": "cosmology_from",
        "cosmology.parameters": "Cosmology",
        "cosmology.table": "LinearTable",
        "datasets.dataset": "DataSet",
        "datasets.rows": "Row",
        "datasets.sources": "Sources",
        "errors": "InputError OutOfRangeError",
        "lensing.model": "LensingModel",
        "lensing.systematics": "Systematics",
        "matter": "MatterSpectra",
        "responses.direct": "HaloModel",
        "responses.loading": "load_response",
    },
)
