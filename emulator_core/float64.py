"""Running a function in float64 inside a trace whose host has 64-bit JAX switched off.

`jax.enable_x64` alone does not do it: JAX differentiates and batches a traced function later,
outside the switch, and it remembers each NumPy constant at the precision of its first use. So the
function goes behind a primitive, and each of the primitive's rules turns the switch on again.
"""

from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
from jax.extend.core import Primitive
from jax.interpreters import ad, batching, mlir

#: A function from arrays to a list of arrays.
Flat = Callable[..., Sequence[Any]]

_call = Primitive("in_float64")
_call.multiple_results = True


def in_float64(function: Flat, *arrays: Any) -> Sequence[Any]:
    """``function(*arrays)`` computed in float64, with float32 going in and coming out."""
    return _call.bind(*arrays, function=function)


def _is_float(array: Any) -> bool:
    return bool(jnp.issubdtype(array.dtype, jnp.floating))


def _cast(arrays: Sequence[Any], dtype: Any) -> list[jax.Array]:
    return [x.astype(dtype) if _is_float(x) else x for x in map(jnp.asarray, arrays)]


@_call.def_impl
def _evaluate(*arrays: Any, function: Flat) -> list[jax.Array]:
    with jax.enable_x64(True):
        return _cast(function(*_cast(arrays, jnp.float64)), jnp.float32)


@_call.def_abstract_eval
def _shapes(*arrays: Any, function: Flat) -> list[Any]:
    shapes = [jax.ShapeDtypeStruct(array.shape, array.dtype) for array in arrays]
    with jax.enable_x64(True):
        results = jax.eval_shape(lambda *x: _evaluate(*x, function=function), *shapes)
    return [jax.core.ShapedArray(result.shape, result.dtype) for result in results]


def _lower(context: Any, *arrays: Any, function: Flat) -> Any:
    with jax.enable_x64(True):
        return mlir.lower_fun(_evaluate)(context, *arrays, function=function)


def _batch(arrays: Sequence[Any], axes: Sequence[Any], *, function: Flat) -> tuple[Any, Any]:
    results = in_float64(jax.vmap(function, in_axes=tuple(axes)), *arrays)
    return results, [0] * len(results)


def _of_some(function: Flat, fixed: Sequence[Any], free: Sequence[bool]) -> Flat:
    """``function`` of only its ``free`` arguments and with only its floating-point results."""

    def partial(*values: Any) -> list[Any]:
        new, old = iter(values), iter(fixed)
        return list(filter(_is_float, function(*(next(new if x else old) for x in free))))

    return partial


def _split(arrays: Sequence[Any], free: Sequence[bool]) -> tuple[list[Any], list[Any]]:
    pairs = list(zip(arrays, free, strict=True))
    return [x for x, flag in pairs if not flag], [x for x, flag in pairs if flag]


def _scalar_jvp(
    arrays: Sequence[Any], tangents: Sequence[Any], free: Sequence[bool], function: Flat
) -> tuple[Any, Any]:
    """For one number, a single pass gives the value and its gradient."""

    def with_gradient(*values: Any) -> list[Any]:
        fixed, varied = _split(values, free)
        value, backward = jax.vjp(_of_some(function, fixed, free), *varied)
        return [*value, *backward([jnp.ones_like(value[0])])]

    value, *gradient = in_float64(with_gradient, *arrays)
    pairs = zip(gradient, _split(tangents, free)[1], strict=True)
    return [value], [sum(jnp.sum(slope * tangent) for slope, tangent in pairs)]


def _jvp(arrays: Sequence[Any], tangents: Sequence[Any], *, function: Flat) -> tuple[Any, Any]:
    free = [not isinstance(tangent, ad.Zero) for tangent in tangents]
    shapes = _shapes(*map(jax.typeof, arrays), function=function)
    if [(x.shape, _is_float(x)) for x in shapes] == [((), True)]:
        return _scalar_jvp(arrays, tangents, free, function)

    def push(*values: Any) -> Any:
        fixed, varied = _split(values[: len(free)], free)
        return jax.jvp(_of_some(function, fixed, free), varied, list(values[len(free) :]))[1]

    results = in_float64(function, *arrays)
    pushed = iter(in_float64(push, *arrays, *_split(tangents, free)[1]))
    return results, [
        next(pushed) if _is_float(x) else ad.Zero(jax.typeof(x).to_tangent_aval()) for x in results
    ]


def _transpose(cotangents: Sequence[Any], *arrays: Any, function: Flat) -> list[Any]:
    free = [ad.is_undefined_primal(array) for array in arrays]
    fixed, linear = _split(arrays, free)
    shapes, count = [array.aval.shape for array in linear], len(fixed)

    def pull(*values: Any) -> Any:
        _, backward = jax.vjp(_of_some(function, values[:count], free), *map(jnp.zeros, shapes))
        return list(backward(list(values[count:])))

    pulled = iter(in_float64(pull, *fixed, *map(ad.instantiate_zeros, cotangents)))
    return [next(pulled) if flag else None for flag in free]


mlir.register_lowering(_call, _lower)
batching.primitive_batchers[_call] = _batch
ad.primitive_jvps[_call] = _jvp
ad.primitive_transposes[_call] = _transpose
