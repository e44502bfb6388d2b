"""How the networks for the linear spectrum and for cold sigma8 are made from CAMB runs."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from functools import partial
from importlib.metadata import version
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
from scipy.interpolate import CubicSpline
from scipy.ndimage import gaussian_filter1d

from emulator_core._jax.arrays import Array, ArrayLike, Floats
from emulator_core._jax.execution import run
from emulator_core.cosmology import correction
from emulator_core.cosmology.cold import cold_inputs, cold_sigma8
from emulator_core.cosmology.correction import (
    COARSE_TO_FINE,
    NETWORK_EPOCHS,
    NETWORK_NODES,
    NETWORK_Z,
    Correction,
    dark_energy_share,
    early_inputs,
    late_inputs,
)
from emulator_core.cosmology.eisenstein_hu import PIVOT, sound_horizon
from emulator_core.cosmology.epochs import epochs_at
from emulator_core.cosmology.grids import LN_X
from emulator_core.cosmology.linear import linear_spectrum, ln_analytic_power
from emulator_core.cosmology.parameters import SPECIES, Cosmology
from emulator_core.cosmology.published_priors import PUBLISHED
from emulator_core.cosmology.variance import SIGMA8_LN_K, SIGMA8_WEIGHTS
from emulator_core.networks.network import Network
from emulator_core.networks.trainer import Recipe, percentiles, train
from emulator_core.training import camb_runs
from emulator_core.training.camb_runs import Run

FILES = (*correction.FILES, "cold_sigma8.npz")
TRAINING_RUNS, HELD_OUT_RUNS = 3072, 200
#: The accuracy is measured over each of these.
HELD_OUT = {"core": camb_runs.CORE, **PUBLISHED}
_SOAP = partial(Recipe, rate=1e-2, optimiser="soap")
EARLY_RECIPE = _SOAP(hidden=(96,) * 3, steps=50_000, batch=256, tolerance=3e-4)
LATE_RECIPE = _SOAP(hidden=(64,) * 3, steps=30_000, batch=512, tolerance=2e-4)
COLD_RECIPE = _SOAP(hidden=(16,) * 2, steps=15_000, batch=512, tolerance=1e-4)

_BOUNDS = {**camb_runs.BOX, "n_s": (0.8, 1.15)}


def _ln_power(result: Run, kind: str, ln_k: Floats, n_s: float = camb_runs.N_S) -> Floats:
    """A run's ln P[k, z], tilted to ``n_s``."""
    tilt = (n_s - camb_runs.N_S) * (ln_k + np.log(result["h"] / PIVOT))
    return CubicSpline(np.log(result["k"]), np.log(result[kind].T))(ln_k) + tilt[:, None]


def _sigma8(result: Run, kind: str, n_s: float) -> float:
    return float(SIGMA8_WEIGHTS @ np.exp(_ln_power(result, kind, SIGMA8_LN_K, n_s)[:, 0])) ** 0.5


def _cosmology(result: Run, n_s: float = camb_runs.N_S) -> Cosmology:
    point = {name: result[name] for name in camb_runs.BOX}
    sigma8, species = _sigma8(result, "total", n_s), int(result[SPECIES])
    return Cosmology(sigma8=sigma8, n_s=n_s, **point, linear=None, num_massive_neutrinos=species)


def _tilted(results: list[Run], seed: int) -> list[tuple[Run, Cosmology]]:
    """Give each run a random n_s."""
    tilts = np.random.default_rng(seed).uniform(*_BOUNDS["n_s"], len(results))
    return [(result, _cosmology(result, n_s)) for result, n_s in zip(results, tilts, strict=True)]


def _table(
    inputs: Callable[[Cosmology], Mapping[str, ArrayLike]], cosmologies: list[Cosmology]
) -> dict[str, Floats]:
    """Each of the ``inputs`` as [cosmology, z], or as [cosmology, 1] if z does not matter."""
    compiled = jax.jit(inputs)
    rows = [run(compiled, cosmo) for cosmo in cosmologies]
    return {name: np.array([np.atleast_1d(row[name]) for row in rows]) for name in rows[0]}


@jax.jit
def _analytic(cosmo: Cosmology) -> tuple[Array, Array]:
    ln_k = LN_X - jnp.log(sound_horizon(cosmo))
    return ln_k, np.log(camb_runs.A_S) + ln_analytic_power(ln_k, NETWORK_EPOCHS, cosmo)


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


def linear_errors(networks: Correction, results: list[Run]) -> Floats:
    """Each run's worst |P / P_CAMB - 1| at equal A_s, over CAMB's own k from 0.001 to 50 h/Mpc."""

    @jax.jit
    def ln_power(cosmo: Cosmology, ln_k: Array) -> jax.Array:
        linear = linear_spectrum(cosmo, networks)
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


def fit_linear(training: list[Run], effort: float = 1.0) -> Correction:
    """The networks for ln(P_CAMB / P_analytic); ``effort`` scales their steps.

    Where baryons are over 60% of the cold matter, the troughs of the wiggles reach zero. They are
    filled to 1% of their surroundings. Such runs count for less, as do those with much dark energy
    at recombination.
    """
    cosmologies = [_cosmology(result) for result in training]
    ratios = np.stack([_ratio(result) for result in training])
    surroundings = gaussian_filter1d(ratios, 8, axis=-1)
    targets = np.log(ratios**4 + (0.01 * surroundings) ** 4) / 4
    dark = _table(lambda cosmo: {"share": dark_energy_share(1000, cosmo)}, cosmologies)["share"]
    has_troughs = (ratios / surroundings).min(axis=(1, 2))[:, None] < 0.1
    weights = np.where(has_troughs, 0.1, 1.0) / np.sqrt(1 + dark / 0.01)

    # The smooth part of the change since z = 5 is the second network's, and the rest the first's.
    change = (targets - targets[:, -1:]) @ np.linalg.pinv(COARSE_TO_FINE).T
    rest = (targets - change @ COARSE_TO_FINE.T).mean(axis=1, keepdims=True)
    early = train(
        "ln P_CAMB / P_analytic at z = 5",
        _table(early_inputs, cosmologies),
        rest,
        EARLY_RECIPE.scaled(effort),
        weights,
    )
    late = train(
        "the change of ln P_CAMB / P_analytic since z = 5",
        _table(partial(late_inputs, epochs=NETWORK_EPOCHS), cosmologies),
        change,
        LATE_RECIPE.scaled(effort),
        weights,
    )
    return Correction(replace(early, bounds=_BOUNDS), replace(late, bounds=_BOUNDS))


def _cold(pairs: list[tuple[Run, Cosmology]]) -> Floats:
    return np.array([_sigma8(result, "cold", float(cosmo.n_s)) for result, cosmo in pairs])


def cold_errors(network: Network, results: list[Run]) -> Floats:
    """Each run's relative error in cold sigma8."""
    pairs, predict = _tilted(results, seed=3), jax.jit(partial(cold_sigma8, network=network))
    return np.array([run(predict, cosmo) for _, cosmo in pairs]) / _cold(pairs) - 1


def fit_cold(training: list[Run], effort: float = 1.0) -> Network:
    """The network for cold sigma8."""
    pairs = _tilted(training, seed=2)
    inputs, total = _table(cold_inputs, [x for _, x in pairs]), [x.sigma8 for _, x in pairs]
    share = inputs["neutrino_share"]
    targets = np.log(_cold(pairs) / np.array(total))[:, None] / share
    quantity, recipe = "ln (sigma8_cold / sigma8) / f_nu", COLD_RECIPE.scaled(effort)
    return replace(train(quantity, inputs, targets[..., None], recipe, share), bounds=_BOUNDS)


def train_linear(work: Path, jobs: int, effort: float = 1.0) -> Iterator[Network]:
    """Run CAMB, keeping its output in ``work``, and train; ``effort`` scales runs and steps."""
    count, held = (max(int(x * effort), 2) for x in (TRAINING_RUNS, HELD_OUT_RUNS))
    training = camb_runs.cached_runs(camb_runs.training_points(count), work / "training", jobs)
    held_out = {
        name: camb_runs.cached_runs(
            camb_runs.held_out_points(prior, held), work / f"held_out_{index}", jobs
        )
        for index, (name, prior) in enumerate(HELD_OUT.items())
    }

    def described(network: Network, label: str, errors: Callable[[list[Run]], Floats]) -> Network:
        accuracy = {f"{label}, {name}": percentiles(errors(x)) for name, x in held_out.items()}
        provenance = {"model": f"CAMB {version('camb')}", "nodes": count, **network.provenance}
        return replace(network, accuracy=accuracy, provenance=provenance)

    networks = fit_linear(training, effort)
    errors = partial(linear_errors, networks)
    early = described(networks.early, "worst over k and z", errors)
    yield early
    yield replace(networks.late, provenance={**early.provenance, **networks.late.provenance})
    cold = fit_cold(training, effort)
    yield described(cold, "sigma8_cold", partial(cold_errors, cold))
