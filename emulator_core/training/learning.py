"""From a table of measured S or R to a network that a response can use."""

from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

from emulator_core._jax.arrays import Floats
from emulator_core._jax.execution import run
from emulator_core.baryons.networks.cosmopower import train_with_cosmopower
from emulator_core.baryons.networks.inputs import (
    TRAINING_WAVE_INPUTS,
    point_inputs,
    taper,
    wave_inputs,
)
from emulator_core.baryons.networks.samples import Samples
from emulator_core.baryons.responses.networks import evaluate
from emulator_core.networks.network import Network
from emulator_core.networks.trainer import Recipe, percentiles, train

#: The paper's architecture.
DEFAULT_RECIPE = Recipe(hidden=(32,) * 4, steps=50_000, batch=512, tolerance=5e-3)
#: How many samples share one evaluation of a network's context in training.
ROW = 8


def _inputs(samples: Samples, names: tuple[str, ...] | None) -> dict[str, Floats]:
    """The columns ``names``, by default each parameter that varies, and those of the waves."""
    varying = ["a" if x == "z" else x for x, column in samples.point.items() if np.ptp(column)]
    every = run(point_inputs, samples.point) | run(wave_inputs, tuple(samples.waves))
    chosen = [*(names or varying), *TRAINING_WAVE_INPUTS[len(samples.waves)]]
    return {name: np.asarray(every[name]) for name in chosen}


def learn(
    samples: Samples,
    recipe: Recipe = DEFAULT_RECIPE,
    checkpoint: Path | None = None,
    names: tuple[str, ...] | None = None,
    importance: Floats | float = 1.0,
    start: Network | None = None,
) -> Network:
    """Train with JAX; ``names`` picks the inputs from `point_inputs`.

    The error of each sample counts ``importance`` times.
    If the recipe has a context, that reads them, and each run of `ROW` samples must share them.
    """
    inputs, weight = _inputs(samples, names), np.asarray(taper(samples.waves[0]))
    targets, weight = np.log(samples.values) / weight, weight * importance
    if recipe.context:
        of_waves = TRAINING_WAVE_INPUTS[len(samples.waves)]
        inputs = {
            x: y.reshape(-1, ROW) if x in of_waves else y[::ROW, None] for x, y in inputs.items()
        }
        targets, weight = targets.reshape(-1, ROW), weight.reshape(-1, ROW)
    quantity = f"ln {samples.symbol} / taper"
    return train(quantity, inputs, targets[..., None], recipe, weight, checkpoint, start)


def learn_with_cosmopower(samples: Samples, python: str, epochs: int) -> Network:
    """Train with CosmoPower on the same inputs. With no weights in its loss, it fits S or R."""
    inputs = _inputs(samples, None)
    return train_with_cosmopower(python, samples.symbol, inputs, samples.values, epochs)


def errors(network: Network, samples: Samples) -> Floats:
    """Network over table, minus 1."""
    values = run(partial(evaluate, network), tuple(samples.waves), samples.point)
    return np.asarray(values) / samples.values - 1


def assessed(
    network: Network, bounds: dict[str, tuple[float, float]], held_out: dict[str, Samples]
) -> Network:
    """``network`` with its bounds, and the percentiles of its errors on each held-out set."""
    network = replace(network, bounds=bounds)
    accuracy = {label: percentiles(errors(network, part)) for label, part in held_out.items()}
    return replace(network, accuracy=accuracy)
