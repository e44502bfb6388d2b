"""Array types, and the conversion of users' numbers to arrays."""

from typing import TypeAlias

import jax
import numpy as np
from numpy.typing import NDArray

from emulator_core.errors import InputError

#: Concrete values, as built once for a survey or handed back to users.
Floats: TypeAlias = NDArray[np.float64]
Whole: TypeAlias = NDArray[np.int64]
#: Values that are traced inside JAX transformations and NumPy arrays outside them.
Array: TypeAlias = jax.Array | np.ndarray
ArrayLike: TypeAlias = Array | float


def is_traced(*trees: object) -> bool:
    """Whether any leaf of ``trees`` is being traced by jit, grad or vmap."""
    return any(isinstance(leaf, jax.core.Tracer) for leaf in jax.tree.leaves(trees))


def as_floats(name: str, values: object) -> Floats:
    """``values`` as a float64 array."""
    try:
        return np.asarray(values).astype(np.float64, casting="same_kind", copy=False)
    except (TypeError, ValueError) as error:
        raise InputError(f"{name} must hold real numbers, not {values!r:.80}") from error


def finite_floats(name: str, values: object) -> Floats:
    """A float64 copy of ``values``, which must all be finite."""
    array = as_floats(name, values).copy()
    if not np.isfinite(array).all():
        raise InputError(f"{name} must be finite, but holds {array[~np.isfinite(array)][0]}")
    return array


def ascending(name: str, values: object) -> Floats:
    """``values`` as a finite, strictly increasing, one-dimensional array."""
    array = np.atleast_1d(finite_floats(name, values))
    if array.ndim != 1 or array.size == 0:
        raise InputError(f"{name} must be a list of numbers, but has shape {array.shape}")
    if not (rising := np.diff(array) > 0).all():
        index = np.argmin(rising)
        raise InputError(f"{name} must increase, but {array[index + 1]:g} follows {array[index]:g}")
    return array


def positive_number(name: str, value: object) -> float:
    """``value`` as one finite number above zero."""
    array = finite_floats(name, value)
    if array.ndim or not array > 0:
        raise InputError(f"{name} must be one positive number, not {value!r:.80}")
    return float(array)


def whole_number(name: str, value: object, least: int, most: int) -> int:
    """``value`` as one whole number from ``least`` to ``most``."""
    array = finite_floats(name, value)
    if array.ndim or array % 1 or not least <= array <= most:
        raise InputError(f"{name} must be a whole number from {least} to {most}, not {value!r:.80}")
    return int(array)
