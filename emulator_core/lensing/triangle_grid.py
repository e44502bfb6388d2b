"""Quadrature over the triangles of multipoles in Map3 (Eq. 22 of the paper).

Only triangles with ell1 >= ell2 >= ell3 are visited. Their coordinates are ln ell1 (trapezoid
rule), u = ell3 / ell1, and the angle between those two sides (both Gauss-Legendre). The domain
has a corner at u = 1/2, so u has two panels.
"""

from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np
from scipy.linalg import block_diag

from emulator_core._jax.arrays import Floats
from emulator_core._jax.numerics import even_steps, gauss_legendre, polynomial_matrix, spline_basis
from emulator_core.statistics.filters import ARCMIN

Rule = tuple[Floats, Floats]


class Resolution(NamedTuple):
    """The density of nodes at accuracy 1."""

    per_ln_ell: float
    per_ln_u: float  # for u < 1/2
    above_corner: float  # for u > 1/2
    angles: float


class Span(NamedTuple):
    """The range of ell1, and the smallest u."""

    lowest: float
    highest: float
    squeezed: float

    @classmethod
    def of(cls, radii: Sequence[tuple[float, ...]], accuracy: float) -> Self:
        """What Eq. 22 needs for the triples ``radii`` in arcmin; accuracy widens it."""
        triples = np.sort(radii, axis=1) * ARCMIN
        return cls(
            0.2 / accuracy / np.sqrt((triples**2).sum(axis=1)).max(),
            (4.9 + 0.4 * accuracy) / np.hypot(triples[:, 0], triples[:, 1]).min(),
            0.06 / accuracy * (triples[:, 0] / triples[:, 2]).min(),
        )


class TriangleGrid(NamedTuple):
    """The axes of a product grid, each as nodes and weights."""

    ln_ell: Floats
    below: Rule  # in ln u
    above: Rule  # in t, where u = (1 + t^2) / 2 removes a square root at the corner
    angle: Rule  # as a share of its range

    @classmethod
    def spanning(cls, span: Span, resolution: Resolution, accuracy: float) -> Self:
        """A grid with ``accuracy`` times the nodes of ``resolution``."""
        lowest, highest, ln_u = *span[:2], (np.log(span.squeezed), np.log(0.5))

        def count(density: float) -> int:
            return max(int(np.ceil(density * accuracy)), 2)

        return cls(
            even_steps(np.log(lowest), np.log(highest), 1 / (resolution.per_ln_ell * accuracy)),
            gauss_legendre(*ln_u, count(resolution.per_ln_u * (ln_u[1] - ln_u[0]))),
            gauss_legendre(0, 1, count(resolution.above_corner)),
            gauss_legendre(0, 1, count(resolution.angles)),
        )

    def triangles(self) -> tuple[Floats, Floats]:
        """The sides [3, triangle] and the measure d^2 ell1 d^2 ell3 / (2 pi)^4 of each."""
        (ln_u, ln_u_weights), (t, t_weights), (share, share_weights) = self[1:]
        u = np.concatenate([np.exp(ln_u), (1 + t**2) / 2])[:, None]
        du = np.concatenate([np.exp(ln_u) * ln_u_weights, t * t_weights])[:, None]
        narrowest, widest = np.arccos(np.minimum(1 / (2 * u), 1)), np.arccos(u / 2)
        angle = narrowest + (widest - narrowest) * share
        middle = np.sqrt(1 + u**2 - 2 * u * np.cos(angle))
        shapes = np.stack(np.broadcast_arrays(1.0, middle, u)).reshape(3, 1, -1)
        shape_measure = (u * du * (widest - narrowest) * share_weights).ravel()
        ell = np.exp(self.ln_ell)[:, None]
        # 2 pi for the orientation, and 2 for the mirror image.
        scale_measure = (self.ln_ell[1] - self.ln_ell[0]) * ell**4 * 4 * np.pi / (2 * np.pi) ** 4
        return (shapes * ell).reshape(3, -1), (scale_measure * shape_measure).ravel()

    def interpolation(self, fine: "TriangleGrid") -> tuple[Floats, Floats]:
        """Matrices from this grid to ``fine``: one along ln ell1, and one over the shapes."""
        below, above, angle = (
            polynomial_matrix(mine[0], theirs[0])
            for mine, theirs in zip(self[1:], fine[1:], strict=True)
        )
        return spline_basis(self.ln_ell)(fine.ln_ell), np.kron(block_diag(below, above), angle)
