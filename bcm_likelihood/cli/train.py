"""`bcm train`: train a response on users' own tables, or the emulator of a data vector."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from bcm_likelihood.inference import emulator_training
from bcm_likelihood.plots import responses as plots
from bcm_likelihood.plots.figures import save_figure
from bcm_likelihood.runs import read_run
from bcm_likelihood.settings.commands import Train
from emulator_core import InputError
from emulator_core._io.files import prepare_output
from emulator_core._io.optional import require
from emulator_core.baryons.networks.samples import Samples
from emulator_core.baryons.responses.networks import FILES
from emulator_core.baryons.responses.shapes import covered_shapes
from emulator_core.networks.network import Network
from emulator_core.networks.trainer import Recipe
from emulator_core.training import learning


def save_network(network: Network, path: Path, command: str) -> None:
    """Write ``network``, and print how accurate it is."""
    replace(network, provenance={"command": command, **network.provenance}).save(path)
    print(f"Wrote {path}")
    for label, errors in network.accuracy.items():
        print(f"  {label}: " + ", ".join(f"{q} within {x:.3%}" for q, x in errors.items()))


def _emulate(given: Train, recipe: Recipe) -> None:
    require("optax", "train")
    path = prepare_output(given.output, force=given.force)
    posterior = read_run(given.tables[0], emulator=None)
    emulator = emulator_training.train_emulator(posterior, recipe, given.nodes, given.folds)
    emulator.save(path)
    print(f"Wrote {path}; use it with 'emulator: {path}'. Held out, over the prior:")
    print(*(f"  {name}: {x}" for name, x in emulator.network.accuracy.items()), sep="\n")


def main(given: Train) -> None:
    """Write a network and two plots for each table, or the emulator of a run's data vector."""
    default = emulator_training.RECIPE if given.is_run else learning.DEFAULT_RECIPE
    hidden = tuple(given.hidden or default.hidden)
    recipe = replace(default, hidden=hidden, steps=given.steps or default.steps)
    if given.is_run:
        _emulate(given, recipe)
        return
    require("matplotlib", "train")
    loaded = [Samples.load(table) for table in given.tables]
    if len({samples.symbol for samples in loaded}) < len(loaded):
        raise InputError("Give at most one table for S and one for R")
    paths = [prepare_output(given.output / FILES[x.symbol], force=given.force) for x in loaded]

    for samples, path in zip(loaded, paths, strict=True):
        training, testing = samples.split(given.held_out)
        counts = {
            "training": np.unique(training.node).size,
            "held_out": np.unique(testing.node).size,
        }
        print(
            f"{samples.values.size} values of {samples.symbol}, {samples.masked} masked: {counts}"
        )
        if given.python:
            network = learning.learn_with_cosmopower(training, given.python, given.epochs)
        else:
            network = learning.learn(training, recipe, path.with_suffix(".checkpoint.npz"))
        network = learning.assessed(network, samples.bounds(), {"held-out nodes": testing})
        shapes = {"shapes": covered_shapes(training.waves)} if samples.symbol == "R" else {}
        network = replace(network, provenance={"nodes": counts, **shapes, **network.provenance})
        save_network(network, path, "bcm train")
        accuracy = plots.accuracy(testing, learning.errors(network, testing))
        save_figure(accuracy, path.with_name(f"{path.stem}_accuracy.png"))
        save_figure(plots.dependence(network), path.with_name(f"{path.stem}_dependence.png"))
