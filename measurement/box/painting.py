"""Assigning particles to a mesh, and what that does to its spectra."""

from dataclasses import dataclass
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
from tqdm import tqdm

from emulator_core._jax.arrays import Array, Floats
from emulator_core.errors import InputError, refuse_unknown
from measurement.box.modes import basis, orders, padded_rows
from measurement.box.particles import ParticleSource
from measurement.box.shells import radial_sums

#: The cells that a particle touches along each axis.
_WIDTHS = {"ngp": 1, "cic": 2, "tsc": 3}
_BLOCK = 2**13
_CUBE_AT_CORNER = jax.lax.ScatterDimensionNumbers((1, 2, 3), (), (0, 1, 2))


def _stencil(positions: Array, n_mesh: int, width: int) -> tuple[jax.Array, jax.Array]:
    """The first cell [particle, axis] and the weights [particle, axis, cell], for cell units."""
    first = jnp.floor(positions - (width - 2) / 2)
    t = (positions - (width - 2) / 2 - first)[..., None]
    weights = [[1 + 0 * t], [1 - t, t], [(1 - t) ** 2 / 2, 0.5 + t * (1 - t), t**2 / 2]][width - 1]
    return (first % n_mesh).astype(jnp.int32), jnp.concatenate(weights, axis=-1)


@partial(jax.jit, static_argnums=3, donate_argnums=0)
def _deposit(mesh: Array, positions: Array, masses: Array, width: int) -> jax.Array:
    first, w = _stencil(positions, len(mesh) - width + 1, width)
    x, y, z = w[:, 0] * masses[:, None], w[:, 1], w[:, 2]
    clouds = x[:, :, None, None] * y[:, None, :, None] * z[:, None, None, :]
    return jax.lax.scatter_add(mesh, first, clouds, _CUBE_AT_CORNER, mode="promise_in_bounds")


@dataclass(frozen=True)
class Painting:
    """How particles become a mesh.

    Attributes:
        scheme: "ngp", "cic" (cloud in cell) or "tsc" (triangular-shaped cloud), of order p = 1-3.
        interlace: Whether to average with a mesh shifted by half a cell, which cancels the odd
            aliases (Sefusatti et al. 2016).
        deconvolve: Whether to divide by the window W = Prod_axes sinc(pi n / n_mesh)^p.
    """

    scheme: str = "tsc"
    interlace: bool = True
    deconvolve: bool = True

    def __post_init__(self) -> None:
        object.__setattr__(self, "scheme", str(self.scheme).lower())
        refuse_unknown([self.scheme], _WIDTHS, "painting scheme")
        if not isinstance(self.interlace, bool) or not isinstance(self.deconvolve, bool):
            raise InputError("interlace and deconvolve must be true or false")

    @property
    def shifts(self) -> tuple[float, ...]:
        """Of each mesh, in cells."""
        return (0.0, 0.5) if self.interlace else (0.0,)

    def paint(
        self, particles: ParticleSource, n_mesh: int, folding: int, shift: float, power: int = 1
    ) -> Floats:
        """The share of the sum of m^``power`` in each cell, for the box folded ``folding`` times.

        Cell i is centred on i + ``shift``. The mesh overhangs the box by p - 1 cells, which the
        periodic basis wraps around. It is summed in float64, as a cell may hold many particles.
        """
        width, moments = _WIDTHS[self.scheme], particles.census.moments
        scale = n_mesh * folding / particles.box_size
        progress = tqdm(desc="Painting", total=int(moments[0]), unit_scale=True, delay=3)
        with jax.enable_x64(True), progress:
            mesh = jnp.zeros((n_mesh + width - 1,) * 3)
            for positions, masses in particles.chunks():
                blocks = (padded_rows(x, _BLOCK, float) for x in (positions, masses))
                for x, m in zip(*blocks, strict=True):
                    mesh = _deposit(mesh, x * scale - shift, m**power / moments[power], width)
                mesh.block_until_ready()
                progress.update(len(masses))
        return np.asarray(mesh)

    def _window(self, n: Array, n_mesh: int) -> Floats:
        return np.sinc(np.asarray(n) / n_mesh) ** _WIDTHS[self.scheme]

    def weights(self, cells: int, n_mesh: int, shift: float, reach: int) -> Floats:
        """The matrix [cell, function] that transforms one axis of a painted mesh."""
        functions = basis((np.arange(cells) + shift) / n_mesh, reach)
        return functions / self._window(orders(reach), n_mesh) ** self.deconvolve

    def responses(self, n_mesh: int, reach: int) -> tuple[Floats, Floats]:
        """The factors on the signal's power and on white noise, summed over the modes of each n^2.

        The noise has every alias of W^2 (Jing 2005), or with interlacing the even ones.
        """
        n = np.arange(reach + 1)
        window, (c, s) = self._window(n, n_mesh), (f(np.pi * n / n_mesh) for f in (np.cos, np.sin))
        every, alternating = {
            "ngp": (1 + 0 * s, c),
            "cic": (1 - 2 * s**2 / 3, c * (1 - s**2 / 6)),
            "tsc": (1 - s**2 + 2 * s**4 / 15, c * (1 - s**2 / 2 + s**4 / 120)),
        }[self.scheme]
        aliases = [every, alternating][: len(self.shifts)]
        signal, *noise = (
            radial_sums(x / window ** (2 * self.deconvolve)) for x in (window**2, *aliases)
        )
        return signal, np.mean(noise, axis=0)
