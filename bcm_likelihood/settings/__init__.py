"""Reading settings that users typed into a YAML file."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import yaml

from emulator_core import Baryons, Cosmology, Sources, Systematics
from emulator_core.archive import shipped
from emulator_core.arrays import Floats, finite_floats
from emulator_core.cosmology.amplitude import AMPLITUDES, cosmology_from
from emulator_core.datasets.dataset import EXAMPLE
from emulator_core.datasets.rows import (
    CORRELATIONS,
    MAX_ANGULAR_BINS,
    STATISTICS,
    Edges,
    Row,
    all_rows,
    side_edges,
)
from emulator_core.errors import InputError, refuse_unknown
from emulator_core.files import user_path

_MAX_BYTES = 2**20
_ANGLE_BINS = 40


class _Loader(yaml.SafeLoader):
    """PyYAML would keep the last of two equal keys, and drop the first in silence."""

    def compose_mapping_node(self, anchor: Any) -> Any:
        node, seen = super().compose_mapping_node(anchor), set()
        for key, _ in node.value:
            if isinstance(key, yaml.ScalarNode):
                if key.value in seen:
                    line = key.start_mark.line + 1
                    raise yaml.YAMLError(f"{key.value!r:.60} is set a second time on line {line}")
                seen.add(key.value)
        return node


def parsed_yaml(name: str, text: str | bytes) -> Any:
    """The plain values in ``text``."""
    try:
        return yaml.load(text, _Loader)
    except yaml.YAMLError as error:
        raise InputError(f"{name} is not valid YAML: {error}") from error


def read_yaml(path: Path) -> dict[str, Any]:
    """A YAML file that holds a mapping."""
    try:
        if path.stat().st_size > _MAX_BYTES:
            raise InputError(f"{path} is larger than the limit of {_MAX_BYTES} bytes")
        content = parsed_yaml(str(path), path.read_bytes())
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}") from error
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


def number(name: str, given: Any) -> float:
    """One of `numbers`."""
    values = numbers(name, given)
    if values.ndim:
        raise InputError(f"{name} must be one number, not {given!r:.60}")
    return float(values)


def located(folder: Path, name: Any) -> Path:
    """The file ``name``, relative to ``folder`` unless it is absolute."""
    return folder / user_path(name)


def _complete(name: str, given: Any, known: tuple[str, ...]) -> list[float]:
    given = mapping(name, given, known)
    values = numbers(f"{name}: {', '.join(known)}", [given.get(key) for key in known])
    if values.shape != (len(known),) or values.min() <= 0:
        raise InputError(f"{name} needs one positive number each for {', '.join(known)}")
    return values.tolist()


def sources_from(given: Any, folder: Path) -> Sources:
    """Sources from {file: ..., options of `Sources.from_file`} or {z0, alpha, beta, z_max}."""
    given = mapping("sources", given)
    if "file" in given:
        options = mapping(
            "sources", given, ("file", "z_column", "nz_columns", "z_is", "table", "tracers")
        )
        return Sources.from_file(located(folder, options.pop("file")), **options)
    z0, alpha, beta, z_max = _complete("sources", given, ("z0", "alpha", "beta", "z_max"))
    z = np.linspace(0, z_max, 601)
    return Sources(z, (z / z0) ** alpha * np.exp(-((z / z0) ** beta)))


def _scales(name: str, given: Any) -> Floats | None:
    if name not in CORRELATIONS or not isinstance(given, Mapping):
        return None if given is None else numbers(name, given)
    return _logarithmic(name, given)


def _logarithmic(name: str, given: Any) -> Floats:
    low, high, count = _complete(name, given, ("min", "max", "bins"))
    if count % 1 or count > MAX_ANGULAR_BINS:
        raise InputError(f"{name}: bins must be a whole number up to {MAX_ANGULAR_BINS}")
    return np.geomspace(low, high, int(count) + 1)


def map3_range_from(given: Any) -> Edges | None:
    """From "complete", a list of edges, or logarithmic bins {min, max, bins} in arcmin.

    ``cut`` keeps those that start at or above it, and ``angle_bins`` is checked to be fine.
    """
    if given is None or given == "complete":
        return None
    if not isinstance(given, Mapping):
        return side_edges(numbers("map3_range, unless it is 'complete',", given))
    stated = mapping("map3_range", given, ("min", "max", "bins", "cut", "angle_bins"))
    cut, angles = (
        number(x, stated.pop(x, y)) for x, y in [("cut", 0), ("angle_bins", _ANGLE_BINS)]
    )
    if angles < _ANGLE_BINS:
        raise InputError(
            f"map3_range models the angle as continuous, so give it {_ANGLE_BINS} or more bins"
        )
    edges = _logarithmic("map3_range", stated)
    return side_edges(edges[edges >= cut * (1 - 1e-9)])


def rows_from(settings: Mapping[str, Any], n_bins: int) -> tuple[Row, ...]:
    """All rows of the statistics that ``settings`` gives scales for."""
    return all_rows(n_bins, {name: _scales(name, settings.get(name)) for name in STATISTICS})


def example_settings() -> dict[str, Any]:
    """The settings of the example data set."""
    return read_yaml(shipped(f"{EXAMPLE}.yaml"))


def point_settings(given: Mapping[str, Any]) -> dict[str, Any]:
    """``cosmology``, ``baryons`` and ``systematics`` of ``given``, filled in from the example."""
    defaults, settings = example_settings(), {}
    if mapping("cosmology", given.get("cosmology") or {}).keys() & AMPLITUDES:
        del defaults["cosmology"]["sigma8"]
    known = {"cosmology": None, "baryons": Baryons.names(), "systematics": Systematics.names()}
    for name, keys in known.items():
        settings[name] = defaults[name] | mapping(name, given.get(name) or {}, keys)
    return settings | ({"baryons": None} if given.get("baryons", {}) is None else {})


def point_from(given: Mapping[str, Any]) -> tuple[Cosmology, Baryons | None, Systematics]:
    """The point that `point_settings` describes; ``baryons: null`` is gravity only."""
    cosmology, baryons, systematics = (
        section and {name: numbers(name, value)[()] for name, value in section.items()}
        for section in point_settings(given).values()
    )
    feedback = Baryons(**baryons) if baryons else None
    return cosmology_from(**cosmology), feedback, Systematics(**systematics)
