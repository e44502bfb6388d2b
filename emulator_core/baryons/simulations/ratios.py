"""Hydrodynamical over gravity-only ratios, as a simulation measured them."""

import os
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from emulator_core._io.archive import read_arrays
from emulator_core._io.files import user_path
from emulator_core._jax.arrays import Floats, as_floats, ascending, finite_floats
from emulator_core.errors import InputError, refuse_unknown
from emulator_core.triangles import refuse_open

MAX_VALUES = 5_000_000
#: A triangle counts as well measured if its error is smaller than this.
WELL_MEASURED = 0.02
_FEWEST = {"S": 2, "R": 4}


def _table(name: str, values: object, shape: tuple[int, int]) -> Floats:
    table = np.atleast_2d(as_floats(name, values))
    if table.shape != shape or table.size > MAX_VALUES:
        raise InputError(f"{name} has shape {table.shape}, not {shape}; the limit is {MAX_VALUES}")
    return table


@dataclass(frozen=True, eq=False)
class MeasuredRatios:
    """S, R or both at a few redshifts. NaN marks a value that was not measured.

    Attributes:
        z: Increasing redshifts.
        k: Increasing wavenumbers in h/Mpc.
        S: S[z, k].
        triangles: Sides [n, 3] in h/Mpc, in any order.
        R: R[z, n]. After construction it is NaN unless well measured.
        R_err: Its errors. R is noise where B is near zero, so a triangle is used only if R is
            positive and its error, where there are errors, is below 0.02.
    """

    z: Any
    k: Any = None
    S: Any = None
    triangles: Any = None
    R: Any = None
    R_err: Any = None

    def __post_init__(self) -> None:
        clean = {"z": ascending("z", self.z)}
        if clean["z"][0] < 0 or (self.S is None and self.R is None):
            raise InputError("The ratios need z >= 0, and S with k or R with triangles")
        if self.S is not None:
            clean["k"] = ascending("k", self.k)
            clean["S"] = _table("S", self.S, (clean["z"].size, clean["k"].size))
        if self.R is not None:
            sides = finite_floats("triangles", self.triangles)
            if sides.ndim != 2 or sides.shape[1] != 3:
                raise InputError(f"triangles has shape {sides.shape}, not (n, 3)")
            clean["triangles"] = sides = -np.sort(-sides)
            refuse_open(sides.T)
            clean["R"] = _table("R", self.R, (clean["z"].size, len(sides)))
            clean["R"] = np.where(clean["R"] > 0, clean["R"], np.nan)
            if self.R_err is not None:
                clean["R_err"] = errors = _table("R_err", self.R_err, (clean["z"].size, len(sides)))
                clean["R"] = np.where(errors < WELL_MEASURED, clean["R"], np.nan)
        for name in clean.keys() & {"k", "triangles", "S", "R"}:
            values = clean[name]
            if (values <= 0).any() or np.isinf(values).any():
                raise InputError(f"{name} must be positive and finite; mark bad values with NaN")
            if name in _FEWEST and np.isfinite(values).sum(axis=1).min() < _FEWEST[name]:
                raise InputError(
                    f"{name} needs at least {_FEWEST[name]} usable values at every redshift"
                )
        vars(self).update(clean)

    @classmethod
    def load(cls, source: str | os.PathLike[str]) -> Self:
        """Read an ``.npz`` file with arrays of the attributes' names.

        For several models, as S[model, z, k] beside ``names``, write "file.npz:name".
        """
        file, _, model = os.fspath(source).partition(".npz:")
        path = user_path(f"{file}.npz" if model else file)
        with read_arrays(path, "table of S and R") as arrays:
            chosen = {x: arrays[x] for x in ("k", "S", "triangles", "R", "R_err") if x in arrays}
            if model or "names" in arrays:
                names = arrays["names"].astype(str).tolist()
                if not model:
                    raise InputError(f"write {path.name}:NAME, with one of {', '.join(names)}")
                refuse_unknown([model], names, "model")
                chosen |= {x: y[names.index(model)] for x, y in chosen.items() if y.ndim == 3}
            return cls(arrays["z"], **chosen)


def models_in(source: str) -> list[str]:
    """``source``, or if it is a file of several models, the name by which each one is loaded."""
    if not source.endswith(".npz"):
        return [source]
    with read_arrays(user_path(source), "table of S and R") as arrays:
        return (
            [f"{source}:{x}" for x in arrays["names"].astype(str)]
            if "names" in arrays
            else [source]
        )
