"""Latin hypercubes of halo-model evaluations, on which the `halo` response is trained."""

from collections.abc import Sequence
from operator import itemgetter
from pathlib import Path

import jax
import numpy as np
from scipy.stats import qmc
from tqdm import tqdm

from emulator_core._jax.arrays import Floats
from emulator_core._jax.execution import run
from emulator_core.baryons.halo_model import CALIBRATED, halo_model_at
from emulator_core.baryons.networks.samples import Samples
from emulator_core.baryons.ranges import K_MAX, LARGEST_BARYON_SHARE, Box, levelled
from emulator_core.networks.checkpoint import Checkpoint

_WAVENUMBERS, _TRIANGLES, _BLOCK = 24, 40, 100
#: The parameters [node], k [node, sample], and the sides likewise.
_Nodes = tuple[dict[str, Floats], Floats, tuple[Floats, Floats, Floats]]


@jax.jit
def _evaluate(*nodes: object) -> tuple[jax.Array, jax.Array]:
    """One node after the other, which keeps their tables in the processor's cache."""
    return jax.lax.map(lambda node: halo_model_at(*node), nodes)


def _triangles(longest: Floats, rng: np.random.Generator) -> tuple[Floats, Floats, Floats]:
    """Random shapes: half with the shortest side even in k, half even in ln k down to 0.002."""
    unit = 1 - rng.random(longest.shape)
    shortest = np.where(rng.random(longest.shape) < 0.5, unit, (0.002 / longest) ** unit) * longest
    # Shapes that overshoot pile up on the flat and isosceles edges, which need the samples.
    flatness = np.clip(rng.uniform(-0.05, 1.05, longest.shape), 0, 1)
    return longest, longest - flatness * np.minimum(shortest, longest - shortest), shortest


def _draw(box: Box, count: int, k_min: float, rng: np.random.Generator) -> _Nodes:
    unit = qmc.LatinHypercube(len(box), rng=rng).random(count)
    point = {
        name: low + (high - low) * column
        for (name, (low, high)), column in zip(box.items(), unit.T, strict=True)
    }
    point["z"] = 1 / point.pop("a") - 1
    k, longest = (
        K_MAX * (k_min / K_MAX) ** rng.random((count, n)) for n in (_WAVENUMBERS, _TRIANGLES)
    )
    return point, k, _triangles(longest, rng)


def _values(nodes: _Nodes, file: Path | None) -> tuple[Floats, ...]:
    """S and R as [node, sample], from ``file`` if an earlier run has left them there."""
    checkpoint = Checkpoint(file, CALIBRATED, *jax.tree.leaves(nodes))
    done, values = checkpoint.resume((np.zeros(0), np.zeros(0)))
    if done:
        return values
    starts = tqdm(range(0, len(nodes[1]), _BLOCK), desc="Halo model", unit="block", mininterval=2)
    blocks = [
        run(_evaluate, *jax.tree.map(itemgetter(slice(start, start + _BLOCK)), nodes))
        for start in starts
    ]
    joined = tuple(np.concatenate(parts) for parts in zip(*blocks, strict=True))
    checkpoint.keep(1, joined)
    return joined


def whole_blocks(count: float) -> int:
    """The number of nodes that `halo_samples` draws if it is asked for ``count``."""
    return _BLOCK * max(round(count / _BLOCK), 1)


def halo_samples(
    boxes: Sequence[Box],
    count: int | Sequence[int],
    k_min: float,
    rng: np.random.Generator,
    stem: Path | None = None,
    *,
    raw: bool = False,
) -> dict[str, Samples]:
    """S and R at about ``count`` nodes in each box, at random k or longest sides over ``k_min``.

    The values of each box are kept in a file whose name starts with ``stem``. They are those of
    `HaloModel`, or if ``raw`` those from before it is `levelled`, which the networks learn.
    """
    parts = []
    for index, (box, size) in enumerate(
        zip(boxes, np.broadcast_to(count, len(boxes)), strict=True)
    ):
        point, k, sides = _draw(box, whole_blocks(size), k_min, rng)
        if raw:
            point["Omega_b"] = np.minimum(
                point["Omega_b"], LARGEST_BARYON_SHARE * point["Omega_cold"]
            )
        held, strength = jax.tree.map(np.asarray, (point, 1.0) if raw else run(levelled, point))
        both = _values((held, k, sides), stem and Path(f"{stem}_{index}.checkpoint.npz"))
        parts.append(((point, k, sides), [x ** np.reshape(strength, (-1, 1)) for x in both]))
    (point, k, sides), both = jax.tree.map(lambda *x: np.concatenate(x), *parts)
    samples = {}
    for symbol, waves, values in zip("SR", [(k,), sides], both, strict=True):
        node = np.repeat(np.arange(len(k)), values.shape[1])
        columns = {name: column[node] for name, column in point.items()}
        flat = np.reshape(waves, (len(waves), -1))
        samples[symbol] = Samples(symbol, columns, flat, values.ravel(), node)
    return samples
