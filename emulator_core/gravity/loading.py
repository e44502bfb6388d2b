"""From the option ``gravity`` to a model."""

import os
from difflib import get_close_matches
from functools import lru_cache
from pathlib import Path

from emulator_core._io.files import user_path
from emulator_core.errors import InputError
from emulator_core.gravity import GRAVITY, Gravity
from emulator_core.gravity.learned import FILE, Correction


@lru_cache(maxsize=16)
def _learned(source: str, path: Path, *stamp: int) -> type[Gravity]:
    """One class for each state of the file, so that what was compiled for it is kept."""
    return Correction.load(path).model(source)


def load_gravity(source: str | os.PathLike[str]) -> type[Gravity]:
    """The model of gravity that ``source`` names: one of `GRAVITY`, or a folder from `bcm train`.

    Raises:
        InputError: If there is none.
    """
    if isinstance(source, str) and source.strip().lower() in GRAVITY:
        return GRAVITY[source.strip().lower()]
    name = os.fspath(source)
    path = user_path(name) / FILE
    if not name or not path.is_file():
        near = get_close_matches(name.lower(), GRAVITY, n=1)
        raise InputError(
            f"Unknown model of gravity {name!r}. It is neither {', '.join(GRAVITY)}, nor a folder "
            f"with the {FILE} of bcm train.{f' Did you mean {near[0]!r}?' if near else ''}"
        )
    # A folder may have the name of a model, and must not turn into it when it is named again.
    name = f"./{name}" if name.lower() in GRAVITY else name
    state = path.stat()
    return _learned(name, path.resolve(), state.st_mtime_ns, state.st_size, state.st_ino)
