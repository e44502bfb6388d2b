"""SOAP (Vyas et al. 2024, arXiv:2409.11321): Adam along the principal axes of the gradients.

For a weight matrix with gradient G, the axes are the eigenvectors of the running means of G G^T
and G^T G. They undo most of the correlation between weights, which is what slows Adam down.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp

_MOMENTUM, _MEMORY = 0.95, 0.99
_STEPS_BETWEEN_TURNS = 25
#: A longer side of a matrix keeps its own axes, as finding others would take most of the time.
_LONGEST_TURNED = 400


class Moments(NamedTuple):
    """The running means for one matrix. The tuples have an entry for each side, or None."""

    mean: jax.Array
    square: jax.Array  # along the axes
    covariances: tuple[jax.Array | None, ...]
    axes: tuple[jax.Array | None, ...]


def first_moments(weights: jax.Array) -> Moments:
    """The state before the first step. A vector counts as a matrix of one row."""
    zeros = jnp.zeros_like(jnp.atleast_2d(weights))
    axes = tuple(jnp.eye(n) if 1 < n <= _LONGEST_TURNED else None for n in zeros.shape)
    return Moments(zeros, zeros, jax.tree.map(jnp.zeros_like, axes), axes)


def _along(matrix: jax.Array, axes: tuple[jax.Array | None, ...]) -> jax.Array:
    left, right = axes
    matrix = matrix if left is None else left.T @ matrix
    return matrix if right is None else matrix @ right


def _turned(moments: Moments) -> Moments:
    """Improve the axes by one power iteration, taking them in order of falling variance."""
    square, axes = moments.square, list(moments.axes)
    for side, (covariance, old) in enumerate(zip(moments.covariances, moments.axes, strict=True)):
        if covariance is not None and old is not None:
            image = covariance @ old / (jnp.trace(covariance) + 1e-30) + 1e-7 * old
            order = jnp.argsort(-jnp.sum(old * image, axis=0))
            axes[side] = jnp.linalg.qr(image[:, order])[0]
            square = jnp.take(square, order, axis=side)
    return moments._replace(square=square, axes=tuple(axes))


def _direction(gradient: jax.Array, moments: Moments, step: jax.Array) -> tuple[jax.Array, Moments]:
    g = jnp.atleast_2d(gradient)
    mean = _MOMENTUM * moments.mean + (1 - _MOMENTUM) * g
    square = _MEMORY * moments.square + (1 - _MEMORY) * _along(g, moments.axes) ** 2
    covariances = tuple(
        None if old is None else _MEMORY * old + (1 - _MEMORY) * x @ x.T
        for old, x in zip(moments.covariances, (g, g.T), strict=True)
    )
    unbiased = jnp.sqrt(1 - _MEMORY ** (step + 1)) / (1 - _MOMENTUM ** (step + 1))
    scaled = unbiased * _along(mean, moments.axes) / (jnp.sqrt(square) + 1e-12)
    direction = _along(scaled, jax.tree.map(jnp.transpose, moments.axes))
    return direction.reshape(gradient.shape), Moments(mean, square, covariances, moments.axes)


def directions(
    gradients: list[jax.Array], moments: list[Moments], step: jax.Array
) -> tuple[list[jax.Array], list[Moments]]:
    """The uphill direction of each array, with entries of about 1, and the new moments."""
    pairs = [_direction(*pair, step) for pair in zip(gradients, moments, strict=True)]
    return [direction for direction, _ in pairs], jax.lax.cond(
        (step < 10) | (step % _STEPS_BETWEEN_TURNS == 0),
        lambda every: [_turned(one) for one in every],
        lambda every: every,
        [new for _, new in pairs],
    )
