"""How the networks of the `halo` response are made."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np

from emulator_core.baryons.halo_model import CALIBRATED
from emulator_core.baryons.parameters import PAPER_BARYON_BOX
from emulator_core.baryons.ranges import BOUNDS, PAPER_BOX, WIDE_BOX
from emulator_core.baryons.responses import networks
from emulator_core.networks.network import Network
from emulator_core.networks.trainer import Recipe
from emulator_core.training.halo_nodes import halo_samples
from emulator_core.training.learning import assessed, learn

FILES = tuple(f"halo/{file}" for file in networks.FILES.values())
#: Nodes in each of the two boxes.
TRAINING_NODES, HELD_OUT_NODES = 100_000, 1000
#: Errors are measured above this k in h/Mpc; below it S and R are so near 1 that they flatter.
HELD_OUT_K_MIN = 0.1
RECIPES = {
    "S": Recipe(hidden=(48,) * 4, steps=300_000, batch=16384, tolerance=1e-3),
    "R": Recipe(hidden=(48,) * 4, steps=600_000, batch=16384, tolerance=2e-3),
}
_INPUTS = (*PAPER_BARYON_BOX, "baryon_share", "ln_Omega_cold", "ln_sigma8_cold", "a", "ln_a")


def train_halo(work: Path, effort: float = 1.0) -> Iterator[Network]:
    """Train on the paper's box and the wide one together; ``effort`` scales nodes and steps."""
    rng = np.random.default_rng(0)
    boxes = {"paper's box": PAPER_BOX, "wide box": WIDE_BOX}
    count = int(HELD_OUT_NODES * min(1, 10 * effort))
    held_out = {x: halo_samples([box], count, HELD_OUT_K_MIN, rng) for x, box in boxes.items()}
    training = halo_samples(list(boxes.values()), int(TRAINING_NODES * effort), 0.02, rng)
    for symbol, samples in training.items():
        checkpoint = work / f"halo_{symbol}.checkpoint.npz"
        network = learn(samples, RECIPES[symbol].scaled(effort), checkpoint, _INPUTS)
        network = assessed(network, BOUNDS, {x: part[symbol] for x, part in held_out.items()})
        nodes = int(samples.node.max()) + 1
        provenance = {"model": "halo", "nodes": nodes, "constants": CALIBRATED._asdict()}
        yield replace(network, provenance={**provenance, **network.provenance})
