"""Sampling a posterior with BlackJAX's No-U-Turn sampler."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from tqdm import tqdm

from bcm_likelihood.posterior import Posterior
from emulator_core.arrays import Array, Floats
from emulator_core.execution import refuse_forked
from emulator_core.optional import require

_CHAINS, _STEPS_PER_UPDATE = 4, 50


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


def sample(posterior: Posterior, steps: int = 1000, warm_up: int = 1000, seed: int = 0) -> Draws:
    """Four chains of ``steps``, after one warm-up from the best fit that learns a dense metric."""
    refuse_forked()
    blackjax, widths = require("blackjax", "forecast"), posterior.high - posterior.low

    def bounded(u: Array) -> Array:
        return posterior.low + widths * jax.nn.sigmoid(u)

    def log_density(u: Array) -> Array:
        stretch = jax.nn.log_sigmoid(u) + jax.nn.log_sigmoid(-u)
        return posterior.log_density(bounded(u)) + jnp.sum(stretch)

    share = np.clip((posterior.best_fit(starts=1) - posterior.low) / widths, 0.02, 0.98)
    with jax.enable_x64(True), tqdm(desc="NUTS", total=warm_up + _CHAINS * steps, delay=2) as bar:
        first, *keys = jax.random.split(jax.random.key(seed), 1 + _CHAINS)
        adaptation = blackjax.window_adaptation(
            blackjax.nuts, log_density, is_mass_matrix_diagonal=False, target_acceptance_rate=0.9
        )
        (start, tuning), _ = adaptation.run(first, jnp.log(share / (1 - share)), warm_up)
        kernel = blackjax.nuts(log_density, **tuning)
        bar.update(warm_up)

        def step(state: Any, key: Array) -> Any:
            state, info = kernel.step(key, state)
            x = bounded(state.position)
            return state, (x, posterior.log_density(x), info.is_divergent)

        advance, records = jax.jit(lambda state, keys: jax.lax.scan(step, state, keys)), []
        blocks = -(-steps // _STEPS_PER_UPDATE)
        for key in keys:
            state = start
            # The first block only parts the chains.
            for index, block in enumerate(jax.random.split(key, (1 + blocks, _STEPS_PER_UPDATE))):
                state, record = advance(state, block)
                records += [jax.tree.map(np.asarray, record)] * (index > 0)
                bar.update(_STEPS_PER_UPDATE * (index > 0))
        x, density, divergent = (
            np.reshape(part, (_CHAINS, -1, *part[0].shape[1:]))[:, :steps]
            for part in zip(*records, strict=True)
        )
        r_hat = blackjax.diagnostics.potential_scale_reduction(x).max()
        effective = blackjax.diagnostics.effective_sample_size(x).min()
    return Draws(x, density, float(r_hat), float(effective), float(divergent.mean()))
