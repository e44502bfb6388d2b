"""Moving the particles of haloes along their radii, by tables on the profiles' grid."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from emulator_core._jax.arrays import Array, Floats, Whole
from emulator_core.baryons.profiles import RADII
from measurement.box.members import Members

_HALOES_PER_BLOCK = 1024


def matched_radii(before: Array, after: Array) -> jax.Array:
    """Where ``after`` reaches each value of ``before``; both are masses [halo, `RADII`]."""
    rising = jnp.pad(jax.lax.cummax(jnp.asarray(after), axis=1), ((0, 0), (1, 0)))
    return jax.vmap(jnp.interp, (0, 0, None))(before, rising, np.append(0, RADII))


class Block(NamedTuple):
    """The members of a block of haloes that are to move."""

    halo: Whole  # counted within the block
    x: Floats  # the radius, in units of the table's last
    label: Floats

    def read(self, *tables: Floats) -> list[Floats]:
        """Each table [halo, `RADII`] at the members; inside the first radius it is held."""
        place = np.log(np.maximum(self.x, RADII[0]) / RADII[0]) / np.log(RADII[1] / RADII[0])
        lower = np.minimum(place.astype(int), len(RADII) - 2)
        cell, t = self.halo * len(RADII) + lower, place - lower
        return [table.take(cell) * (1 - t) + table.take(cell + 1) * t for table in tables]


def radial_shifts(
    members: Members, reach: Floats, columns: Sequence[Any], stretch: Callable[..., Floats]
) -> Iterator[tuple[Whole, Floats]]:
    """The particles within their halo's ``reach``, and their shifts [particle, 3] in Mpc/h.

    ``stretch(block, *columns)`` gives r_after / r_before. It sees a fixed number of haloes at a
    time, so memory is bounded and nothing is compiled twice.
    """
    x = members.distance() / reach[members.halo]
    for start in range(0, len(reach), _HALOES_PER_BLOCK):
        haloes = np.minimum(start + np.arange(_HALOES_PER_BLOCK), len(reach) - 1)
        first, last = np.searchsorted(members.halo, [start, start + _HALOES_PER_BLOCK])
        rows = first + np.flatnonzero(x[first:last] < 1)
        block = Block(members.halo[rows] - start, x[rows], members.label[rows])
        factors = stretch(block, *(column[haloes] for column in columns))
        yield members.particle[rows], members.offset.take(rows, axis=0) * (factors - 1)[:, None]
