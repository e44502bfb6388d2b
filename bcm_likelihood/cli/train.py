"""`bcm train`: train a response or gravity on users' tables, or the emulator of a data vector."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from bcm_likelihood.inference import emulator_training
from bcm_likelihood.plots import corrections
from bcm_likelihood.plots import responses as plots
from bcm_likelihood.plots.figures import save_figure
from bcm_likelihood.runs import read_run
from bcm_likelihood.settings.commands import Train
from bcm_likelihood.settings.common import assignments
from emulator_core import InputError
from emulator_core._io.files import prepare_output
from emulator_core._io.optional import require
from emulator_core.baryons.networks.samples import Samples
from emulator_core.baryons.responses.networks import FILES
from emulator_core.baryons.responses.shapes import covered_shapes
from emulator_core.gravity import learned
from emulator_core.networks.network import Network
from emulator_core.networks.trainer import Recipe
from emulator_core.options import GravityOptions
from emulator_core.training import correction_training, learning
from emulator_core.training.simulated_spectra import SimulatedSpectra, holds_spectra

#: No model of gravity is wrong by as much as this.
_SUSPECT = {"P": 0.1, "B": 0.3}


def _print_accuracy(network: Network) -> None:
    for label, errors in network.accuracy.items():
        print(f"  {label}: " + ", ".join(f"{q} within {x:.3%}" for q, x in errors.items()))


def save_network(network: Network, path: Path, command: str) -> None:
    """Write ``network``, and print how accurate it is."""
    replace(network, provenance={"command": command, **network.provenance}).save(path)
    print(f"Wrote {path}")
    _print_accuracy(network)


def _recipe(given: Train, default: Recipe) -> Recipe:
    hidden = tuple(given.hidden or default.hidden)
    return replace(default, hidden=hidden, steps=given.steps or default.steps)


def _emulate(given: Train, recipe: Recipe) -> None:
    require("optax", "train")
    path = prepare_output(given.output, force=given.force)
    posterior = read_run(given.tables[0], emulator=None)
    emulator = emulator_training.train_emulator(posterior, recipe, given.nodes, given.folds)
    emulator.save(path)
    print(f"Wrote {path}; use it with 'emulator: {path}'. Held out, over the prior:")
    print(*(f"  {name}: {x}" for name, x in emulator.network.accuracy.items()), sep="\n")


def _correct_gravity(given: Train, recipe: Recipe) -> None:
    if given.backend != "jax":
        raise InputError("--backend is for tables of S and R")
    base = learned.base_model(given.base or GravityOptions.default("gravity"))
    constants = assignments(given.constants or [], "constants")
    tables = [SimulatedSpectra.load(table, constants) for table in given.tables]
    path = prepare_output(given.output / learned.FILE, force=given.force)
    every = []
    for symbol in learned.SYMBOLS.values():
        if own := [table for table in tables if table.symbol == symbol]:
            every.append(correction_training.Ratios.of(own, base.name))
            total, masked = sum(x.columns[symbol].size for x in own), sum(x.masked for x in own)
            noisy = total - len(every[-1].z)
            print(
                f"{total - noisy} values of {symbol}; {masked} more masked, and {noisy} too noisy"
            )
            if abs((typical := np.median(every[-1].values)) - 1) > _SUSPECT[symbol]:
                print(
                    f"  Warning: they are typically {typical:.2f} times {base.name}'s. Check their "
                    "units, and that the boxes are large and fine enough."
                )
            if not all(table.has_edges for table in own):
                print("  Those without the edges of their bins are taken as values at their k")
    networks = {}
    for ratios in every:
        network, held_out, misfit = correction_training.learn_correction(
            ratios, recipe, given.held_out, given.output
        )
        networks[ratios.symbol] = network
        print(f"{ratios.symbol} over {base.name}:")
        _print_accuracy(network)
        stem = given.output / f"{ratios.symbol.lower()}_correction"
        save_figure(corrections.accuracy(held_out, misfit, base.name), Path(f"{stem}_accuracy.png"))
        save_figure(corrections.shape(network, ratios, base.name), Path(f"{stem}.png"))
    learned.Correction(base.name, base.fingerprint(), networks).save(path)
    print(f"Wrote {path}; use it with 'gravity: {given.output}'")


def _train_response(given: Train, recipe: Recipe) -> None:
    if given.stated("base", "constants"):
        raise InputError("--base and --constants are for tables of P and B")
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


def main(given: Train) -> None:
    """Write networks and their plots from tables, or the emulator of a run's data vector."""
    if given.is_run:
        _emulate(given, _recipe(given, emulator_training.RECIPE))
        return
    require("matplotlib", "train")
    kinds = {holds_spectra(table) for table in given.tables}
    if len(kinds) > 1:
        raise InputError("Train on tables of S and R, or on tables of P and B, but not on both")
    if kinds.pop():
        _correct_gravity(given, _recipe(given, correction_training.RECIPE))
    else:
        _train_response(given, _recipe(given, learning.DEFAULT_RECIPE))
