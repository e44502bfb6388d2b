"""Reading settings that users typed into a YAML file."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import yaml

from emulator_core.arrays import Floats, finite_floats
from emulator_core.errors import InputError, refuse_unknown

_MAX_BYTES = 2**20


def read_yaml(path: Path) -> dict[str, Any]:
    """A YAML file that holds a mapping."""
    if path.stat().st_size > _MAX_BYTES:
        raise InputError(f"{path} is larger than the limit of {_MAX_BYTES} bytes")
    try:
        content = yaml.safe_load(path.read_bytes())
    except yaml.YAMLError as error:
        raise InputError(f"{path} is not valid YAML: {error}") from error
    return mapping(str(path), content or {})


def mapping(name: str, given: Any, known: tuple[str, ...] | None = None) -> dict[str, Any]:
    """``given`` as a dictionary, with no keys but the ``known`` ones if any are listed."""
    if not isinstance(given, Mapping):
        raise InputError(f"{name} must hold lines of 'name: value', not {given!r:.60}")
    refuse_unknown(given, known or given, f"setting in {name}")
    return dict(given)


def numbers(name: str, given: Any) -> Floats:
    """Numbers; YAML reads 2e-9 as text, as it has no decimal point."""
    try:
        return finite_floats(name, np.asarray(given, dtype=float))
    except (TypeError, ValueError) as error:
        raise InputError(f"{name} must be finite numbers, not {given!r:.60}") from error
