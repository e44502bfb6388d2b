"""Many independent tasks, spread over MPI ranks, whose results survive a kill."""

import hashlib
import json
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
from tqdm import tqdm

from emulator_core._io.archive import read_archive, write_archive
from emulator_core.errors import InputError
from measurement.ranks import communicator

Result = TypeVar("Result")
Arrays = Mapping[str, np.ndarray]

_FORMAT, _VERSION = "bcm-likelihood task result", 1
_SETTINGS = "settings.npz"
_SAMPLES, _SAMPLE_BYTES = 64, 2**20


def fingerprint(paths: Iterable[Path]) -> str:
    """A hash of the files' sizes and contents; of a file over 64 MB, 64 even samples of 1 MB."""
    digest = hashlib.sha256()
    for path in paths:
        size = path.stat().st_size
        digest.update(str(size).encode())
        step = max(_SAMPLE_BYTES, (size - _SAMPLE_BYTES) // (_SAMPLES - 1))
        with path.open("rb") as file:
            for start in range(0, size, step):
                file.seek(start)
                digest.update(file.read(_SAMPLE_BYTES))
    return digest.hexdigest()


def on_all_ranks(work: Callable[[int, int], Result]) -> list[Result]:
    """Each rank's ``work(rank, size)``. If one fails they all raise, so that none waits."""
    world = communicator()
    if world is None:
        return [work(0, 1)]
    try:
        outcome: Any = work(world.rank, world.size)
    except Exception as error:
        world.allgather(InputError(f"Rank {world.rank} failed: {error}"))
        raise
    outcomes = world.allgather(outcome)
    for failure in outcomes:
        if isinstance(failure, InputError):
            raise failure
    return list(outcomes)


def on_first_rank(work: Callable[[], Result]) -> Result:
    """Do ``work`` once, and give every rank its result."""
    return on_all_ranks(lambda rank, _: None if rank else work())[0]  # type: ignore[return-value]


def on_each_rank(work: Callable[[], Result]) -> Result:
    """Do ``work`` on every rank, which keeps its own result. If one fails they all raise."""
    own: list[Result] = []
    on_all_ranks(lambda *_: own.append(work()))
    return own[0]


def _difference(old: object, new: object, place: str = "") -> str | None:
    if isinstance(old, dict) and isinstance(new, dict):
        found = (_difference(old.get(x), new.get(x), f"{place} {x}") for x in old | new)
        return next(filter(None, found), None)
    return None if old == new else f"{place.strip()} was {old!r:.80} and is {new!r:.80}"


class Results:
    """A folder with one file for each finished task.

    Args:
        folder: Where they are kept.
        settings: All that the results depend on, as JSON can hold it. A folder that was begun
            with other settings is refused.
    """

    def __init__(self, folder: Path, settings: Mapping[str, object]) -> None:
        self._folder, self._settings = folder, json.loads(json.dumps(settings))
        on_first_rank(self._claim)

    def _claim(self) -> None:
        if not (self._folder / _SETTINGS).exists() and not any(self._folder.glob("*.npz")):
            self._folder.mkdir(parents=True, exist_ok=True)
            self._write(self._folder / _SETTINGS, {})
        self._read(self._folder / _SETTINGS)

    def _path(self, task: str) -> Path:
        return self._folder / f"{task}.npz"

    def _write(self, path: Path, arrays: Arrays) -> None:
        write_archive(path, _FORMAT, _VERSION, {"settings": self._settings}, arrays)

    def _read(self, path: Path) -> Arrays:
        with read_archive(path, _FORMAT, _VERSION) as (header, arrays):
            change = _difference(header["settings"], self._settings)
        if change:
            raise InputError(
                f"{self._folder} holds results of other settings: {change}. Choose another "
                "output, or delete that folder."
            )
        return arrays

    def __getitem__(self, task: str) -> Arrays:
        return self._read(self._path(task))

    def complete(
        self,
        tasks: Sequence[str],
        compute: Callable[[str], Arrays],
        check: Callable[[Sequence[str]], None] = lambda _: None,
    ) -> None:
        """Compute the missing ``tasks``, each rank a run of consecutive ones.

        Every rank first calls ``check`` on its share, and none starts unless all pass.
        """
        missing = on_first_rank(lambda: [x for x in tasks if not self._path(x).exists()])

        def share(rank: int, size: int) -> list[str]:
            return [missing[i] for i in np.array_split(np.arange(len(missing)), size)[rank]]

        def work(rank: int, size: int) -> None:
            label = f"{len(missing)} of {len(tasks)} tasks to do"
            if size > 1:
                label += "; the first rank's"
            for task in tqdm(share(rank, size), label, disable=rank > 0, mininterval=2):
                self._write(self._path(task), compute(task))

        on_all_ranks(lambda rank, size: check(share(rank, size)))
        on_all_ranks(work)
