"""Our parameter objects from a data block, in the standard library's names and units."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from scipy.interpolate import CubicSpline

from emulator_core import Baryons, Cosmology, InputError, LinearTable, Systematics, cosmology_from
from emulator_core.baryons.parameters import BACCOEMU_NAMES, FIDUCIAL
from emulator_core.errors import refuse_unknown
from emulator_core.responses.base import Response

COSMOLOGY, BARYONS, OURS = "cosmological_parameters", "baryon_parameters", "bcm"
LINEAR, NONLINEAR = "matter_power_lin", "matter_power_nl"
ALIGNMENTS, CALIBRATION = "intrinsic_alignment_parameters", "shear_calibration_parameters"

_SHAPE = {
    "omega_m": "Omega_m",
    "omega_b": "Omega_b",
    "h0": "h",
    "n_s": "n_s",
    "mnu": "m_nu",
    "w": "w0",
    "wa": "wa",
}
_AMPLITUDES = {"sigma_8": "sigma8", "s_8": "S8", "a_s": "A_s"}
#: The standard library passes baccoemu's names, in lower case.
_FEEDBACK = {theirs.lower(): ours for theirs, ours in BACCOEMU_NAMES.items()}
BARYON_NAMES = _FEEDBACK | {f"{x}_slope": f"{y}_slope" for x, y in _FEEDBACK.items()}
BARYON_NAMES |= {name: name for name in Baryons.names()}
_NLA = {
    "a": "A_ia",
    "a1": "A_ia",
    "alpha": "alpha_ia",
    "alpha1": "alpha_ia",
    "z0": "z_pivot",
    "z_piv": "z_pivot",
}
_COSMOLOGY_KEYS = (*_SHAPE, *_AMPLITUDES, "omega_k", "sigma_8_input")


def section(block: Any, name: str, keys: Any = None) -> dict[str, float]:
    """The numbers in a section, or those of ``keys`` that it has."""
    if not block.has_section(name):
        return {}
    present = (key.lower() for _, key in block.keys(name))
    return {key: float(block[name, key]) for key in present if keys is None or key in keys}


def _shape(values: Mapping[str, float]) -> dict[str, Any]:
    if values.get("omega_k"):
        raise InputError(f"omega_k = {values['omega_k']:g}, but the universe must be flat")
    if missing := [name for name in list(_SHAPE)[:4] if name not in values]:
        raise InputError(f"[{COSMOLOGY}] lacks {', '.join(missing)}; add them, or run consistency")
    return {ours: values[theirs] for theirs, ours in _SHAPE.items() if theirs in values}


def embedded_cosmology(values: Mapping[str, float]) -> Cosmology:
    """The cosmology of ``cosmological_parameters``, with the embedded linear spectrum."""
    given = {ours: values[theirs] for theirs, ours in _AMPLITUDES.items() if theirs in values}
    if "sigma_8_input" in values:
        given["sigma8"] = values["sigma_8_input"]
    both = {"sigma8", "S8"} <= given.keys()  # As the consistency module leaves them.
    if both and not np.isclose(given.pop("S8"), given["sigma8"] * (values["omega_m"] / 0.3) ** 0.5):
        raise InputError("sigma_8 and s_8 are both set, and disagree")
    return cosmology_from(**_shape(values), **given)


class CosmologyReader:
    """Reads the block's cosmology, and returns the same object while it has not changed."""

    def __init__(self) -> None:
        self._inputs: list[Any] = []

    def __call__(self, block: Any) -> Cosmology:
        """With a Boltzmann module's linear spectrum and distances if one has run."""
        values = section(block, COSMOLOGY, _COSMOLOGY_KEYS)
        ours = block.has_value(OURS, "embedded")
        if ours:  # Our module has filled in all amplitudes.
            values = {x: y for x, y in values.items() if x not in ("a_s", "s_8")}
        tables = [] if ours or not block.has_section(LINEAR) else _tables(block)
        inputs: list[Any] = [list(values), list(values.values()), *tables]
        if len(inputs) != len(self._inputs) or not all(map(np.array_equal, inputs, self._inputs)):
            self._cosmo = _tabulated(values, *tables) if tables else embedded_cosmology(values)
            self._inputs = inputs
        return self._cosmo


def _tables(block: Any) -> list[Any]:
    distances = [block["distances", x] for x in ("z", "d_m") if block.has_value("distances", x)]
    return [*block.get_grid(LINEAR, "z", "k_h", "p_k"), *distances]


def _tabulated(
    values: Mapping[str, float], z: Any, k: Any, power: Any, *distances: Any
) -> Cosmology:
    chi = None
    if len(distances) == 2 and distances[0][-1] >= z[-1] and distances[0][0] == 0:
        chi = CubicSpline(*distances)(z) * values["h0"]
    return Cosmology(**_shape(values), linear=LinearTable(k, z, power, chi))


def baryons_from(values: Mapping[str, float], response: Response) -> Baryons:
    """The parameters of ``baryon_parameters``."""
    refuse_unknown(values, BARYON_NAMES, f"parameter in [{BARYONS}]")
    given = {BARYON_NAMES[name]: value for name, value in values.items()}
    needed = response.baryon_names
    if (
        len(given) < len(values)
        or {name.removesuffix("_slope") for name in given} != {*needed}
        or not {*needed} <= given.keys()
    ):
        raise InputError(
            f"[{BARYONS}] must set each of {needed} once for the {response.name} response"
        )
    return Baryons(**FIDUCIAL.numbers() | given)


def read_systematics(block: Any, n_bins: int, shifts: str | None) -> Systematics | None:
    """Shear calibration, NLA, and the photo-z shifts in the section ``shifts``."""
    numbers, flat = range(1, n_bins + 1), dict[str, float]()
    for name, prefix, ours in [(CALIBRATION, "m", "m"), (shifts, "bias_", "dz")]:
        values = section(block, name) if name else {}
        refuse_unknown(values, [f"{prefix}{i}" for i in (0, *numbers)], f"parameter in [{name}]")
        shared = values.get(f"{prefix}0", 0.0)
        flat |= {f"{ours}_{i}": values.get(f"{prefix}{i}", shared) for i in numbers if values}
    for name, value in section(block, ALIGNMENTS).items():
        if name in _NLA:
            flat[_NLA[name]] = value
        elif value and not name.startswith("alpha"):
            raise InputError(f"[{ALIGNMENTS}] has {name} = {value:g}, but only NLA is modelled")
    return Systematics.from_flat(flat, n_bins)


def was_replaced(block: Any, name: str, key: str) -> bool:
    """Whether an earlier module has overwritten a value; the block's log tells."""
    entries = (block.get_log_entry(index) for index in range(block.get_log_count()))
    return any(
        x[0] == "REPLACE-OK" and (x[1].lower(), x[2].lower()) == (name, key) for x in entries
    )
