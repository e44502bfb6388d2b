"""The sums of delta(n1) delta(n2) delta(n3) over closed triangles (Eq. 11 of the paper).

Each is the mean over the box of a product of three shells' fields. The fields are made one plane at
a time, so none is ever held whole. They are sampled on a body-centred lattice of 2 M^3 points. Its
shortest alias has the length sqrt(2) M, so it is exact with 29% fewer points than a cubic one.
"""

from collections.abc import Sequence

import jax
import jax.numpy as jnp
import numpy as np
import numpy.typing as npt
from tqdm import tqdm

from emulator_core._jax.arrays import Array, Floats, Whole
from measurement.box.modes import basis, orders, padded_rows, turn
from measurement.box.shells import Shells
from measurement.pairing import Pairing

#: Shells are put in (reach / this)^2 groups that share their matrices. More groups would save less
#: time in running than they take to compile.
_SMALL_REACH = 29
_MOST_PLANES = 96


@jax.jit
def _along_x(cube: Array, along: Array, low: Array, high: Array, squares: Array) -> jax.Array:
    """The shells' modes with x in real space, as [plane, shell, y, z]."""
    width = len(squares)
    total = squares[:, None, None, None] + squares[:, None] + squares
    masked = jnp.where((low <= total) & (total < high), cube[:width, None, :width, :width], 0)
    return jnp.tensordot(along, masked, 1, precision="highest")


@jax.jit
def _plane_sums(slabs: list[Array], bases: Sequence[Array], left: Array, right: Array) -> jax.Array:
    """[plane, pair, shell]."""

    def sums(planes: list[Array]) -> jax.Array:
        parts = [
            jnp.inner(turn(x, plane), x, precision="highest").swapaxes(0, 1)
            for plane, x in zip(planes, bases, strict=True)
        ]
        fields = jnp.concatenate(parts).reshape(-1, len(bases[0]) ** 2)
        a, b = (fields.at[x].get(mode="promise_in_bounds") for x in (left, right))
        return turn(a * b, fields)

    return jax.lax.map(sums, slabs)


class TripleProducts:
    """The sums for the triples ``bins`` of ascending ``shells``, in the precision ``dtype``."""

    def __init__(self, shells: Shells, bins: Whole, dtype: npt.DTypeLike) -> None:
        self._pairing, self._dtype = Pairing.of(bins), np.dtype(dtype)
        self._size = int(shells.radii[bins].sum(axis=1).max() / np.sqrt(2)) + 1
        reaches, self._ends = shells.radii.astype(int), np.array(shells, np.int32)
        group = np.ceil(reaches / reaches[-1] * max(int((reaches[-1] / _SMALL_REACH) ** 2), 1))
        self._groups = [np.flatnonzero(group == x) for x in np.unique(group)]
        self._reaches = [reaches[members[-1]] for members in self._groups]

    def memory(self, planes: int) -> float:
        """The bytes needed beside the cube, when ``planes`` planes are made together."""
        widths, counts = 2.0 * np.array(self._reaches) + 1, np.array(list(map(len, self._groups)))
        masked = np.sum(np.sort(counts * widths**3)[-2:])
        slabs = planes * np.sum(counts * widths**2)
        plane = self._size**2 * (self._pairing.pairs.shape[1] + 4 * counts.sum())
        return float(self._dtype.itemsize * (masked + slabs + plane))

    def _slab_sums(self, cube: Array, along: Sequence[Array], bases: Sequence[Array]) -> jax.Array:
        slabs = [
            _along_x(cube, rows, *self._ends[:, members, None, None], orders(reach) ** 2)
            for rows, members, reach in zip(along, self._groups, self._reaches, strict=True)
        ]
        return _plane_sums(slabs, bases, *self._pairing.pairs.astype(np.uint32))

    def __call__(self, cube: Array, budget: float) -> Floats:
        """One sum for each bin, using about ``budget`` bytes at the most."""
        planes = next((n for n in range(_MOST_PLANES, 0, -1) if self.memory(n) <= budget), 1)
        slabs = -(-self._size // planes)
        planes = -(-self._size // slabs)
        total = np.zeros(())
        with tqdm(desc="Bispectrum", total=2 * slabs, unit="slab", delay=3) as progress:
            for offset in (0.0, 0.5):
                positions = (np.arange(self._size) + offset) / self._size
                bases = [basis(positions, x).astype(self._dtype) for x in self._reaches]
                blocks = (padded_rows(full, planes, self._dtype) for full in bases)
                for along in zip(*blocks, strict=True):
                    sums = self._slab_sums(cube, along, bases)
                    total = total + np.asarray(sums).sum(axis=0, dtype=float)
                    progress.update()
        return total[self._pairing.pair, self._pairing.third] / (2 * self._size**3)
