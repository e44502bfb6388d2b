"""Latin hypercubes of halo-model evaluations, on which the `halo` response is trained."""

from collections.abc import Sequence
from operator import itemgetter

import jax
import numpy as np
from scipy.stats import qmc
from tqdm import tqdm

from emulator_core._jax.arrays import Floats
from emulator_core._jax.execution import run
from emulator_core.baryons.halo_model import halo_model_at
from emulator_core.baryons.networks.samples import Samples
from emulator_core.baryons.ranges import K_MAX, Box

_WAVENUMBERS, _TRIANGLES, _BLOCK = 32, 48, 100
_evaluate = jax.jit(jax.vmap(halo_model_at))


def _triangles(longest: Floats, rng: np.random.Generator) -> tuple[Floats, Floats, Floats]:
    """Random shapes: half with the shortest side even in k, half even in ln k down to 0.002."""
    unit = 1 - rng.random(longest.shape)
    shortest = np.where(rng.random(longest.shape) < 0.5, unit, (0.002 / longest) ** unit) * longest
    # Shapes that overshoot pile up on the flat and isosceles edges, which need the samples.
    flatness = np.clip(rng.uniform(-0.05, 1.05, longest.shape), 0, 1)
    return longest, longest - flatness * np.minimum(shortest, longest - shortest), shortest


def _draw(
    box: Box, count: int, k_min: float, rng: np.random.Generator
) -> tuple[dict[str, Floats], Floats, tuple[Floats, Floats, Floats]]:
    unit = qmc.LatinHypercube(len(box), rng=rng).random(count)
    point = dict(zip(box, qmc.scale(unit, *zip(*box.values(), strict=True)).T, strict=True))
    point["z"] = 1 / point.pop("a") - 1
    k, longest = (
        K_MAX * (k_min / K_MAX) ** rng.random((count, n)) for n in (_WAVENUMBERS, _TRIANGLES)
    )
    return point, k, _triangles(longest, rng)


def halo_samples(
    boxes: Sequence[Box], count: int, k_min: float, rng: np.random.Generator
) -> dict[str, Samples]:
    """S and R at about ``count`` nodes in each box, at random k or longest sides over ``k_min``."""
    count = _BLOCK * max(round(count / _BLOCK), 1)
    drawn = [_draw(box, count, k_min, rng) for box in boxes]
    point, k, sides = nodes = jax.tree.map(lambda *parts: np.concatenate(parts), *drawn)
    blocks = [
        run(_evaluate, *jax.tree.map(itemgetter(slice(start, start + _BLOCK)), nodes))
        for start in tqdm(range(0, len(k), _BLOCK), desc="Halo model", unit="block", mininterval=2)
    ]
    samples = {}
    for symbol, waves, parts in zip("SR", [(k,), sides], zip(*blocks, strict=True), strict=True):
        node = np.repeat(np.arange(len(k)), waves[0].shape[1])
        columns = {name: values[node] for name, values in point.items()}
        flat = np.reshape(waves, (len(waves), -1))
        samples[symbol] = Samples(symbol, columns, flat, np.concatenate(parts).ravel(), node)
    return samples
