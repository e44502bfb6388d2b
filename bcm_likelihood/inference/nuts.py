"""Sampling a posterior with BlackJAX's No-U-Turn sampler."""

from contextlib import suppress
from typing import TYPE_CHECKING, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from scipy.special import logit
from tqdm import tqdm

from bcm_likelihood.inference.posterior import Posterior
from emulator_core import InputError, OutOfRangeError
from emulator_core._io.optional import require
from emulator_core._jax.arrays import Array, Floats
from emulator_core._jax.internals import refuse_forked

if TYPE_CHECKING:
    from blackjax.mcmc.hmc import HMCState

_CHAINS, _STEPS_PER_UPDATE = 4, 50
_DISPERSION, _MOST_TRIES = 2.0, 200


class Draws(NamedTuple):
    """Samples [chain, step, parameter], their ln posterior, and how far they can be trusted."""

    samples: Floats
    log_density: Floats
    r_hat: float  # the largest of any parameter
    effective: float  # the smallest number of independent samples
    divergent: float  # the share of steps

    @property
    def flat(self) -> Floats:
        """As [sample, parameter]."""
        return self.samples.reshape(-1, self.samples.shape[-1])


def dispersed_starts(posterior: Posterior, rng: np.random.Generator) -> Floats:
    """A start [chain, parameter] for each chain, from twice the posterior's width about its peak.

    R-hat shows that chains have mixed only if they began apart.
    """
    best, widths = posterior.best_fit(starts=1), posterior.high - posterior.low
    covariance = posterior.covariance(posterior.fisher(posterior.jacobian(best)))
    # In units of the prior's width, as parameters such as A_s are tiny.
    spread = _DISPERSION**2 * covariance / np.outer(widths, widths)
    centre, starts = (best - posterior.low) / widths, []
    for share in rng.multivariate_normal(centre, spread, _MOST_TRIES):
        # Reflected at the prior's faces, so that starts do not gather there.
        inside = np.clip(1 - np.abs(share % 2 - 1), 0.01, 0.99)
        with suppress(OutOfRangeError):
            posterior.vector(posterior.low + inside * widths)
            starts.append(posterior.low + inside * widths)
        if len(starts) == _CHAINS:
            return np.array(starts)
    raise InputError("Nearly all points around the best fit are outside the model's range")


def sample(posterior: Posterior, steps: int, warm_up: int, seed: int = 0) -> Draws:
    """Four chains of ``steps`` from `dispersed_starts`, each after a ``warm_up`` of its own."""
    refuse_forked()
    blackjax, widths = require("blackjax", "forecast"), posterior.high - posterior.low

    def bounded(u: Array) -> Array:
        return posterior.low + widths * jax.nn.sigmoid(u)

    def log_density(u: Array) -> Array:
        stretch = jax.nn.log_sigmoid(u) + jax.nn.log_sigmoid(-u)
        return posterior.log_density(bounded(u)) + jnp.sum(stretch)

    @jax.jit
    def warmed_up(key: Array, start: Array) -> tuple["HMCState", dict[str, Array]]:
        adaptation = blackjax.window_adaptation(
            blackjax.nuts, log_density, is_mass_matrix_diagonal=False, target_acceptance_rate=0.9
        )
        return adaptation.run(key, start, warm_up)[0]

    @jax.jit
    def advance(
        state: "HMCState", tuning: dict[str, Array], keys: Array
    ) -> tuple["HMCState", tuple[Array, ...]]:
        def step(state: "HMCState", key: Array) -> tuple["HMCState", tuple[Array, ...]]:
            state, info = blackjax.nuts(log_density, **tuning).step(key, state)
            x = bounded(state.position)
            return state, (x, posterior.log_density(x), info.is_divergent)

        return jax.lax.scan(step, state, keys)

    shares = (dispersed_starts(posterior, np.random.default_rng(seed)) - posterior.low) / widths
    blocks, records = -(-steps // _STEPS_PER_UPDATE), []
    with jax.enable_x64(True), tqdm(desc="NUTS", total=_CHAINS * (warm_up + steps), delay=2) as bar:
        for share, key in zip(shares, jax.random.split(jax.random.key(seed), _CHAINS), strict=True):
            first, rest = jax.random.split(key)
            state, tuning = warmed_up(first, logit(share))
            bar.update(warm_up)
            for keys in jax.random.split(rest, (blocks, _STEPS_PER_UPDATE)):
                state, record = advance(state, tuning, keys)
                records.append(jax.tree.map(np.asarray, record))
                bar.update(_STEPS_PER_UPDATE)
        x, density, divergent = (
            np.reshape(part, (_CHAINS, -1, *part[0].shape[1:]))[:, :steps]
            for part in zip(*records, strict=True)
        )
        r_hat = blackjax.diagnostics.potential_scale_reduction(x).max()
        effective = blackjax.diagnostics.effective_sample_size(x).min()
    return Draws(x, density, float(r_hat), float(effective), float(divergent.mean()))
