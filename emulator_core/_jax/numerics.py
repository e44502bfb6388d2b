"""Quadrature and interpolation: matrices built once in NumPy, and one traced table look-up."""

from collections.abc import Callable

import jax
import jax.numpy as jnp
import numpy as np
from scipy.interpolate import BarycentricInterpolator, CubicSpline
from scipy.special import roots_legendre

from emulator_core._jax.arrays import Array, ArrayLike, Floats


def gauss_legendre(low: float, high: float, count: int) -> tuple[Floats, Floats]:
    """Nodes and weights on (low, high)."""
    nodes, weights = roots_legendre(count)
    half = (high - low) / 2
    return low + half * (nodes + 1), half * weights


def even_steps(low: float, high: float, step: float) -> Floats:
    """At least four points from ``low`` to ``high``, at most ``step`` apart."""
    return np.linspace(low, high, max(int(np.ceil((high - low) / step)) + 1, 4))


def polynomial_matrix(nodes: Floats, points: Floats) -> Floats:
    """The matrix from values at ``nodes`` to their interpolating polynomial at ``points``."""
    return BarycentricInterpolator(nodes, np.eye(len(nodes)), rng=0)(points)


def spline_basis(nodes: Floats) -> CubicSpline:
    """A function of points that gives the matrix from values at ``nodes`` to their spline."""
    return CubicSpline(nodes, np.eye(len(nodes)))


def matmul(left: Array, right: Array) -> jax.Array:
    """A matrix product at full precision; by default a GPU keeps only three digits of float32."""
    return jnp.matmul(left, right, precision="highest")


@jax.custom_jvp
def quotient(above: ArrayLike, below: ArrayLike) -> jax.Array:
    """above / below. JAX's own derivative has a power of -2, which is slow on a CPU."""
    return jnp.divide(above, below)


@quotient.defjvp
def _quotient_jvp(
    values: tuple[jax.Array, ...], slopes: tuple[jax.Array, ...]
) -> tuple[jax.Array, jax.Array]:
    result = quotient(*values)
    return result, (slopes[0] - result * slopes[1]) / values[1]


def with_slope(function: Callable[[Array], Array], x: Array) -> tuple[jax.Array, jax.Array]:
    """The value and the derivative of an elementwise function."""
    x = jnp.asarray(x)
    return jax.jvp(function, (x,), (jnp.ones_like(x),))


def _cubic_stencil(position: ArrayLike, length: int) -> tuple[jax.Array, list[jax.Array]]:
    """The first index and four weights of Lagrange interpolation at a fractional index.

    Past either end of the table the last interval is continued as a straight line.
    """
    inside = jnp.where(position < 0, 0, jnp.where(position > length - 1, length - 1, position))
    first = jnp.clip(inside.astype(jnp.int32) - 1, 0, length - 4)
    t = inside - first
    below, above = jnp.minimum(position - inside, 0), jnp.maximum(position - inside, 0)
    return first, [
        -(t - 1) * (t - 2) * (t - 3) / 6 - below,
        t * (t - 2) * (t - 3) / 2 + below,
        -t * (t - 1) * (t - 3) / 2 - above,
        t * (t - 1) * (t - 2) / 6 + above,
    ]


def lookup(table: Array, position: ArrayLike) -> jax.Array:
    """Interpolate along the last axis of ``table``; ``position``'s axes take its place."""
    first, weights = _cubic_stencil(position, table.shape[-1])
    terms = [w * jnp.take(table, first + i, axis=-1, mode="clip") for i, w in enumerate(weights)]
    return terms[0] + terms[1] + terms[2] + terms[3]


def lookup_few(table: Array, position: Array) -> jax.Array:
    """`lookup` at a short list of positions, as a matrix product.

    XLA copies a look-up into every loop that uses its result, and then cannot vectorise that loop.
    It leaves a matrix product alone.
    """
    return matmul(table, lookup(np.eye(table.shape[-1]), position))


def lookup_each(tables: Array, position: Array) -> jax.Array:
    """Interpolate each ``tables[..., i]`` at its own ``position[...]``; the two broadcast."""
    return jnp.vectorize(lookup, signature="(n),()->()")(tables, position)


def lookup_columns(table: Array, position: Array) -> jax.Array:
    """Interpolate column j of ``table[i, j]`` at ``position[..., j]``."""
    first, weights = _cubic_stencil(position, table.shape[0])
    width = table.shape[1]
    index = first * width + jnp.arange(width, dtype=jnp.int32)
    terms = [
        w * jnp.take(table.ravel(), index + i * width, mode="clip") for i, w in enumerate(weights)
    ]
    return terms[0] + terms[1] + terms[2] + terms[3]


def fractional_index(x: Array, nodes: Floats) -> Array:
    """The fractional index of ``x`` among ``nodes``."""
    return jnp.interp(x, nodes, np.arange(nodes.size, dtype=float)) if nodes.size > 1 else 0 * x
