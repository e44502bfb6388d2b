"""How the networks of the `halo` response are made."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import jax
import numpy as np

from emulator_core.arrays import Array, ArrayLike, Floats
from emulator_core.baryons.halo_model import CALIBRATED
from emulator_core.cosmology.grids import Z_MAX
from emulator_core.emulator import network_response
from emulator_core.emulator.halo_nodes import K_MAX, PAPER_BOX, WIDE_BOX, Nodes, halo_nodes
from emulator_core.emulator.inputs import bispectrum_inputs, point_inputs, power_inputs, taper
from emulator_core.emulator.network import Network
from emulator_core.emulator.training import Recipe, percentiles, train
from emulator_core.execution import run

#: Nodes in each of the two boxes.
TRAINING_NODES, HELD_OUT_NODES = 100_000, 1000
#: Errors are measured above this k in h/Mpc; below it S and R are so near 1 that they flatter.
HELD_OUT_K_MIN = 0.1

_BOUNDS = {
    "Omega_m": (0.1, 0.6),
    "sigma8": (0.5, 1.5),
    **{name: ends for name, ends in WIDE_BOX.items() if name != "a"},
    "z": (0.0, Z_MAX),
    "k": (0.0, K_MAX),
}
_PARAMETER_INPUTS = (
    *("log_mc", "log_m1", "log_beta", "log_eta", "log_theta_inn"),
    *("baryon_share", "ln_Omega_cold", "ln_sigma8_cold", "a", "ln_a"),
)


class _Statistic(NamedTuple):
    quantity: str
    recipe: Recipe
    k_inputs: tuple[str, ...]
    inputs: Callable[[Nodes], dict[str, ArrayLike]]
    longest: Callable[[Nodes], Floats]
    evaluate: Callable[[Network, Nodes], Array]


STATISTICS = {
    "power": _Statistic(
        network_response.POWER,
        Recipe(hidden=(48,) * 4, steps=300_000, batch=16384, tolerance=1e-3),
        ("soft_ln_k",),
        lambda nodes: power_inputs(nodes.k),
        lambda nodes: nodes.k,
        lambda network, nodes: network_response.evaluate_power(network, nodes.k, nodes.point),
    ),
    "bispectrum": _Statistic(
        network_response.BISPECTRUM,
        Recipe(hidden=(48,) * 4, steps=600_000, batch=16384, tolerance=2e-3),
        ("soft_ln_k1", "soft_ln_k2", "soft_ln_k3", "k1_over_k3", "flatness"),
        lambda nodes: bispectrum_inputs(nodes.sides),
        lambda nodes: nodes.sides[0],
        lambda network, nodes: network_response.evaluate_bispectrum(
            network, nodes.sides, nodes.point
        ),
    ),
}
FILES = tuple(f"halo/{name}.npz" for name in STATISTICS)


def held_out_errors(name: str, network: Network, nodes: Nodes) -> Floats:
    """Network over halo model, minus 1, for the statistic ``name``."""
    return run(partial(STATISTICS[name].evaluate, network), nodes) / getattr(nodes, name) - 1


def train_halo(effort: float = 1.0) -> Iterator[Network]:
    """Train on nodes of the paper's box and of the wide one; ``effort`` scales nodes and steps."""
    rng = np.random.default_rng(0)
    boxes = {"paper's box": PAPER_BOX, "wide box": WIDE_BOX}

    def draw(count: float, k_min: float) -> list[Nodes]:
        count = 100 * int(np.ceil(count / 100))
        return [halo_nodes(box, count, k_min, rng) for box in boxes.values()]

    held_out = draw(HELD_OUT_NODES * min(1, 10 * effort), HELD_OUT_K_MIN)
    nodes = jax.tree.map(lambda *x: np.concatenate(x), *draw(TRAINING_NODES * effort, 0.02))
    for name, statistic in STATISTICS.items():
        inputs = run(point_inputs, nodes.point) | run(statistic.inputs, nodes)
        weight = np.asarray(taper(statistic.longest(nodes)))
        network = train(
            statistic.quantity,
            {key: inputs[key] for key in _PARAMETER_INPUTS + statistic.k_inputs},
            (np.log(getattr(nodes, name)) / weight)[..., None],
            statistic.recipe.scaled(effort),
            weight,
        )
        network = replace(network, bounds=_BOUNDS)
        errors = (held_out_errors(name, network, part) for part in held_out)
        provenance = {"model": "halo", "nodes": len(nodes.k), "constants": CALIBRATED._asdict()}
        yield replace(
            network,
            accuracy=dict(zip(boxes, map(percentiles, errors), strict=True)),
            provenance={**provenance, **network.provenance},
        )
