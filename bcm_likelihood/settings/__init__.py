"""Every option, typed, in one place. Python, Cobaya, CosmoSIS and the command all read these."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from bcm_likelihood.settings.yaml_files import parsed_yaml as parsed_yaml
from bcm_likelihood.settings.yaml_files import read_yaml as read_yaml
from emulator_core.errors import InputError, refuse_unknown
from emulator_core.files import user_path


def mapping(name: str, given: Any, known: tuple[str, ...] | None = None) -> dict[str, Any]:
    """``given`` as a dictionary, with no keys but the ``known`` ones if any are listed."""
    if not isinstance(given, Mapping):
        raise InputError(f"{name} must hold lines of 'name: value', not {given!r:.60}")
    refuse_unknown(given, known or given, f"setting in {name}")
    return dict(given)


def numbers(name: str, given: Any) -> Any:
    """Numbers; YAML reads 2e-9 as text, as it has no decimal point."""
    import numpy as np

    from emulator_core.arrays import finite_floats

    try:
        return finite_floats(name, np.asarray(given, dtype=float))
    except (TypeError, ValueError) as error:
        raise InputError(f"{name} must be finite numbers, not {given!r:.60}") from error


def number(name: str, given: Any) -> float:
    """One of `numbers`."""
    values = numbers(name, given)
    if values.ndim:
        raise InputError(f"{name} must be one number, not {given!r:.60}")
    return float(values)


def located(folder: Path, name: Any) -> Path:
    """The file ``name``, relative to ``folder`` unless it is absolute."""
    return folder / user_path(name)
