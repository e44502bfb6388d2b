"""Refusing work that cannot fit in memory, before it starts."""

import psutil

from emulator_core._jax.arrays import positive_number
from emulator_core.errors import InputError
from measurement.ranks import local_ranks

_GB = 1e9


def memory_budget(memory_gb: float | None) -> float:
    """The bytes that may be allocated: ``memory_gb``, and at most this rank's share of the free."""
    free = psutil.virtual_memory().available / local_ranks()
    return free if memory_gb is None else min(positive_number("memory_gb", memory_gb) * _GB, free)


def require_memory(what: str, needed: float, budget: float, remedy: str) -> None:
    """Raise if ``needed`` bytes are more than the ``budget``."""
    if needed > budget:
        raise InputError(
            f"{what} needs {needed / _GB:.3g} GB of memory, and {budget / _GB:.3g} GB are free or "
            f"allowed. {remedy}"
        )
