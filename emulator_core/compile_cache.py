"""Keeping our compiled functions on disk, so that a second start does not compile them again.

JAX's own cache is switched on only while one of our functions first runs, and not at all if the
host has set up one itself or has turned caching off.
"""

import hashlib
import logging
import os
import platform
import shutil
import time
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path

import jax
from jax.experimental.compilation_cache import compilation_cache

from emulator_core.archive import cache_folder

_MOST_BYTES, _OLDEST_SECONDS = 2**28, 90 * 86400
_SHORTEST = "jax_persistent_cache_min_compile_time_secs"


def _processor() -> str:
    """Machines that share a home folder need not share their instruction sets."""
    description = Path("/proc/cpuinfo")
    lines = description.read_text().splitlines() if description.exists() else []
    features = next((x for x in lines if x.startswith(("flags", "Features"))), "")
    return hashlib.sha256(f"{platform.machine()} {features}".encode()).hexdigest()[:16]


@cache
def _folder() -> Path | None:
    """The folder, rid of its oldest files; None unless it is ours alone, as it holds programs."""
    try:
        folder = cache_folder() / "compiled" / _processor()
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        status = folder.stat()
        if status.st_mode & 0o022 or status.st_uid != os.getuid() or not os.access(folder, os.W_OK):
            return None
        files, total = [(path.stat(), path) for path in folder.iterdir()], 0
        for status, path in sorted(files, key=lambda file: -file[0].st_mtime):
            total += status.st_size
            if total > _MOST_BYTES or time.time() - status.st_mtime > _OLDEST_SECONDS:
                path.unlink()
    except (OSError, AttributeError):
        return None
    return folder


def _reset() -> None:
    """Make JAX read its settings anew, without the line that it logs about that."""
    log = logging.getLogger(compilation_cache.reset_cache.__module__)
    level = log.level
    log.setLevel(logging.WARNING)
    compilation_cache.reset_cache()
    log.setLevel(level)


@contextmanager
def keeping_compilations() -> Iterator[None]:
    """Within this, what JAX compiles is read from and written to our cache."""
    settings = jax.config.values
    if (
        settings["jax_compilation_cache_dir"]
        or not settings["jax_enable_compilation_cache"]
        or not _folder()
    ):
        yield
        return
    shortest = settings[_SHORTEST]
    compilation_cache.set_cache_dir(str(_folder()))
    jax.config.update(_SHORTEST, 0.1)
    _reset()
    try:
        with warnings.catch_warnings(record=True) as caught:
            warnings.filterwarnings("always", "Error .* persistent compilation cache")
            yield
    finally:
        compilation_cache.set_cache_dir(None)
        jax.config.update(_SHORTEST, shortest)
        _reset()
    for warning in caught:
        if "persistent compilation cache" not in str(warning.message):
            warnings.warn(warning.message, stacklevel=1)
        else:
            # A process was killed while it wrote. JAX has compiled anew, but would never mend that.
            shutil.rmtree(str(_folder()), ignore_errors=True)
            _folder.cache_clear()
