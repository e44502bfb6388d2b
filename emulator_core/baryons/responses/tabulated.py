"""A response that interpolates the ratios of one hydrodynamical simulation."""

import jax.numpy as jnp
import numpy as np
from jax.scipy.ndimage import map_coordinates
from scipy.spatial import KDTree

from emulator_core._jax.arrays import Array, Floats
from emulator_core._jax.numerics import fractional_index
from emulator_core.baryons.responses.base import Response, Values, within_k_range
from emulator_core.baryons.responses.shapes import covered_shapes
from emulator_core.baryons.simulations.ratios import MeasuredRatios
from emulator_core.triangles import Waves

#: Nodes in ln(longest), in ln[1 + ln(longest / shortest)], and from isosceles to flat.
_GRID = (64, 24, 5)
#: Neighbours in a local fit, by the number of directions in which the triangles spread.
_NEIGHBOURS = (3, 3, 8, 24)


def _local_planes(known: Floats, values: Floats, wanted: Floats) -> Floats:
    """At each of ``wanted``, the plane that best fits its nearest ``known`` points."""
    directions = np.linalg.matrix_rank(known - known.mean(axis=0), tol=0.01 * len(known) ** 0.5)
    distance, index = KDTree(known).query(wanted, min(_NEIGHBOURS[directions], len(known)))
    near, reach = values[index], distance[:, -1:] + 1e-9
    offsets = (known[index] - wanted[:, None]) / reach[..., None]
    design = np.concatenate([np.ones((*near.shape, 1)), offsets], axis=-1)
    weighted = (design * np.exp(-3 * (distance / reach) ** 2)[..., None]).mT
    # The small penalty flattens the plane in directions in which the neighbours do not spread.
    plane = np.linalg.solve(
        weighted @ design + np.diag([0, 1, 1, 1]) * 1e-3, weighted @ near[..., None]
    )
    margin = np.ptp(near, axis=1) / 2
    return np.clip(plane[:, 0, 0], near.min(axis=1) - margin, near.max(axis=1) + margin)


class _Coverage(Response):
    def __init__(self, table: Response, largest: dict[int, float]) -> None:
        super().__init__(f"coverage of {table.name}", table.bounds, table.gives)
        self._largest = largest

    def evaluate(self, waves: Waves, point: Values) -> Array:
        # The step is a little soft, as the integrals interpolate it.
        return 1 / (1 + (waves[0] / self._largest[len(waves)]) ** 12)


class TabulatedResponse(Response):
    """S and R from tables. They depend on no parameter, so any `Baryons` switches them on.

    S is linear in ln k between its values. Triangles are scattered and noisy, so R is first fitted
    locally onto a regular grid. Both are linear in ln(1 + z).
    """

    def __init__(self, ratios: MeasuredRatios, name: str = "tabulated") -> None:
        gives = tuple(symbol for symbol in "SR" if getattr(ratios, symbol) is not None)
        super().__init__(name, {"z": (float(ratios.z[0]), float(ratios.z[-1]))}, gives)
        self._epochs = np.log1p(ratios.z)
        self._tables, self._k_ranges = {}, {}
        if "S" in gives:
            self._ln_k = x = np.log(ratios.k)
            known = np.isfinite(ratios.S)
            rows = [
                np.interp(x, x[good], row[good]) for row, good in zip(ratios.S, known, strict=True)
            ]
            self._tables[1], self._k_ranges[1] = np.array(rows), ratios.k[[0, -1]]
        if "R" in gives:
            used = ratios.triangles[np.isfinite(ratios.R).any(axis=0)]
            self.shapes = covered_shapes(used.T)
            self._k_ranges[3] = low, high = np.array([used.min(), used.max()])
            self._sizes = np.linspace(np.log(low), np.log(high), _GRID[0])
            self._squeezes = np.linspace(0, np.log1p(np.log(high / low)), _GRID[1])
            self._tables[3] = self._regrid(ratios)

    def coverage(self) -> Response:
        """In place of S and R: 1 up to the table's largest wavenumber, and 0 past it."""
        return _Coverage(self, {n: float(ends[1]) for n, ends in self._k_ranges.items()})

    def _regrid(self, ratios: MeasuredRatios) -> Floats:
        axes = (self._sizes, self._squeezes, np.linspace(0, 1, _GRID[2]))
        size, squeeze, opening = np.meshgrid(*axes, indexing="ij")
        longest = np.exp(size)
        shortest = np.maximum(longest * np.exp(-np.expm1(squeeze)), self._k_ranges[3][0])
        middle = longest - opening * np.minimum(shortest, longest - shortest)
        wanted = np.log(np.stack([longest, middle, shortest], axis=-1)).reshape(-1, 3)
        known = np.log(ratios.triangles)
        rows = [_local_planes(known[np.isfinite(r)], r[np.isfinite(r)], wanted) for r in ratios.R]
        return np.reshape(rows, (-1, *_GRID))

    def evaluate(self, waves: Waves, point: Values) -> Array:
        """Interpolate the table."""

        def inside(waves: Waves) -> Array:
            position = [fractional_index(jnp.log1p(point["z"]), self._epochs)]
            if len(waves) == 1:
                position.append(fractional_index(jnp.log(waves[0]), self._ln_k))
            else:
                longest, middle, shortest = waves
                position += [
                    fractional_index(jnp.log(longest), self._sizes),
                    fractional_index(jnp.log1p(jnp.log(longest / shortest)), self._squeezes),
                    (_GRID[2] - 1)
                    * (longest - middle)
                    / (jnp.minimum(shortest, longest - shortest) + 1e-15),
                ]
            table = jnp.asarray(self._tables[len(waves)])
            return map_coordinates(table, jnp.broadcast_arrays(*position), 1, mode="nearest")

        return within_k_range(inside, waves, *self._k_ranges[len(waves)].tolist())
