"""The container of all our files: plain arrays and a JSON header in one ``.npz``."""

import json
import os
import tokenize
import zipfile
import zlib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from importlib.resources import files
from pathlib import Path
from typing import Any

import numpy as np
from platformdirs import user_cache_dir

from emulator_core._io.files import replacing
from emulator_core.errors import InputError

MAX_BYTES = 2**31
_BAD_ARRAY = (EOFError, ValueError, TypeError, OverflowError, SyntaxError, tokenize.TokenError)
_DAMAGE = (*_BAD_ARRAY, OSError, MemoryError, NotImplementedError, zipfile.BadZipFile, zlib.error)


def shipped(name: str) -> Path:
    """The path of a file that comes with the package."""
    return Path(str(files("bcm_data") / name))


def shipped_example(name: str) -> Path:
    """The path of an example configuration."""
    return Path(str(files("bcm_data.examples") / name))


def cache_folder() -> Path:
    """BCM_CACHE_DIR, or else the user's cache."""
    return Path(os.environ.get("BCM_CACHE_DIR") or user_cache_dir("bcm-likelihood"))


def write_archive(
    path: Path, kind: str, version: int, header: Mapping[str, Any], arrays: Mapping[str, Any]
) -> None:
    """Write a file of format ``kind``."""
    text = json.dumps({"format": kind, "version": version, **header}, indent=1)
    with replacing(path) as file:
        np.savez(file, allow_pickle=False, header=np.bytes_(text), **arrays)


def map_array(path: Path, *, complex_too: bool = False) -> np.ndarray:
    """The real numbers in an ``.npy`` file, which are read only as they are used."""
    try:
        array = np.lib.format.open_memmap(path, mode="r")
    except _BAD_ARRAY as error:
        raise InputError(f"Cannot read {path}; it is truncated, or not .npy: {error}") from error
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}") from error
    if array.dtype.kind not in ("fiuc" if complex_too else "fiu"):
        raise InputError(f"{path} must hold real numbers, not {array.dtype}")
    return np.asarray(array)


@contextmanager
def read_arrays(path: Path, kind: str) -> Iterator[dict[str, np.ndarray]]:
    """Give the arrays of any ``.npz`` file; what fails while they are used is blamed on it."""
    try:
        with zipfile.ZipFile(path) as archive:
            if sum(member.file_size for member in archive.infolist()) > MAX_BYTES:
                raise InputError(f"it unpacks to more than the limit of {MAX_BYTES} bytes")
        with np.load(path, allow_pickle=False) as content:
            arrays = dict(content)
        yield arrays
    except KeyError as error:
        raise InputError(f"Cannot read {path} as a {kind}: it lacks {error}") from error
    except _DAMAGE as error:
        raise InputError(f"Cannot read {path} as a {kind}: {error}") from error


@contextmanager
def read_archive(
    path: Path, kind: str = "bcm-likelihood file", version: int | None = None
) -> Iterator[tuple[dict[str, Any], dict[str, np.ndarray]]]:
    """Give the header and arrays of one of our files; without a ``version``, of any kind."""
    with read_arrays(path, kind) as arrays:
        yield pop_header(arrays, kind, version), arrays


def pop_header(arrays: dict[str, np.ndarray], kind: str, version: int | None) -> dict[str, Any]:
    """Take the header out of a file's arrays. Every version up to ``version`` is accepted."""
    header = json.loads(arrays.pop("header").item())
    if version is not None and header["format"] != kind:
        raise InputError(f"it is a {header['format']}")
    if version is not None and header["version"] not in range(1, version + 1):
        raise InputError(
            f"it has format version {header['version']} and this release reads {version}; "
            "upgrade bcm-likelihood"
        )
    return dict(header)
