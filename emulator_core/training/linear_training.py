"""How the networks for the linear spectrum and for cold sigma8 are made from CAMB runs."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from importlib.metadata import version
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
from scipy.interpolate import CubicSpline
from scipy.ndimage import gaussian_filter1d

from emulator_core._jax.arrays import Array, Floats
from emulator_core._jax.execution import run
from emulator_core.cosmology.cold import cold_inputs, cold_sigma8
from emulator_core.cosmology.eisenstein_hu import PIVOT, sound_horizon
from emulator_core.cosmology.epochs import epochs_at
from emulator_core.cosmology.grids import LN_X
from emulator_core.cosmology.linear import (
    NETWORK_NODES,
    NETWORK_Z,
    linear_spectrum,
    ln_analytic_power,
    network_inputs,
)
from emulator_core.cosmology.parameters import Cosmology
from emulator_core.cosmology.variance import SIGMA8_LN_K, SIGMA8_WEIGHTS
from emulator_core.networks.network import Network
from emulator_core.networks.trainer import Recipe, percentiles, train
from emulator_core.training import camb_runs
from emulator_core.training.camb_runs import Run

FILES = ("linear_power.npz", "cold_sigma8.npz")
TRAINING_RUNS, HELD_OUT_RUNS = 2048, 200
LINEAR_RECIPE = Recipe(hidden=(128,) * 3, steps=400_000, batch=1024, tolerance=1e-3)
COLD_RECIPE = Recipe(hidden=(16,) * 2, steps=20_000, batch=512, tolerance=1e-4, rate=1e-2)

_BOUNDS = camb_runs.BOX | {"n_s": (0.85, 1.1)}
_EPOCHS = np.log1p(NETWORK_Z)


def _ln_power(result: Run, kind: str, ln_k: Floats, n_s: float = camb_runs.N_S) -> Floats:
    """A run's ln P[k, z], tilted to ``n_s``."""
    tilt = (n_s - camb_runs.N_S) * (ln_k + np.log(result["h"] / PIVOT))
    return CubicSpline(np.log(result["k"]), np.log(result[kind].T))(ln_k) + tilt[:, None]


def _sigma8(result: Run, kind: str, n_s: float) -> float:
    return float(SIGMA8_WEIGHTS @ np.exp(_ln_power(result, kind, SIGMA8_LN_K, n_s)[:, 0])) ** 0.5


def _cosmology(result: Run, n_s: float = camb_runs.N_S) -> Cosmology:
    point = {name: result[name] for name in camb_runs.BOX}
    return Cosmology(sigma8=_sigma8(result, "total", n_s), n_s=n_s, **point, linear=None)


def _tilted(results: list[Run], seed: int) -> list[tuple[Run, Cosmology]]:
    """Give each run a random n_s."""
    tilts = np.random.default_rng(seed).uniform(*_BOUNDS["n_s"], len(results))
    return [(result, _cosmology(result, n_s)) for result, n_s in zip(results, tilts, strict=True)]


def _stack(cosmologies: list[Cosmology]) -> Cosmology:
    return jax.tree.map(lambda *values: np.array(values)[:, None], *cosmologies)


@jax.jit
def _analytic(cosmo: Cosmology) -> tuple[Array, Array]:
    ln_k = LN_X - jnp.log(sound_horizon(cosmo))
    return ln_k, np.log(camb_runs.A_S) + ln_analytic_power(ln_k, _EPOCHS, cosmo)


def _ratio(result: Run) -> Floats:
    """P_CAMB / P_analytic as [z, k] on the network's nodes."""
    ln_k, analytic = run(_analytic, _cosmology(result))
    known = np.log(result["k"])
    detrended = result["total"].T / np.exp(CubicSpline(ln_k, analytic)(known))
    ln_k = ln_k[NETWORK_NODES]
    # Past CAMB's last k, the last slope continues.
    beyond = np.maximum(ln_k - known[-1], 0)
    spline = CubicSpline(known, detrended)
    return (spline(ln_k - beyond) + np.outer(beyond, spline(known[-1], 1))).T


def linear_errors(network: Network, results: list[Run]) -> Floats:
    """Each run's worst |P / P_CAMB - 1| at equal A_s, over CAMB's own k from 0.001 to 50 h/Mpc."""

    @jax.jit
    def ln_power(cosmo: Cosmology, ln_k: Array) -> jax.Array:
        linear = linear_spectrum(cosmo, network)
        epochs = epochs_at(NETWORK_Z, cosmo, linear)
        at_sigma8 = epochs.ln_linear_power(ln_k[:, None] + np.zeros_like(NETWORK_Z))
        return at_sigma8 + jnp.log(camb_runs.A_S / linear.A_s)

    errors = []
    for result, cosmo in _tilted(results, seed=1):
        k = result["k"]
        ln_k = np.resize(np.log(k[(k > 1e-3) & (k < 50)]), 1024)  # One length compiles once.
        difference = run(ln_power, cosmo, ln_k) - _ln_power(result, "total", ln_k, float(cosmo.n_s))
        errors.append(np.abs(np.expm1(difference)).max())
    return np.array(errors)


def fit_linear(training: list[Run], held_out: list[Run], recipe: Recipe) -> Network:
    """The network for ln(P_CAMB / P_analytic).

    Where baryons are over 60% of the cold matter, the troughs of the wiggles reach zero. They are
    filled to 1% of their surroundings, and such runs count for less.
    """
    inputs = run(network_inputs, _stack([_cosmology(result) for result in training]), _EPOCHS)
    ratios = np.stack([_ratio(result) for result in training])
    surroundings = gaussian_filter1d(ratios, 8, axis=-1)
    targets = np.log(ratios**4 + (0.01 * surroundings) ** 4) / 4
    weights = np.where((ratios / surroundings).min(axis=-1) < 0.1, 0.1, 1.0)
    network = train("ln P_CAMB / P_analytic", inputs, targets, recipe, weights)
    network = replace(network, bounds=_BOUNDS)
    accuracy = {"worst over k and z": percentiles(linear_errors(network, held_out))}
    return replace(network, accuracy=accuracy)


def fit_cold(training: list[Run], held_out: list[Run], recipe: Recipe) -> Network:
    """The network for cold sigma8."""

    def cold(pairs: list[tuple[Run, Cosmology]]) -> Floats:
        return np.array([_sigma8(result, "cold", float(cosmo.n_s)) for result, cosmo in pairs])

    pairs = _tilted(training, seed=2)
    batch = _stack([cosmo for _, cosmo in pairs])
    share = np.asarray(batch.Omega_nu / batch.Omega_m)
    targets = (np.log(cold(pairs)[:, None] / batch.sigma8) / share)[..., None]
    network = train(
        "ln (sigma8_cold / sigma8) / f_nu", run(cold_inputs, batch), targets, recipe, share
    )
    network = replace(network, bounds=_BOUNDS)
    pairs = _tilted(held_out, seed=3)
    predict = jax.jit(partial(cold_sigma8, network=network))
    errors = np.array([run(predict, cosmo) for _, cosmo in pairs]) / cold(pairs) - 1
    return replace(network, accuracy={"sigma8_cold": percentiles(errors)})


def train_linear(work: Path, jobs: int, effort: float = 1.0) -> Iterator[Network]:
    """Run CAMB, keeping its output in ``work``, and train; ``effort`` scales runs and steps."""
    training, held_out = (
        camb_runs.cached_runs(points(max(int(count * effort), 2)), work / name, jobs)
        for name, points, count in [
            ("training", camb_runs.training_points, TRAINING_RUNS),
            ("held_out", camb_runs.held_out_points, HELD_OUT_RUNS),
        ]
    )
    provenance = {"model": f"CAMB {version('camb')}", "nodes": len(training)}
    for fit, recipe in [(fit_linear, LINEAR_RECIPE), (fit_cold, COLD_RECIPE)]:
        network = fit(training, held_out, recipe.scaled(effort))
        yield replace(network, provenance={**provenance, **network.provenance})
