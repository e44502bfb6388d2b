"""How the network of the `nbody` model is made from the public N-body emulators."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
from scipy.interpolate import CubicSpline
from tqdm import tqdm

from emulator_core._jax.arrays import Array, ArrayLike, Floats
from emulator_core._jax.execution import run
from emulator_core.cosmology.parameters import Cosmology
from emulator_core.cosmology.table import LinearTable
from emulator_core.cosmology.universe import tabulate
from emulator_core.gravity import Gravity, nbody
from emulator_core.gravity.halofit import Halofit
from emulator_core.gravity.nbody import NETWORK_LN_X, NETWORK_Z, NBody, faded, network_inputs
from emulator_core.gravity.nbody_range import DARK
from emulator_core.networks.network import Network
from emulator_core.networks.trainer import Recipe, percentiles, train
from emulator_core.training.nbody_runs import (
    EMULATORS,
    MILD_GOKU,
    OVERLAP,
    WHOLE_GOKU,
    K,
    Runs,
    cached_runs,
    draw,
)

FILES = (nbody.FILE,)
RECIPE = Recipe(
    hidden=(48,) * 2, steps=8000, batch=256, tolerance=1e-2, rate=1e-2, optimiser="soap"
)
#: Each box, and the number of draws from it.
TRAINING = ((OVERLAP, 384), (DARK, 896), (WHOLE_GOKU, 1024), (MILD_GOKU, 512))
HELD_OUT = {"overlap": (OVERLAP, 64), "dark": (DARK, 80), "goku": (WHOLE_GOKU, 64)}
HELD_OUT_Z = np.array([0, 0.25, 0.5, 1, 1.5, 2, 3])

#: The wavenumbers that all three emulators have.
SHARED = (K > 0.01) & (K < 9.4)
_LN_K = np.log(K)
_LINEAR_BELOW = 0.025


def cosmologies(runs: Runs) -> Iterator[Cosmology]:
    """Each point with the mean of the emulators' own linear spectra as its table."""
    for index, ln_linear in enumerate(runs.ln_linear):
        # A table must reach 0.001 h/Mpc, and GokuNEmu stops just short. No boost depends on it.
        table = LinearTable(np.r_[1e-3, K[1:]], runs.z, np.exp(np.nanmean(ln_linear, axis=0)))
        names = set(Cosmology.names()) - {"sigma8"}
        point = {name: runs.points[name][index] for name in names}
        yield Cosmology(**point, num_massive_neutrinos=3, linear=table)


@partial(jax.jit, static_argnums=0)
def _ln_boost(gravity: type[Gravity], cosmo: Cosmology, z: Array) -> jax.Array:
    universe = tabulate(cosmo)
    model = gravity(universe, z, gravity.tabulate(universe))
    ln_k = _LN_K[:, None] + jnp.zeros_like(z)
    return (jnp.log(model.power(ln_k)) - model.epochs.ln_linear_power(ln_k)).T


def ln_boost(gravity: type[Gravity], cosmo: Cosmology, z: Floats) -> Floats:
    """A model's ln(P / P_linear)[z, k] on `K`, whatever its limits say."""
    return np.asarray(run(partial(_ln_boost, gravity), cosmo, z))


@jax.jit
def _inputs(cosmo: Cosmology) -> dict[str, ArrayLike]:
    universe = tabulate(cosmo)
    return network_inputs(universe, Halofit.tabulate(universe))


def consensus(runs: Runs, offsets: Floats | float = 0.0) -> Floats:
    """The mean ln(P / P_linear)[point, z, k] on `SHARED` of the emulators that have the point."""
    return np.asarray(np.nanmean(runs.ln_boost[..., SHARED] - offsets, axis=1), float)


def emulator_offsets(runs: Runs) -> Floats:
    """Each emulator's mean departure from the consensus where all overlap, as [emulator, z, k].

    Taking it out leaves no step where one of them ends.
    """
    shared = runs.overlap()
    return np.asarray((shared.ln_boost[..., SHARED] - consensus(shared)[:, None]).mean(axis=0))


def target(ln_consensus: Floats, ln_halofit: Floats, ln_horizon: float) -> Floats:
    """ln(P / P_Halofit)[z, output], continued to both sides of the emulators' wavenumbers.

    On large scales their noise exceeds the nonlinearity, which must vanish as k^2.
    """
    known, ln_k = _LN_K[SHARED], NETWORK_LN_X - ln_horizon
    ln_boosts = np.pad(ln_consensus, ((0, 0), (int(np.argmax(SHARED)), 0)), mode="edge")
    reach = slice(ln_boosts.shape[1])
    nonlinear = K[reach] ** 4 / (K[reach] ** 4 + _LINEAR_BELOW**4)
    ratio = ln_boosts * nonlinear - ln_halofit[:, reach]
    spline = CubicSpline(_LN_K[reach], ratio, axis=1)
    slope = (spline(known[-1]) - spline(known[-1] - 0.2)) / 0.2
    inside = spline(np.clip(ln_k, _LN_K[0], known[-1])) * np.exp(np.minimum(ln_k - _LN_K[0], 0))
    return faded(inside, slope[:, None], np.maximum(ln_k - known[-1], 0), 1.5)


def fit(groups: list[Runs], recipe: Recipe) -> Network:
    """The network for ln(P / P_Halofit). Points count for more, the more emulators have them."""
    offsets = emulator_offsets(groups[0])
    inputs, targets = [], []
    for runs in groups:
        points = zip(cosmologies(runs), consensus(runs, offsets), strict=True)
        for cosmo, mean in tqdm(points, "Halofit", len(runs.covered), mininterval=2):
            inputs.append(run(_inputs, cosmo))
            base = ln_boost(Halofit, cosmo, NETWORK_Z)
            targets.append(target(mean, base, float(inputs[-1]["ln_horizon"])))
    columns = {name: np.array([np.ravel(x[name]) for x in inputs]) for name in inputs[0]}
    weights = np.concatenate([runs.covered.mean(axis=1) for runs in groups])[:, None] ** 0.5
    return train("ln P / P_Halofit", columns, np.array(targets), recipe, weights)


def errors(gravity: type[Gravity], runs: Runs) -> Floats:
    """ln(P / consensus)[point, z, k] on `SHARED`, at equal linear spectra."""
    ours = np.array([ln_boost(gravity, cosmo, runs.z) for cosmo in cosmologies(runs)])
    return ours[..., SHARED] - consensus(runs)


def held_out_runs(work: Path, python: str, effort: float = 1.0) -> dict[str, Runs]:
    """Points that are not trained on: where all emulators overlap, and in the two wide ranges."""
    groups = {
        name: cached_runs(draw(box, max(int(count * effort), 8), 2), HELD_OUT_Z, work, python)
        for name, (box, count) in HELD_OUT.items()
    }
    return groups | {"overlap": groups["overlap"].overlap()}


def train_nbody(work: Path, python: str, effort: float = 1.0) -> Iterator[Network]:
    """Ask the emulators in the interpreter ``python``, keeping their answers in ``work``; train."""
    groups = [
        cached_runs(draw(box, max(int(count * effort), 8), 1), NETWORK_Z, work, python)
        for box, count in TRAINING
    ]
    network = fit(groups, RECIPE.scaled(effort))

    class Retrained(NBody):
        @classmethod
        def network(cls) -> Network:
            return network

    accuracy = {
        name: percentiles(errors(Retrained, runs)[..., K[SHARED] > 0.1])
        for name, runs in held_out_runs(work, python, effort).items()
    }
    counts = sum(runs.covered.sum(axis=0) for runs in groups)
    nodes = dict(zip(EMULATORS, np.asarray(counts).tolist(), strict=True))
    provenance = {"model": "GokuNEmu, Dark Emulator 2 and EuclidEmulator2", "nodes": nodes}
    yield replace(
        network,
        accuracy=accuracy,
        provenance={**provenance, **network.provenance},
        output_k=np.exp(NETWORK_LN_X),
    )
