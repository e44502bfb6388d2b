"""The base of frozen parameter sets that pass through jit, grad and vmap."""

import math
from dataclasses import dataclass, fields
from functools import cache
from typing import Any, ClassVar, Self

import jax
import jax.numpy as jnp
import numpy as np

from emulator_core.arrays import ArrayLike, finite_floats, is_traced
from emulator_core.errors import InputError


@dataclass(frozen=True)
class Parameters:
    """A pytree of named numbers. Ranges are checked by the models that use them."""

    #: The parameters that may have one value for each source bin.
    PER_BIN: ClassVar[tuple[str, ...]] = ()

    def __init_subclass__(cls) -> None:
        jax.tree_util.register_pytree_node(cls, cls._flatten, cls._unflatten)

    def __post_init__(self) -> None:
        for name, value in self.numbers().items():
            if type(value) is float and math.isfinite(value):
                continue
            if isinstance(value, list | tuple) and is_traced(value):
                object.__setattr__(self, name, jnp.asarray(value))
            elif not isinstance(value, jax.core.Tracer):
                array = finite_floats(name, value)
                object.__setattr__(self, name, array if array.ndim else float(array))

    @classmethod
    @cache
    def names(cls) -> tuple[str, ...]:
        """The names of the numerical parameters."""
        return tuple(field.name for field in fields(cls) if field.metadata.get("number", True))

    def numbers(self) -> dict[str, ArrayLike]:
        """The numerical parameters by name."""
        return {name: getattr(self, name) for name in self.names()}

    @classmethod
    def expect(cls, given: object) -> Self:
        """Return ``given`` if it is one point of this class, and raise otherwise."""
        if not isinstance(given, cls):
            raise InputError(f"Expected {cls.__name__}, not {type(given).__name__}")
        for name, value in given.numbers().items():
            if not isinstance(value, float) and np.ndim(value) > (name in cls.PER_BIN):
                raise InputError(f"{name} must be one number; use jax.vmap for a batch of points")
        return given

    def _flatten(self) -> tuple[list[Any], None]:
        return [getattr(self, field.name) for field in fields(self)], None

    @classmethod
    def _unflatten(cls, _: None, values: Any) -> Self:
        # JAX also rebuilds these objects around gradients and placeholders, so skip the checks.
        instance = object.__new__(cls)
        vars(instance).update(zip((field.name for field in fields(cls)), values, strict=True))
        return instance
