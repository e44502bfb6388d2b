"""Writing files so that a reader never meets half of one."""

import os
import re
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from emulator_core.errors import InputError


def user_path(name: object) -> Path:
    """A path as users write it, with ~ and ${VARIABLE} filled in."""

    def value(variable: re.Match[str]) -> str:
        if not os.environ.get(variable[1]):
            raise InputError(f"Set the environment variable {variable[1]}, which {name} needs")
        return os.environ[variable[1]]

    return Path(re.sub(r"\$\{(\w+)\}", value, str(name))).expanduser()


def prepare_output(path: Path, *, force: bool) -> Path:
    """Make the folder of ``path`` before long work starts; refuse to replace a file unasked."""
    if path.exists() and not force:
        raise InputError(f"{path} exists; pass --force to replace it")
    path.parent.mkdir(parents=True, exist_ok=True)
    return path


@contextmanager
def replacing_path(path: Path, suffix: str = "") -> Iterator[Path]:
    """Name a scratch file that takes the place of ``path`` once it is complete."""
    scratch = path.with_name(f".{path.name}.{uuid.uuid4().hex}{suffix}")
    try:
        yield scratch
        scratch.replace(path)
    finally:
        scratch.unlink(missing_ok=True)


@contextmanager
def replacing(path: Path) -> Iterator[BinaryIO]:
    """`replacing_path`, opened for writing."""
    with replacing_path(path) as scratch, scratch.open("wb") as file:
        yield file
