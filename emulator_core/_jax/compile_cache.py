"""Keeping our compiled functions on disk, so that a second start does not compile them again.

JAX's own cache is on only while one of our functions first runs, and not at all if the host has set
up one itself or has turned caching off.
"""

import hashlib
import os
import platform
from contextlib import AbstractContextManager, nullcontext
from functools import cache
from pathlib import Path

import jax

from emulator_core._io.archive import cache_folder
from emulator_core._jax.internals import caching_in

_MOST_BYTES = 2**28


def _processor() -> str:
    """Machines that share a home folder need not share their instruction sets."""
    description = Path("/proc/cpuinfo")
    lines = description.read_text().splitlines() if description.exists() else []
    features = next((x for x in lines if x.startswith(("flags", "Features"))), "")
    return hashlib.sha256(f"{platform.machine()} {features}".encode()).hexdigest()[:16]


@cache
def _folder() -> Path | None:
    """None unless it is ours alone, as it holds programs."""
    try:
        folder = cache_folder() / "compiled" / f"lru-{_processor()}"
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        status = folder.stat()
        is_ours = status.st_uid == os.getuid() and not status.st_mode & 0o022
    except (OSError, AttributeError):
        return None
    return folder if is_ours and os.access(folder, os.W_OK) else None


def keeping_compilations() -> AbstractContextManager[None]:
    """Within this, what JAX compiles is read from and written to our cache."""
    settings = jax.config.values
    is_free = settings["jax_enable_compilation_cache"] and not settings["jax_compilation_cache_dir"]
    return caching_in(folder, _MOST_BYTES) if is_free and (folder := _folder()) else nullcontext()
