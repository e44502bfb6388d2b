"""The kernels of the source bins, on a fine grid in sqrt(z)."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from emulator_core._jax.arrays import Array
from emulator_core._jax.checks import Checks, Limit
from emulator_core._jax.numerics import lookup, lookup_columns, with_slope
from emulator_core.cosmology.background import HUBBLE_DISTANCE, comoving_distance
from emulator_core.cosmology.grids import Z_MAX, Z_MAX_DISTANCE, epoch_position
from emulator_core.cosmology.universe import Universe
from emulator_core.datasets.sources import Sources
from emulator_core.errors import InputError
from emulator_core.lensing.systematics import MATTER, Cells, Systematic, Systematics
from emulator_core.lensing.systematics.photo_z import LARGEST_SHIFT

#: Lenses end where this share of the sources is left, plus room for photo-z shifts.
_TAIL, _ROOM = 1e-3, 0.15
#: A larger share of sources behind the model's last redshift is refused.
_MOST_BEYOND = 0.01
_CELLS = 512

_LOST = Limit(
    "the lensing efficiency at the last lens",
    -1,
    0.05,
    "as sources have moved too far past the end of the model's n(z); pad n(z) with zeros",
)


class Geometry(NamedTuple):
    """What the kernels need of a cosmology."""

    chi: Array  # in Mpc/h at the edges and middles of the fine cells, in turn
    Omega_m: Array
    growth: Array  # in the middle of the cells that hold lenses


class Tables(NamedTuple):
    """The sources in each cell, as [bin, cell]."""

    behind: Array  # their share that is farther
    density: Array  # dN/dz


def _last_lens(sources: Sources, limit: Limit, *, hold: bool) -> float:
    far = sources.share_beyond(np.array([Z_MAX_DISTANCE]))[:, 0]
    if far.max() > 1e-6:
        raise InputError(f"Bin {far.argmax() + 1} has sources beyond z = {Z_MAX_DISTANCE:g}")
    beyond = sources.share_beyond(np.array([limit.high]))[:, 0]
    if beyond.max() > _MOST_BEYOND and not hold:
        raise InputError(
            f"{beyond.max():.1%} of the sources of bin {beyond.argmax() + 1} lie beyond "
            f"z = {limit.high:g}, the end of {limit.reason}. With beyond_range set to 'hold', "
            f"S and R keep their last values there, and lenses beyond z = {Z_MAX:g} are left out."
        )
    return min(sources.depth(_TAIL) + _ROOM, float(sources.z[-1]), Z_MAX if hold else limit.high)


class Kernels:
    """Eq. 18 of the paper for every source bin, with the survey's systematics.

    Args:
        sources: The source bins.
        limit: The redshifts at which spectra are available.
        accuracy: A factor on the number of cells.
        hold: Whether to accept sources beyond ``limit``.

    Attributes:
        top: sqrt(z) of the last lens.
        cells: The number of cells up to there. More follow, to the last source.
        depth_ratio: ``top`` over sqrt(z) of the nearest bin's median source.
    """

    def __init__(self, sources: Sources, limit: Limit, accuracy: float, *, hold: bool) -> None:
        self.top = float(np.sqrt(_last_lens(sources, limit, hold=hold)))
        self.cells = cells = int(_CELLS * accuracy)
        self._step = self.top / cells
        farthest = min(sources.depth(1e-9) + LARGEST_SHIFT, Z_MAX_DISTANCE)
        halves = np.arange(2 * max(int(np.sqrt(farthest) / self._step), cells + 1) + 1)
        self._fine_z = (halves * self._step / 2) ** 2
        self._middles, self._cell_dz = self._fine_z[1::2], np.diff(self._fine_z[::2])
        self.tables = self.tabulate(sources)
        densest = (self.tables.density * self._cell_dz).max()
        self._is_plane = bool(densest > 0.15 / accuracy) or sources.z.size == 1
        self._cut_short = hold and np.isclose(self.top**2, Z_MAX)
        self.depth_ratio = cells / max((self.tables.behind > 0.5).sum(axis=1).min(), cells / 10)

    def tabulate(self, sources: Sources) -> Tables:
        """``sources`` on the fine grid."""
        edges = self._fine_z[::2]
        density = -np.diff(sources.share_beyond(edges)) / self._cell_dz
        return Tables(sources.mean_share_beyond(edges), density)

    def geometry(self, universe: Universe) -> Geometry:
        """Distances and growth on this survey's grids."""
        ln_growth = jnp.log(universe.linear.sigma8 / universe.linear.sigma8[0])
        return Geometry(
            chi=comoving_distance(self._fine_z, universe.distances),
            Omega_m=jnp.asarray(universe.cosmo.Omega_m),
            growth=jnp.exp(lookup(ln_growth, epoch_position(self._middles[: self.cells]))),
        )

    def _moved(self, tables: Tables, effects: list[Systematic]) -> tuple[jax.Array, jax.Array]:
        """The share of sources behind each cell and their density, renormalised to z > 0."""

        def stated(z: Array) -> Array:
            for effect in effects:
                z = effect.stated_redshift(z)
            return z

        z, slope = with_slope(stated, np.tile(self._middles[:, None], len(tables.behind)))
        position = jnp.sqrt(jnp.maximum(z, 1e-12)) / self._step - 0.5
        position = jnp.minimum(position, len(self._middles) - 1)
        behind = lookup_columns(tables.behind.T, position)
        density = jnp.where(z > 0, slope * lookup_columns(tables.density.T, position), 0)
        return (behind / behind[0]).T, (density / behind[0]).T

    def __call__(
        self, geometry: Geometry, systematics: Systematics, tables: Tables | None = None
    ) -> tuple[dict[str, Array], Checks]:
        """q[bin, cell] in h/Mpc of each field. For `MATTER`, lensing gives g chi / a.

        g / (3 Omega_m H0^2 / 2 c^2) = Int dchi' n(chi') (1 - chi / chi'), which by parts is
        chi Int dchi' / chi'^2 times the share of sources behind chi'.
        """
        effects, lenses = systematics.effects(), slice(self.cells)
        behind, density = self._moved(tables or self.tables, effects)
        chi, far, near = geometry.chi[1::2], geometry.chi[2::2], geometry.chi[:-1:2]
        across = behind[:, 1:] * (far - near)[1:] / (far * near)[1:]
        farther = jnp.pad(jax.lax.cumsum(across, axis=1, reverse=True), ((0, 0), (0, 1)))
        efficiency = chi * farther + behind * (far - chi) / far

        z, per_distance = self._middles[lenses], density * self._cell_dz / (far - near)
        cells = Cells(z, geometry.growth, per_distance[:, lenses], geometry.Omega_m, self._is_plane)
        strength = 1.5 * geometry.Omega_m / HUBBLE_DISTANCE**2
        kernels: dict[str, Array] = {MATTER: strength * (efficiency * chi)[:, lenses] * (1 + z)}
        checks, factor = Checks.none(), jnp.ones(len(behind))
        for effect in effects:
            for field, kernel in effect.kernels(cells).items():
                kernels[field] = kernels.get(field, 0) + kernel
            factor *= effect.factor()
            checks += effect.checks(cells)
        if not self._cut_short:
            checks += _LOST.check(efficiency[:, self.cells])
        return {field: factor[:, None] * kernel for field, kernel in kernels.items()}, checks
