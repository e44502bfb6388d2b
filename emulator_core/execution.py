"""Calling jitted physics from a host process whose JAX settings are not ours.

Concrete calls run in float64 under a thread-local switch, raise when out of range, and return
NumPy arrays. Traced calls run at the precision of the host's trace and never raise.
"""

import os
from collections.abc import Callable, Mapping
from typing import Any, TypeVar

import jax
import jax.numpy as jnp
import numpy as np

from emulator_core.arrays import Array, as_floats, is_traced
from emulator_core.checks import Checks
from emulator_core.errors import InputError

Result = TypeVar("Result")

_forked_from_jax = False


def _note_fork() -> None:
    # JAX has no public way to ask whether its threads are running without starting them.
    from jax._src.xla_bridge import backends_are_initialized

    global _forked_from_jax
    _forked_from_jax = backends_are_initialized()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_note_fork)


def run(function: Callable[..., Result], *arguments: Any) -> Result:
    """Call ``function`` on concrete or traced ``arguments``."""
    if _forked_from_jax:
        raise RuntimeError(
            "This process was forked from one that had already used JAX, which would hang. "
            "Use MPI, or a spawn pool: multiprocessing.get_context('spawn').Pool()."
        )
    if is_traced(arguments):
        return function(*arguments)
    with jax.enable_x64(True), jax.core.eval_context():
        return jax.tree.map(np.asarray, function(*arguments))


def run_checked(
    function: Callable[..., tuple[Result, Checks]], *arguments: Any
) -> tuple[Result, Checks]:
    """Like `run`, and raise `OutOfRangeError` if a concrete check fails."""
    result, checks = run(function, *arguments)
    if not is_traced(checks):
        checks.enforce()
    return result, checks


def run_masked(function: Callable[..., tuple[Array, Checks]], *arguments: Any) -> Array:
    """Like `run_checked` for a plain array, which is NaN if a traced check fails."""
    result, checks = run_checked(function, *arguments)
    return jnp.where(checks.valid, result, jnp.nan) if is_traced(checks) else result


def run_pointwise(
    function: Callable[..., tuple[Array, Checks]],
    points: Mapping[str, Any],
    *context: Any,
    block_sizes: tuple[int, ...] = (128, 1024, 8192),
) -> Array:
    """Evaluate ``function(*points, *context)`` on arrays that broadcast as in NumPy.

    ``function`` maps one-dimensional arrays to one. Concrete points go through it in blocks of
    one of ``block_sizes``, so a new array length compiles nothing and memory stays bounded.
    """
    arrays = [
        jnp.asarray(values, float) if is_traced(values) else as_floats(name, values)
        for name, values in points.items()
    ]
    try:
        shape = np.broadcast_shapes(*(array.shape for array in arrays))
    except ValueError as error:
        shapes = ", ".join(f"{n} {a.shape}" for n, a in zip(points, arrays, strict=True))
        raise InputError(f"These shapes do not broadcast: {shapes}") from error
    count = int(np.prod(shape))
    if count == 0:
        return np.empty(shape)
    if is_traced(arrays, context):
        flat = [jnp.broadcast_to(array, shape).ravel() for array in arrays]
        return run_masked(function, *flat, *context).reshape(shape)

    columns = [np.broadcast_to(array, shape).reshape(-1) for array in arrays]
    size = next((size for size in block_sizes if count <= 4 * size), block_sizes[-1])
    result = np.empty(count)
    for start in range(0, count, size):
        index = np.minimum(np.arange(start, start + size), count - 1)
        block = run_masked(function, *(column[index] for column in columns), *context)
        result[start : start + size] = block[: count - start]
    return result.reshape(shape)[()]
