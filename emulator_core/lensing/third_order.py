"""The triangles at which B and R are evaluated, and their weights in Map3."""

from collections.abc import Sequence

import jax
import jax.numpy as jnp
import numpy as np

from emulator_core.arrays import Array
from emulator_core.cosmology.bihalofit import bihalofit, leg
from emulator_core.cosmology.epochs import Epochs
from emulator_core.cosmology.parameters import Cosmology
from emulator_core.lensing.pixel_window import pixel_window
from emulator_core.lensing.range_weights import range_span, range_weights
from emulator_core.lensing.triangle_grid import Resolution, Span, TriangleGrid, map3_filters
from emulator_core.numerics import matmul
from emulator_core.responses.base import Point, Response
from emulator_core.triangles import Sides

_FOR_B = Resolution(per_ln_ell=6.0, per_ln_u=2.0, above_corner=4, angles=4)
_FOR_R = Resolution(per_ln_ell=2.0, per_ln_u=1.5, above_corner=3, angles=2)
_VALUES_PER_BLOCK = 12_000


class ThirdOrder:
    """Map3 for every triple of radii, from one evaluation of B((ell + 1/2) / chi).

    With the ``edges`` of a three-point function's bins it is that estimator, and otherwise Eq. 22.
    """

    def __init__(
        self,
        radii: Sequence[tuple[float, ...]],
        accuracy: float,
        nside: int | None,
        edges: Sequence[float] | None,
    ) -> None:
        span = Span.of(radii, accuracy) if edges is None else range_span(radii, edges, accuracy)
        fine, coarse = (TriangleGrid.spanning(span, x, accuracy) for x in (_FOR_B, _FOR_R))
        sides, measure = fine.triangles()
        if edges is None:
            window = pixel_window(sides, nside).prod(axis=0)
            self._weights = map3_filters(radii, sides) * measure * window
        else:
            self._weights = range_weights(radii, edges, nside, fine, span)
        # As [ell1, angle-independent u, angle], so that each distinct side is evaluated once.
        first, second, third = (sides + 0.5).reshape(3, len(fine.ln_ell), -1, len(fine.angle[0]), 1)
        self._sides = first[:, :1, :1], second, third[:, :, :1]
        self._coarse_sides = (coarse.triangles()[0] + 0.5)[..., None]
        self._along_ell, self._along_shape = coarse.interpolation(fine)

    def gravity(self, chi: Array, epochs: Epochs, cosmo: Cosmology) -> jax.Array:
        """BiHalofit's B[triangle, z] in (Mpc/h)^6."""

        # In blocks, and redone for a gradient, it needs a buffer small enough to be reused.
        @jax.checkpoint
        def block(given: tuple[Sides, Sides]) -> jax.Array:
            legs = tuple(leg(ln_side - jnp.log(chi), epochs) for ln_side in given[1])
            return bihalofit(given[0], legs, epochs, cosmo)

        rows = len(self._sides[0])
        count = min(-(-self._sides[1].size * len(chi) // _VALUES_PER_BLOCK), rows)
        index = np.minimum(np.arange(-(-rows // count) * count), rows - 1).reshape(count, -1)
        sides = tuple(side[index] for side in self._sides)
        values = jax.lax.map(block, (sides, tuple(map(np.log, sides))))
        return values.reshape(-1, len(chi))[: self._sides[1].size]

    def correction(self, chi: Array, response: Response, point: Point) -> jax.Array:
        """R[triangle, z], which is smoother than B and so is evaluated at fewer triangles."""
        coarse = response.at(tuple(side / chi for side in self._coarse_sides), point)
        shaped = matmul(self._along_shape, coarse.reshape(self._along_ell.shape[1], -1, len(chi)))
        return matmul(self._along_ell, shaped.reshape(len(shaped), -1)).reshape(-1, len(chi))

    def integrate(self, spectrum: Array) -> jax.Array:
        """The integral of Eq. 22 over B, as [triple, z]."""
        return matmul(self._weights, spectrum)
