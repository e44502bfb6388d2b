"""The Fourier modes of a mesh, in a real basis.

Along each axis the basis is 1, sqrt(2) cos x, sqrt(2) sin x, sqrt(2) cos 2x, and so on. A real
field is then a real cube of coefficients, a shell is a mask on that cube, and a transform is three
matrix products that leave out every mode beyond the last shell.
"""

from collections.abc import Iterator
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import numpy.typing as npt
from numpy.typing import NDArray

from emulator_core._jax.arrays import Array, Floats
from emulator_core.errors import InputError

#: The planes of a mesh that are transformed together.
SLAB = 32


def turn(matrix: Array, array: Array) -> jax.Array:
    """Apply ``matrix`` to the last axis, which becomes the first. That needs no transposition."""
    return jax.lax.dot_general(matrix, array, (((1,), (array.ndim - 1,)), ((), ())), "highest")


def orders(reach: int) -> NDArray[np.int32]:
    """|n| of each basis function up to ``reach``."""
    return np.arange(1, 2 * reach + 2, dtype=np.int32) // 2


def basis(positions: Floats, reach: int) -> Floats:
    """The functions as [position, function], for ``positions`` in units of the box."""
    n = orders(reach)
    is_sine = (np.arange(n.size) % 2 == 0) & (n > 0)
    phase = 2 * np.pi * np.outer(positions, n) - np.pi / 2 * is_sine
    return np.where(n > 0, np.sqrt(2), 1) * np.cos(phase)


def padded_rows(array: Array, count: int, dtype: npt.DTypeLike) -> Iterator[np.ndarray]:
    """``array`` in blocks of ``count`` rows, the last one filled up with zeros."""
    for start in range(0, len(array), count):
        block = np.ascontiguousarray(array[start : start + count], dtype)
        missing = [(0, count - len(block))] + [(0, 0)] * (block.ndim - 1)
        yield np.pad(block, missing) if len(block) < count else block


@partial(jax.jit, donate_argnums=0)
def _add_slab(cube: Array, slab: Array, along: Array, across: Array) -> Array:
    return cube + turn(along, turn(across, turn(across, slab)))


def add_transform(cube: Array, mesh: Array, weights: Floats) -> jax.Array:
    """``cube`` plus the sum of ``mesh`` against ``weights[cell, function]`` along each axis.

    The mesh is read a slab at a time, so it may be a file mapped into memory.
    """
    across = np.ascontiguousarray(weights.T, cube.dtype)
    slabs = (padded_rows(array, min(SLAB, len(mesh)), cube.dtype) for array in (mesh, weights))
    for slab, along in zip(*slabs, strict=True):
        cube = jax.block_until_ready(_add_slab(cube, slab, along.T.copy(), across))
    if not np.isfinite(np.asarray(cube)[0, 0, 0]):
        raise InputError("The mesh holds a NaN or an infinite value")
    return jnp.asarray(cube)


def cross_by_square(first: Array, second: Array) -> Floats:
    """The sum of Re(first second*) over the modes of each n^2."""
    reach = len(first) // 2
    squares = orders(reach).astype(np.intp) ** 2
    across = np.add.outer(squares, squares).ravel()
    total = np.zeros(reach**2 + 1)
    for square, a, b in zip(squares, np.asarray(first), np.asarray(second), strict=True):
        plane = np.bincount(across, np.multiply(a, b, dtype=float).ravel())
        total[square:] += plane[: len(total) - square]
    return total
