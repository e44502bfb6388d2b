"""`bcm train`: train a response on users' own tables, or the emulator of a data vector."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from bcm_likelihood import emulation, plots
from bcm_likelihood.runs import read_run
from emulator_core import InputError
from emulator_core.arrays import whole_number
from emulator_core.emulator.network import Network
from emulator_core.emulator.samples import Samples
from emulator_core.emulator.training import Recipe
from emulator_core.files import prepare_output
from emulator_core.optional import require
from emulator_core.responses import learning
from emulator_core.responses.networks import FILES
from emulator_core.responses.shapes import covered_shapes

_WIDEST, _DEEPEST = 4096, 32


def save_network(network: Network, path: Path, command: str) -> None:
    """Write ``network``, and print how accurate it is."""
    replace(network, provenance={"command": command, **network.provenance}).save(path)
    print(f"Wrote {path}")
    for label, errors in network.accuracy.items():
        print(f"  {label}: " + ", ".join(f"{q} within {x:.3%}" for q, x in errors.items()))


def _emulate(run: Path, path: Path, recipe: Recipe, nodes: int | None, folds: int | None) -> None:
    require("optax", "train")
    nodes = whole_number("--nodes", nodes or emulation.NODES, 100, 10**6)
    folds = whole_number("--folds", folds or emulation.FOLDS, 2, 50)
    emulator = emulation.train_emulator(read_run(run, emulator=None), recipe, nodes, folds)
    emulator.save(path)
    print(f"Wrote {path}; use it with 'emulator: {path}'. Held out, over the prior:")
    print(*(f"  {name}: {x}" for name, x in emulator.network.accuracy.items()), sep="\n")


def main(
    tables: list[Path],
    output: Path,
    held_out: float,
    backend: str,
    hidden: list[int] | None,
    steps: int | None,
    python: str | None,
    epochs: int | None,
    nodes: int | None,
    folds: int | None,
    force: bool,
) -> None:
    """Write a network and two plots for each table, or the emulator of a run's data vector."""
    is_run = tables[0].suffix.lower() in (".yaml", ".yml")
    if (len(tables) > 1 or backend != "jax") if is_run else (nodes or folds):
        raise InputError("Give tables, or one run's YAML file; --nodes and --folds are for a run")
    if backend == "jax" and (python or epochs):
        raise InputError("--python and --epochs belong to --backend cosmopower")
    if backend == "cosmopower" and (hidden or steps or not python):
        raise InputError(
            "--backend cosmopower needs --python, and fixes --hidden and --steps itself"
        )
    default = emulation.RECIPE if is_run else learning.DEFAULT_RECIPE
    recipe = replace(default, hidden=tuple(hidden or default.hidden), steps=steps or default.steps)
    if (
        min(*recipe.hidden, recipe.steps - 1, epochs or 1) < 1
        or max(recipe.hidden) > _WIDEST
        or len(recipe.hidden) > _DEEPEST
    ):
        raise InputError(f"Sizes must be positive, with at most {_DEEPEST} layers of {_WIDEST}")
    if is_run:
        _emulate(tables[0], prepare_output(output, force=force), recipe, nodes, folds)
        return
    require("matplotlib", "train")
    loaded = [Samples.load(table) for table in tables]
    if len({samples.symbol for samples in loaded}) < len(loaded):
        raise InputError("Give at most one table for S and one for R")
    paths = [prepare_output(output / FILES[x.symbol], force=force) for x in loaded]

    for samples, path in zip(loaded, paths, strict=True):
        training, testing = samples.split(held_out)
        counts = {
            "training": np.unique(training.node).size,
            "held_out": np.unique(testing.node).size,
        }
        print(
            f"{samples.values.size} values of {samples.symbol}, {samples.masked} masked: {counts}"
        )
        if python:
            network = learning.learn_with_cosmopower(training, python, epochs or 1000)
        else:
            network = learning.learn(training, recipe, path.with_suffix(".checkpoint.npz"))
        network = learning.assessed(network, samples.bounds(), {"held-out nodes": testing})
        shapes = {"shapes": covered_shapes(training.waves)} if samples.symbol == "R" else {}
        network = replace(network, provenance={"nodes": counts, **shapes, **network.provenance})
        save_network(network, path, "bcm train")
        accuracy = plots.accuracy(testing, learning.errors(network, testing))
        plots.save_figure(accuracy, path.with_name(f"{path.stem}_accuracy.png"))
        plots.save_figure(plots.dependence(network), path.with_name(f"{path.stem}_dependence.png"))
