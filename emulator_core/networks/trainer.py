"""Fitting a network to a table, with optax."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass, replace
from itertools import pairwise
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
from tqdm import tqdm

from emulator_core._io.optional import require
from emulator_core._jax.arrays import Array, ArrayLike, Floats
from emulator_core.networks.checkpoint import Checkpoint
from emulator_core.networks.network import Layer, Network, forward

#: The layers, the optimiser's moments, and the last loss.
_State = tuple[list[Layer], object, jax.Array]
_STEPS_PER_UPDATE = 200


@dataclass(frozen=True)
class Recipe:
    """How to train.

    Attributes:
        hidden: The widths of the hidden layers.
        steps: The number of batches.
        batch: The number of samples in each, drawn at random.
        tolerance: Errors cost their square below this and grow linearly above it.
        rate: Adam's peak learning rate, from which it falls to zero along a cosine.
        seed: For the first weights and the batches.
    """

    hidden: tuple[int, ...]
    steps: int
    batch: int
    tolerance: float
    rate: float = 5e-3
    seed: int = 0

    def scaled(self, effort: float) -> "Recipe":
        """The same with ``effort`` times the steps."""
        return replace(self, steps=max(int(self.steps * effort), 10))


def _first_layers(widths: list[int], rng: np.random.Generator) -> list[Layer]:
    layers = [
        Layer(rng.normal(size=(m, n)) / np.sqrt(m), np.zeros(n), np.ones(n), np.zeros(n))
        for m, n in pairwise(widths)
    ]
    layers[-1] = layers[-1]._replace(weight=0.1 * layers[-1].weight)
    return jax.tree.map(lambda array: jnp.asarray(array, jnp.float32), layers)


def _descend(
    layers: list[Layer],
    table: tuple[Array, ...],
    recipe: Recipe,
    label: str,
    checkpoint: Checkpoint,
) -> list[Layer]:
    """Minimise the loss over ``table``: standardised inputs and targets, and each error's scale."""
    optax = require("optax", "train")
    schedule = optax.warmup_cosine_decay_schedule(0, recipe.rate, recipe.steps // 100, recipe.steps)
    optimiser = optax.adam(schedule, b2=0.99)

    def loss(layers: list[Layer], x: Array, y: Array, scale: Array) -> jax.Array:
        return jnp.mean(jnp.sqrt(1 + ((forward(layers, x) - y) * scale) ** 2) - 1)

    @jax.jit
    def advance(state: _State, table: tuple[Array, ...], start: int, stop: int) -> _State:
        def step(index: jax.Array, state: _State) -> _State:
            layers, moments, _ = state
            key = jax.random.fold_in(jax.random.key(recipe.seed), index)
            rows = jax.random.randint(key, (recipe.batch,), 0, len(table[0]))
            value, gradient = jax.value_and_grad(loss)(layers, *(part[rows] for part in table))
            updates, moments = optimiser.update(gradient, moments, layers)
            return jax.tree.map(jnp.add, layers, updates), moments, value

        return jax.lax.fori_loop(start, stop, step, state)

    done, state = checkpoint.resume((layers, optimiser.init(layers), jnp.float32(0)))
    name = f"Training {label}"
    with tqdm(desc=name, total=recipe.steps, initial=done, unit="step", mininterval=2) as progress:
        for start in range(done, recipe.steps, _STEPS_PER_UPDATE):
            stop = min(start + _STEPS_PER_UPDATE, recipe.steps)
            state = advance(state, table, start, stop)
            checkpoint.keep(stop, state)
            progress.set_postfix(loss=float(state[2]), refresh=False)
            progress.update(stop - start)
    checkpoint.discard()
    return state[0]


def train(
    quantity: str,
    inputs: Mapping[str, ArrayLike],
    targets: Floats,
    recipe: Recipe,
    sensitivity: Floats | float = 1.0,
    checkpoint: Path | None = None,
) -> Network:
    """Fit ``targets[..., output]`` as a function of ``inputs``, which broadcast to ``[...]``.

    ``sensitivity`` broadcasts like an input and converts an error of the output to the error
    that matters. Training that was interrupted goes on from the file ``checkpoint``.
    """

    def column(values: ArrayLike) -> Floats:
        return np.broadcast_to(np.asarray(values), targets.shape[:-1]).ravel()

    x = np.stack([column(values) for values in inputs.values()], axis=-1)
    y = targets.reshape(len(x), -1)
    weights = column(sensitivity) ** 2
    x_mean, y_mean = x.mean(axis=0), np.average(y, axis=0, weights=weights)
    x_scale = np.where(np.ptp(x, axis=0) > 0, x.std(axis=0), 1.0)
    y_scale = float(np.average((y - y_mean) ** 2, axis=0, weights=weights).mean()) ** 0.5 or 1.0
    scale = column(sensitivity)[:, None] * y_scale / recipe.tolerance
    table = ((x - x_mean) / x_scale, (y - y_mean) / y_scale, scale)
    widths = [x.shape[1], *recipe.hidden, y.shape[1]]
    with jax.enable_x64(False):
        layers = _descend(
            _first_layers(widths, np.random.default_rng(recipe.seed)),
            tuple(jnp.asarray(part, jnp.float32) for part in table),
            recipe,
            quantity,
            Checkpoint(checkpoint, recipe, x, y),
        )
    return Network(
        quantity=quantity,
        inputs=tuple(inputs),
        layers=tuple(jax.tree.map(np.asarray, layers)),
        input_mean=x_mean,
        input_scale=x_scale,
        output_mean=y_mean,
        output_scale=np.full(y.shape[1], y_scale),
        provenance={"samples": len(x), "recipe": asdict(recipe)},
    )


def percentiles(errors: Floats) -> dict[str, float]:
    """The sizes that 68%, 95%, 99% and all of ``errors`` stay within."""
    return {f"{q}%": float(f"{np.percentile(np.abs(errors), q):.3g}") for q in (68, 95, 99, 100)}
