"""Which particle belongs to which halo, and the concentrations that they show."""

from collections.abc import Iterator
from itertools import chain
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from numpy.typing import NDArray
from scipy.spatial import KDTree
from tqdm import tqdm

from emulator_core._jax.arrays import Array, Floats, Whole
from emulator_core._jax.execution import run
from emulator_core._jax.numerics import with_slope
from emulator_core.haloes.nfw import nfw_mass
from emulator_core.haloes.population import CONCENTRATION_SCATTER
from measurement.ranks import cores

_HALOES_PER_QUERY = 256
_GOLDEN = (np.sqrt(5) - 1) / 2


class Members(NamedTuple):
    """The particles near haloes, each listed once, sorted by halo and then by radius."""

    particle: Whole
    halo: Whole
    offset: Floats  # from the halo's centre, as [member, 3] in Mpc/h
    label: Floats  # in [0, 1), spread evenly over each halo's radii

    def distance(self) -> Floats:
        """From the centre, in Mpc/h."""
        return np.sqrt(np.einsum("ij,ij->i", self.offset, self.offset))


def _within(
    points: Floats, centres: Floats, radii: Floats, box_size: float
) -> Iterator[tuple[Whole, Whole, Floats, Floats]]:
    """Pairs of a centre and a point within its radius, in batches that fit the processor's cache.

    Yields the indices of both, the offsets and r / radius, sorted by centre and then by r.
    """
    # A tree is built and searched several times faster on points that are roughly in order.
    cells = (points * (32 / box_size)).astype(np.uint16) @ np.array([1024, 32, 1], np.uint16)
    order = np.argsort(cells, kind="stable")
    points = points.take(order, axis=0)
    tree = KDTree(points, 64, compact_nodes=False, balanced_tree=False, boxsize=box_size)
    for start in tqdm(range(0, len(centres), _HALOES_PER_QUERY), "Finding members", delay=3):
        rows = slice(start, start + _HALOES_PER_QUERY)
        lists = tree.query_ball_point(
            centres[rows], radii[rows], workers=cores(), return_sorted=False
        )
        owners = np.repeat(np.arange(len(lists)) + start, [len(found) for found in lists])
        found = np.fromiter(chain.from_iterable(lists), np.int64, len(owners))
        offset = points.take(found, axis=0) - centres.take(owners, axis=0)
        offset -= box_size * np.rint(offset / box_size)
        depth = np.sqrt(np.einsum("ij,ij->i", offset, offset)) / radii[owners]
        outwards = np.argsort(2.0 * owners + depth)
        yield owners, order[found[outwards]], offset.take(outwards, axis=0), depth[outwards]


def are_hosts(centres: Floats, radii: Floats, box_size: float) -> NDArray[np.bool_]:
    """Which haloes do not have their centre inside a larger one."""
    hosts, rank = np.ones(len(radii), bool), np.argsort(np.argsort(-radii, kind="stable"))
    for outer, inner, _, _ in _within(centres, centres, radii, box_size):
        hosts[inner[rank[inner] > rank[outer]]] = False
    return hosts


def find_members(
    positions: Floats, centres: Floats, radii: Floats, box_size: float, seed: int
) -> Members:
    """A particle within several ``radii`` goes to the halo in which r / radius is least."""
    batches = _within(positions, centres, radii, box_size)
    halo, particle, offset, depth = map(np.concatenate, zip(*batches, strict=True))
    deepest, owner = np.full(len(positions), np.inf), np.zeros(len(positions), np.int64)
    np.minimum.at(deepest, particle, depth)
    tied = depth == deepest[particle]
    np.maximum.at(owner, particle[tied], halo[tied])
    kept = np.flatnonzero(owner[particle] == halo)
    # Steps of the golden ratio fill [0, 1) evenly, so any share of the labels is met closely.
    starts = np.random.default_rng(seed).random(len(radii))
    label = (starts[halo[kept]] + _GOLDEN * np.arange(len(kept))) % 1
    return Members(particle[kept], halo[kept], offset.take(kept, axis=0), label)


@jax.jit
def _most_probable(x: Array, halo: Array, expected: Array) -> jax.Array:
    inside = x < 1
    count = jax.ops.segment_sum(1.0 * inside, halo, len(expected), indices_are_sorted=True)
    centre = jnp.log(expected)

    def halve(step: Array, ln_c: Array) -> Array:
        c = jnp.exp(ln_c)
        terms = jnp.where(inside, 2 / (1 + c[halo] * x), 0)
        score = jax.ops.segment_sum(terms, halo, len(expected), indices_are_sorted=True)
        # dln m(c) / dln c is the profile's logarithmic slope at its edge.
        score -= count * with_slope(lambda x: nfw_mass(x, c), jnp.ones_like(c))[1]
        score -= (ln_c - centre) / (np.log(10) * CONCENTRATION_SCATTER) ** 2
        return ln_c + jnp.sign(score) * 0.5**step * 1.5

    return jnp.exp(jax.lax.fori_loop(0, 14, halve, centre))


def fit_concentrations(members: Members, radii: Floats, expected: Floats) -> Floats:
    """The most probable NFW concentration of each halo, given the radii x < 1 of its particles.

    Their density is c^2 x / [(1 + c x)^2 m(c)]. The prior is log-normal about ``expected``, with
    the scatter of real haloes, so it decides only for haloes of a few dozen particles.
    """
    x = members.distance() / radii[members.halo]
    return np.asarray(run(_most_probable, x, members.halo, expected))
