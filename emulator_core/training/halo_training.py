"""How the networks of the `halo` response are made."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np

from emulator_core._jax.arrays import Floats
from emulator_core.baryons.halo_model import CALIBRATED
from emulator_core.baryons.networks.samples import Samples
from emulator_core.baryons.parameters import BARYON_BOX
from emulator_core.baryons.ranges import BOUNDS, FREED, PAPER_BOX, WHOLE_BOX, WIDE_BOX, Box
from emulator_core.baryons.responses import networks
from emulator_core.networks.network import Network
from emulator_core.networks.trainer import Recipe
from emulator_core.training.halo_nodes import halo_samples, whole_blocks
from emulator_core.training.learning import assessed, learn

FILES = tuple(f"halo/{networks.FILES[symbol]}" for symbol in "RS")
_Boxes = tuple[tuple[Box, int, float], ...]
#: Here baryons are a large share of the matter, and S and R are furthest from 1.
_BARYON_RICH = {"Omega_cold": (WHOLE_BOX["Omega_cold"][0], 0.16)}
#: The boxes to train on, the number of nodes in each, and how many times their errors count.
TRAINING: _Boxes = (
    (PAPER_BOX, 10_000, 3.0),
    (WIDE_BOX, 16_000, 1.5),
    (PAPER_BOX | FREED, 14_000, 1.2),
    (WIDE_BOX | FREED, 10_000, 0.7),
    (WHOLE_BOX, 10_000, 0.6),
    (WIDE_BOX | _BARYON_RICH, 5_000, 1.0),
    (WHOLE_BOX | _BARYON_RICH, 7_000, 0.5),
)
_RICHEST = {"Omega_cold": (WHOLE_BOX["Omega_cold"][0], 0.115)}
#: R's largest errors are here, so a last stage of its training adds these.
CORNERS: _Boxes = ((WIDE_BOX | _RICHEST, 8_000, 1.0), (WHOLE_BOX | _RICHEST, 4_000, 0.6))
HELD_OUT = {
    "paper's box": PAPER_BOX,
    "wide box": WIDE_BOX,
    "paper's box, seven parameters": PAPER_BOX | FREED,
    "whole range": WHOLE_BOX,
}
HELD_OUT_NODES = 1000
#: Errors are measured above this k in h/Mpc; below it S and R are so near 1 that they flatter.
HELD_OUT_K_MIN = 0.1
_RECIPE = Recipe(
    hidden=(24,) * 3,
    context=(96,) * 4,
    steps=150_000,
    batch=256,
    tolerance=1e-3,
    outlier=0.015,
    rate=3e-3,
    optimiser="soap",
)
RECIPES = {
    "S": replace(_RECIPE, hidden=(16,) * 3, context=(64,) * 4, steps=200_000, tolerance=5e-4),
    "R": _RECIPE,
}
FINISH = replace(_RECIPE, steps=50_000, rate=8e-4, outlier=0.004)
#: Fewer steps than this share save next to no time, and SOAP has then hardly found its axes.
_LEAST_EFFORT = 0.007
_INPUTS = (*BARYON_BOX, "outreach", "baryon_share", "ln_Omega_cold", "ln_sigma8_cold", "a", "ln_a")


def _table(
    boxes: _Boxes, effort: float, rng: np.random.Generator, stem: Path
) -> tuple[dict[str, Samples], Floats]:
    """The samples of S and R in ``boxes``, and the importance of each node."""
    counts = [whole_blocks(count * effort) for _, count, _ in boxes]
    samples = halo_samples([box for box, _, _ in boxes], counts, 0.02, rng, stem, raw=True)
    return samples, np.repeat([times for _, _, times in boxes], counts)


def _held_out(effort: float, rng: np.random.Generator, work: Path) -> dict[str, dict[str, Samples]]:
    count = int(HELD_OUT_NODES * min(1, 10 * effort))
    return {
        name: halo_samples([box], count, HELD_OUT_K_MIN, rng, work / f"halo_tests_{index}")
        for index, (name, box) in enumerate(HELD_OUT.items())
    }


def _joined(first: Samples, second: Samples) -> Samples:
    point = {name: np.append(x, second.point[name]) for name, x in first.point.items()}
    waves, values = np.hstack([first.waves, second.waves]), np.append(first.values, second.values)
    node = np.append(first.node, second.node + first.node.max() + 1)
    return Samples(first.symbol, point, waves, values, node)


def train_halo(work: Path, effort: float = 1.0) -> Iterator[Network]:
    """Train on all boxes together; ``effort`` scales nodes and steps."""
    rng = np.random.default_rng(0)
    held_out = _held_out(effort, rng, work)
    training, importance = _table(TRAINING, effort, rng, work / "halo_nodes")
    for symbol in "RS":
        samples, recipe = training[symbol], RECIPES[symbol].scaled(max(effort, _LEAST_EFFORT))
        checkpoint = work / f"halo_{symbol}.checkpoint.npz"
        network = learn(samples, recipe, checkpoint, _INPUTS, importance[samples.node])
        provenance = {"model": "halo", "levelled": True, **network.provenance}
        if symbol == "R":
            corners, more = _table(CORNERS, effort, rng, work / "halo_corners")
            samples, finish = _joined(samples, corners[symbol]), FINISH.scaled(effort)
            weights = np.append(importance, more)[samples.node]
            checkpoint = work / "halo_finish.checkpoint.npz"
            network = learn(samples, finish, checkpoint, _INPUTS, weights, network)
            provenance["finish"] = network.provenance
        provenance |= {"nodes": int(samples.node.max()) + 1, "constants": CALIBRATED._asdict()}
        parts = {name: part[symbol] for name, part in held_out.items()}
        yield assessed(replace(network, provenance=provenance), BOUNDS, parts)
