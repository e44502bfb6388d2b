"""The triangles at which B and R are evaluated, and their weights in Map3."""

from collections.abc import Sequence

import jax
import jax.numpy as jnp
import numpy as np

from emulator_core._jax.arrays import Array
from emulator_core._jax.numerics import matmul
from emulator_core.baryons.responses.base import Response, Values
from emulator_core.errors import InputError
from emulator_core.gravity import Gravity
from emulator_core.lensing.limber import Nodes
from emulator_core.lensing.pixel_window import pixel_window
from emulator_core.lensing.range_weights import range_span, range_weights
from emulator_core.lensing.triangle_grid import Resolution, Span, TriangleGrid
from emulator_core.statistics import STATISTICS
from emulator_core.statistics.filters import Filter
from emulator_core.triangles import Sides, Waves

_FOR_B = Resolution(per_ln_ell=6.0, per_ln_u=2.0, above_corner=4, angles=4)
_FOR_R = Resolution(per_ln_ell=2.0, per_ln_u=1.5, above_corner=3, angles=2)
_VALUES_PER_BLOCK = 12_000


class ThirdOrder(Nodes):
    """All statistics of third order, from one evaluation of B((ell + 1/2) / chi).

    With the ``edges`` of a three-point function's bins Map3 is that estimator, and not Eq. 22.
    """

    order = 3

    def __init__(
        self,
        filters: Sequence[Filter],
        accuracy: float,
        nside: int | None,
        edges: Sequence[float] | None,
    ) -> None:
        names, radii = np.array([name for name, _ in filters]), [scales for _, scales in filters]
        if edges is not None and (names != "map3").any():
            raise InputError("With a map3_range, Map3 must be the only statistic of third order")
        span = Span.of(radii, accuracy) if edges is None else range_span(radii, edges, accuracy)
        fine, coarse = (TriangleGrid.spanning(span, x, accuracy) for x in (_FOR_B, _FOR_R))
        sides, measure = fine.triangles()
        if edges is None:
            self._weights = np.empty((len(filters), len(measure)))
            for name in np.unique(names).tolist():
                mine = np.array(radii)[names == name]
                self._weights[names == name] = STATISTICS[name].weights(mine, sides)
            self._weights *= measure * pixel_window(sides, nside).prod(axis=0)
        else:
            self._weights = range_weights(radii, edges, nside, fine, span)
        # As [ell1, angle-independent u, angle], so that each distinct side is evaluated once.
        first, second, third = (sides + 0.5).reshape(3, len(fine.ln_ell), -1, len(fine.angle[0]), 1)
        self._sides = first[:, :1, :1], second, third[:, :, :1]
        self._coarse_sides = (coarse.triangles()[0] + 0.5)[..., None]
        self._along_ell, self._along_shape = coarse.interpolation(fine)

    def waves(self, chi: Array) -> Waves:
        """The sides as [triangle, z]."""
        return tuple(side.reshape(-1, 1) / chi for side in np.broadcast_arrays(*self._sides))

    def gravity(self, chi: Array, gravity: Gravity) -> Array:
        """B[triangle, z] in (Mpc/h)^6."""

        # In blocks, and redone for a gradient, it needs a buffer small enough to be reused.
        @jax.checkpoint
        def block(given: tuple[Sides, Sides]) -> Array:
            return gravity.bispectrum(given[0], tuple(ln_ell - jnp.log(chi) for ln_ell in given[1]))

        rows = len(self._sides[0])
        count = min(-(-self._sides[1].size * len(chi) // _VALUES_PER_BLOCK), rows)
        index = np.minimum(np.arange(-(-rows // count) * count), rows - 1).reshape(count, -1)
        sides = tuple(side[index] for side in self._sides)
        values = jax.lax.map(block, (sides, tuple(map(np.log, sides))))
        return values.reshape(-1, len(chi))[: self._sides[1].size]

    def correction(self, chi: Array, response: Response, point: Values) -> jax.Array:
        """R[triangle, z], which is smoother than B and so is evaluated at fewer triangles."""
        coarse = response.at(tuple(side / chi for side in self._coarse_sides), point)
        shaped = matmul(self._along_shape, coarse.reshape(self._along_ell.shape[1], -1, len(chi)))
        return matmul(self._along_ell, shaped.reshape(len(shaped), -1)).reshape(-1, len(chi))

    def integrate(self, spectrum: Array) -> jax.Array:
        """The integral of Eq. 22 over B, as [triple, z]."""
        return matmul(self._weights, spectrum)
