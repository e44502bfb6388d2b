"""Fitting a network to a table."""

from collections.abc import Callable, Mapping
from dataclasses import asdict, dataclass, field, replace
from itertools import pairwise
from pathlib import Path
from typing import Literal

import jax
import jax.numpy as jnp
import numpy as np
from tqdm import tqdm

from emulator_core._io.optional import require
from emulator_core._jax.arrays import Array, ArrayLike, Floats
from emulator_core.errors import InputError
from emulator_core.networks import soap
from emulator_core.networks.checkpoint import Checkpoint
from emulator_core.networks.network import Layer, Network, forward

#: The layers, the optimiser's moments, and the last loss.
_State = tuple[list[Layer], object, jax.Array]
#: From the gradient, the moments and the step's number to the change of the layers and new moments.
_Update = Callable[[list[Layer], object, jax.Array], tuple[list[Layer], object]]
_STEPS_PER_UPDATE = 200


@dataclass(frozen=True)
class Recipe:
    """How to train.

    Attributes:
        hidden: The widths of the hidden layers.
        steps: The number of batches.
        batch: The number of samples in each, drawn at random.
        tolerance: Errors cost their square below this and grow linearly above it.
        rate: The peak learning rate, from which it falls to zero.
        seed: For the first weights and the batches.
        optimiser: A step of "soap" takes longer than one of "adam", but far fewer are needed.
        outlier: If given, the cost of errors beyond this grows as their square again.
        context: The widths of the hidden layers of a `Network.context`, if there is to be one.
    """

    hidden: tuple[int, ...]
    steps: int
    batch: int
    tolerance: float
    rate: float = 5e-3
    seed: int = 0
    # Checkpoints know their recipe by its repr, which in their first version ended here.
    optimiser: Literal["adam", "soap"] = field(default="adam", repr=False)
    outlier: float | None = field(default=None, repr=False)
    context: tuple[int, ...] = field(default=(), repr=False)

    def identity(self) -> object:
        """What a checkpoint knows it by."""
        plain = self.optimiser == "adam" and self.outlier is None and not self.context
        return self if plain else asdict(self)

    def scaled(self, effort: float) -> "Recipe":
        """The same with ``effort`` times the steps."""
        return replace(self, steps=max(int(self.steps * effort), 10))


def _first_layers(widths: list[int], rng: np.random.Generator) -> list[Layer]:
    layers = [
        Layer(rng.normal(size=(m, n)) / np.sqrt(m), np.zeros(n), np.ones(n), np.zeros(n))
        for m, n in pairwise(widths)
    ]
    layers[-1] = layers[-1]._replace(weight=0.1 * layers[-1].weight)
    return layers


def _widths(network: Network) -> tuple[list[int], list[int]]:
    """Those of its layers, and of the hidden layers of its context."""
    return [x.bias.size for x in network.layers], [x.bias.size for x in network.context[:-1]]


def _rescaled(
    network: Network, x_mean: Floats, x_scale: Floats, y_mean: Floats, y_scale: float
) -> list[Layer]:
    """The layers that compute the same function for inputs and outputs standardised anew."""
    layers, context = list(network.layers), list(network.context)
    shared = len(network.inputs) - len(layers[0].weight)
    for part, columns in [(layers, slice(shared, None)), (context, slice(shared))]:
        if part:
            weight = part[0].weight / network.input_scale[columns, None]
            bias = part[0].bias + (x_mean - network.input_mean)[columns] @ weight
            part[0] = part[0]._replace(weight=weight * x_scale[columns, None], bias=bias)
    weight = layers[-1].weight * network.output_scale / y_scale
    bias = (layers[-1].bias * network.output_scale + network.output_mean - y_mean) / y_scale
    layers[-1] = layers[-1]._replace(weight=weight, bias=bias)
    return layers + context


def _adam(layers: list[Layer], recipe: Recipe) -> tuple[object, _Update]:
    optax = require("optax", "train")
    schedule = optax.warmup_cosine_decay_schedule(0, recipe.rate, recipe.steps // 100, recipe.steps)
    optimiser = optax.adam(schedule, b2=0.99)
    return optimiser.init(layers), lambda gradient, moments, _: optimiser.update(gradient, moments)


def _soap(layers: list[Layer], recipe: Recipe) -> tuple[object, _Update]:
    arrays, structure = jax.tree.flatten(layers)

    def update(
        gradient: list[Layer], moments: object, step: jax.Array
    ) -> tuple[list[Layer], object]:
        assert isinstance(moments, list)
        uphill, moments = soap.directions(jax.tree.leaves(gradient), moments, step)
        done = step / recipe.steps
        rate = recipe.rate * jnp.minimum(done / 0.02, 1 - done)
        return jax.tree.unflatten(structure, [-rate * x for x in uphill]), moments

    return [soap.first_moments(array) for array in arrays], update


def _descend(
    layers: list[Layer],
    table: tuple[Array, ...],
    recipe: Recipe,
    label: str,
    checkpoint: Checkpoint,
) -> list[Layer]:
    """Minimise the loss over ``table``.

    That has the standardised inputs and targets, each error's scale, and any inputs of the context,
    whose layers follow the others in ``layers``.
    """
    # With a context the activations keep their first shape, which more than halves a step's time.
    fixed = [{"alpha": x.alpha, "beta": x.beta} if recipe.context else {} for x in layers]
    layers = [x._replace(**dict.fromkeys(y)) for x, y in zip(layers, fixed, strict=True)]  # type: ignore[arg-type]
    first_moments, update = {"adam": _adam, "soap": _soap}[recipe.optimiser](layers, recipe)
    depth, tail = len(recipe.hidden) + 1, recipe.tolerance / (recipe.outlier or np.inf) / 2

    def whole(layers: list[Layer]) -> list[Layer]:
        return [x._replace(**y) for x, y in zip(layers, fixed, strict=True)]

    def loss(layers: list[Layer], x: Array, y: Array, scale: Array, *shared: Array) -> jax.Array:
        layers = whole(layers)
        steering = forward(layers[depth:], *shared) if shared else None
        square = ((forward(layers[:depth], x, steering) - y) * scale) ** 2
        return jnp.mean(jnp.sqrt(1 + square) - 1 + tail * square)

    @jax.jit
    def advance(state: _State, table: tuple[Array, ...], start: int, stop: int) -> _State:
        def step(index: jax.Array, state: _State) -> _State:
            layers, moments, _ = state
            key = jax.random.fold_in(jax.random.key(recipe.seed), index)
            rows = jax.random.randint(key, (recipe.batch,), 0, len(table[0]))
            # A row's samples come first, as sums over the first axis are the fastest.
            batch = (jnp.moveaxis(part[rows], 0, -2) for part in table)
            value, gradient = jax.value_and_grad(loss)(layers, *batch)
            updates, moments = update(gradient, moments, index)
            return jax.tree.map(jnp.add, layers, updates), moments, value

        return jax.lax.fori_loop(start, stop, step, state)

    done, state = checkpoint.resume((layers, first_moments, jnp.float32(0)))
    name = f"Training {label}"
    with tqdm(desc=name, total=recipe.steps, initial=done, unit="step", mininterval=2) as progress:
        for start in range(done, recipe.steps, _STEPS_PER_UPDATE):
            stop = min(start + _STEPS_PER_UPDATE, recipe.steps)
            state = advance(state, table, start, stop)
            checkpoint.keep(stop, state)
            progress.set_postfix(loss=float(state[2]), refresh=False)
            progress.update(stop - start)
    checkpoint.discard()
    return whole(state[0])


def train(
    quantity: str,
    inputs: Mapping[str, ArrayLike],
    targets: Floats,
    recipe: Recipe,
    sensitivity: Floats | float = 1.0,
    checkpoint: Path | None = None,
    start: Network | None = None,
) -> Network:
    """Fit ``targets[..., output]`` as a function of ``inputs``, which broadcast to ``[...]``.

    ``sensitivity`` broadcasts like an input and converts an error of the output to the error
    that matters. Training that was interrupted goes on from the file ``checkpoint``. It begins
    with the function that the network ``start`` computes, or else with random weights.

    For a recipe with a context, ``targets`` is [row, sample, output], and a batch is of whole rows.
    The context reads the leading ``inputs`` that are [row, 1].
    """

    def column(values: ArrayLike) -> Floats:
        return np.broadcast_to(np.asarray(values), targets.shape[:-1]).ravel()

    x = np.stack([column(values) for values in inputs.values()], axis=-1)
    y = targets.reshape(len(x), -1)
    weights = column(sensitivity) ** 2
    x_mean, y_mean = x.mean(axis=0), np.average(y, axis=0, weights=weights)
    if start is not None and start.context and start.inputs == tuple(inputs):
        x_mean = start.input_mean  # A gain on the first product keeps a shift from its bias.
    x_scale = np.where(np.ptp(x, axis=0) > 0, x.std(axis=0), 1.0)
    y_scale = float(np.average((y - y_mean) ** 2, axis=0, weights=weights).mean()) ** 0.5 or 1.0
    scale = column(sensitivity)[:, None] * y_scale / recipe.tolerance
    table: tuple[Floats, ...] = ((x - x_mean) / x_scale, (y - y_mean) / y_scale, scale)
    widths = [x.shape[1], *recipe.hidden, y.shape[1]]
    rng = np.random.default_rng(recipe.seed)
    if recipe.context:
        shared = sum(np.shape(values)[1:] == (1,) for values in inputs.values())
        rows, *rest = (part.reshape(*targets.shape[:2], -1) for part in table)
        table = (rows[..., shared:], *rest, rows[:, :1, :shared])
        widths[0] -= shared
    if start is None:
        first = _first_layers(widths, rng)
        if recipe.context:
            first += _first_layers([shared, *recipe.context, 2 * sum(recipe.hidden)], rng)
    elif start.inputs != tuple(inputs) or _widths(start) != (widths[1:], list(recipe.context)):
        raise InputError("The network to start from has other inputs or widths than the recipe")
    else:
        first = _rescaled(start, x_mean, x_scale, y_mean, y_scale)
    with jax.enable_x64(False):
        layers = _descend(
            jax.tree.map(lambda array: jnp.asarray(array, jnp.float32), first),
            tuple(jnp.asarray(part, jnp.float32) for part in table),
            recipe,
            quantity,
            Checkpoint(checkpoint, recipe.identity(), x, y),
        )
    trained, depth = tuple(jax.tree.map(np.asarray, layers)), len(widths) - 1
    return Network(
        quantity=quantity,
        inputs=tuple(inputs),
        layers=trained[:depth],
        context=trained[depth:],
        input_mean=x_mean,
        input_scale=x_scale,
        output_mean=y_mean,
        output_scale=np.full(y.shape[1], y_scale),
        provenance={"samples": len(x), "recipe": asdict(recipe)},
    )


def percentiles(errors: Floats) -> dict[str, float]:
    """The sizes that 68%, 95%, 99% and all of ``errors`` stay within."""
    return {f"{q}%": float(f"{np.percentile(np.abs(errors), q):.3g}") for q in (68, 95, 99, 100)}
