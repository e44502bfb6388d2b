"""Keeping the state of a training run, so that it can go on after an interruption."""

import hashlib
import time
from pathlib import Path
from typing import TypeVar

import jax
import numpy as np

from emulator_core._io.archive import read_archive, write_archive
from emulator_core._jax.arrays import Floats
from emulator_core.errors import InputError

_FORMAT, _VERSION = "bcm-likelihood checkpoint", 1
SECONDS_BETWEEN_SAVES = 1.0

State = TypeVar("State")


class Checkpoint:
    """The file at ``path``, if any, tied to one ``recipe`` and one set of ``tables``."""

    def __init__(self, path: Path | None, recipe: object, *tables: Floats) -> None:
        digest = hashlib.sha256(repr(recipe).encode())
        for table in tables:
            digest.update(np.ascontiguousarray(table).data)
        self._path, self._run, self._saved = path, digest.hexdigest(), time.monotonic()

    def resume(self, fresh: State) -> tuple[int, State]:
        """The number of steps done, and the state after them, shaped like ``fresh``."""
        if self._path is None or not self._path.exists():
            return 0, fresh
        with read_archive(self._path, _FORMAT, _VERSION) as (header, arrays):
            if header["run"] != self._run:
                raise InputError(
                    "it is from another table or other settings; delete it to start anew"
                )
            leaves = [arrays[str(index)] for index in range(len(arrays))]
            return header["step"], jax.tree.unflatten(jax.tree.structure(fresh), leaves)

    def keep(self, step: int, state: object) -> None:
        """Save ``state``, unless that was done a moment ago."""
        if self._path is not None and time.monotonic() - self._saved > SECONDS_BETWEEN_SAVES:
            arrays = {str(index): leaf for index, leaf in enumerate(jax.tree.leaves(state))}
            self._path.parent.mkdir(parents=True, exist_ok=True)
            write_archive(self._path, _FORMAT, _VERSION, {"run": self._run, "step": step}, arrays)
            self._saved = time.monotonic()

    def discard(self) -> None:
        """Remove the file."""
        if self._path is not None:
            self._path.unlink(missing_ok=True)
