"""Running a function in float64 inside a trace whose host has 64-bit JAX switched off.

`jax.enable_x64` alone does not do it: JAX differentiates and batches a traced function later,
outside the switch, and it remembers each NumPy constant at the precision of its first use. So the
function goes behind a primitive, and each of the primitive's rules turns the switch on again.
"""

from collections.abc import Callable, Sequence

import jax
import jax.numpy as jnp
from jax.extend.core import Primitive
from jax.interpreters import ad, batching, mlir

#: A function from arrays to a list of arrays.
Flat = Callable[..., Sequence[jax.Array]]

_call = Primitive("in_float64")
_call.multiple_results = True


def in_float64(function: Flat, *arrays: jax.Array) -> Sequence[jax.Array]:
    """``function(*arrays)`` computed in float64, with float32 going in and coming out."""
    return _call.bind(*arrays, function=function)


def _is_float(array: jax.Array) -> bool:
    return bool(jnp.issubdtype(array.dtype, jnp.floating))


def _cast(arrays: Sequence[jax.Array], dtype: type) -> list[jax.Array]:
    return [x.astype(dtype) if _is_float(x) else x for x in map(jnp.asarray, arrays)]


@_call.def_impl
def _evaluate(*arrays: jax.Array, function: Flat) -> list[jax.Array]:
    with jax.enable_x64(True):
        return _cast(function(*_cast(arrays, jnp.float64)), jnp.float32)


@_call.def_abstract_eval
def _shapes(*arrays: jax.Array, function: Flat) -> list[jax.core.ShapedArray]:
    shapes = [jax.ShapeDtypeStruct(array.shape, array.dtype) for array in arrays]
    with jax.enable_x64(True):
        results = jax.eval_shape(lambda *x: _evaluate(*x, function=function), *shapes)
    return [jax.core.ShapedArray(result.shape, result.dtype) for result in results]


def _lower(
    context: mlir.LoweringRuleContext, *arrays: mlir.ir.Value, function: Flat
) -> Sequence[mlir.ir.Value]:
    with jax.enable_x64(True):
        return mlir.lower_fun(_evaluate)(context, *arrays, function=function)


def _batch(
    _: object, arrays: Sequence[jax.Array], axes: Sequence[int | None], *, function: Flat
) -> tuple[Sequence[jax.Array], list[int | None]]:
    is_batched = any(axis is not None for axis in axes)
    results = in_float64(jax.vmap(function, tuple(axes)) if is_batched else function, *arrays)
    return results, [0 if is_batched else None] * len(results)


def _of_some(function: Flat, fixed: Sequence[jax.Array], free: Sequence[bool]) -> Flat:
    """``function`` of only its ``free`` arguments and with only its floating-point results."""

    def partial(*values: jax.Array) -> list[jax.Array]:
        new, old = iter(values), iter(fixed)
        return list(filter(_is_float, function(*(next(new if x else old) for x in free))))

    return partial


def _split(
    arrays: Sequence[jax.Array], free: Sequence[bool]
) -> tuple[list[jax.Array], list[jax.Array]]:
    pairs = list(zip(arrays, free, strict=True))
    return [x for x, flag in pairs if not flag], [x for x, flag in pairs if flag]


def _scalar_jvp(
    arrays: Sequence[jax.Array], tangents: Sequence[jax.Array], free: Sequence[bool], function: Flat
) -> tuple[Sequence[jax.Array], Sequence[jax.Array]]:
    """For one number, a single pass gives the value and its gradient."""

    def with_gradient(*values: jax.Array) -> list[jax.Array]:
        fixed, varied = _split(values, free)
        value, backward = jax.vjp(_of_some(function, fixed, free), *varied)
        return [*value, *backward([jnp.ones_like(value[0])])]

    value, *gradient = in_float64(with_gradient, *arrays)
    pairs = zip(gradient, _split(tangents, free)[1], strict=True)
    return [value], [jnp.asarray(sum(jnp.sum(slope * tangent) for slope, tangent in pairs))]


def _jvp(
    arrays: Sequence[jax.Array], tangents: Sequence[jax.Array], *, function: Flat
) -> tuple[Sequence[jax.Array], Sequence[jax.Array | ad.Zero]]:
    free = [not isinstance(tangent, ad.Zero) for tangent in tangents]
    shapes = _shapes(*map(jax.typeof, arrays), function=function)
    if [(x.shape, _is_float(x)) for x in shapes] == [((), True)]:
        return _scalar_jvp(arrays, tangents, free, function)

    def push(*values: jax.Array) -> Sequence[jax.Array]:
        fixed, varied = _split(values[: len(free)], free)
        return jax.jvp(_of_some(function, fixed, free), varied, list(values[len(free) :]))[1]

    results = in_float64(function, *arrays)
    pushed = iter(in_float64(push, *arrays, *_split(tangents, free)[1]))
    return results, [
        next(pushed) if _is_float(x) else ad.Zero(jax.typeof(x).to_tangent_aval()) for x in results
    ]


def _transpose(
    cotangents: Sequence[jax.Array], *arrays: jax.Array, function: Flat
) -> list[jax.Array | None]:
    free = [ad.is_undefined_primal(array) for array in arrays]
    fixed, linear = _split(arrays, free)
    shapes, count = [array.aval.shape for array in linear], len(fixed)

    def pull(*values: jax.Array) -> Sequence[jax.Array]:
        _, backward = jax.vjp(_of_some(function, values[:count], free), *map(jnp.zeros, shapes))
        return list(backward(list(values[count:])))

    pulled = iter(in_float64(pull, *fixed, *map(ad.instantiate_zeros, cotangents)))
    return [next(pulled) if flag else None for flag in free]


mlir.register_lowering(_call, _lower)
batching.fancy_primitive_batchers[_call] = _batch
ad.primitive_jvps[_call] = _jvp
ad.primitive_transposes[_call] = _transpose
