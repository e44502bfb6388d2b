"""The likelihood and its gradient over the widest priors, and its memory over a long chain."""

import harness  # isort: skip

import sys
from collections import Counter
from itertools import islice
from pathlib import Path

import jax
import numpy as np
import psutil

from bcm_likelihood import Likelihood
from emulator_core import Baryons, Cosmology, OutOfRangeError
from emulator_core.baryons.parameters import PAPER_BARYON_BOX

sys.path.append(str(Path(__file__).parents[1] / "tests"))
from helpers import WIDE_PRIOR

EUCLID, BOX = Likelihood.from_file("euclid_dr1"), WIDE_PRIOR | PAPER_BARYON_BOX


def log_likelihood(x: np.ndarray) -> jax.Array:
    """Of the parameters of `BOX`."""
    cosmo = Cosmology(**dict(zip(WIDE_PRIOR, x, strict=False)))
    baryons = Baryons(**dict(zip(PAPER_BARYON_BOX, x[len(WIDE_PRIOR) :], strict=True)))
    return EUCLID.log_likelihood(cosmo, baryons)


def prior(count: int) -> None:
    """A fifth of the points are corners."""
    unit = np.random.default_rng(0).random((count, len(BOX)))
    unit[::5] = unit[::5].round()
    (low, high), outcomes = np.array(list(BOX.values())).T, Counter()
    with jax.enable_x64(True):
        both = jax.jit(jax.value_and_grad(log_likelihood))
        for x in low * (1 - unit) + high * unit:
            value, gradient = both(x)
            try:
                agrees = np.isclose(log_likelihood(x), value, rtol=1e-4)
                outcome = "finite" if agrees and np.isfinite(gradient).all() else "FAULT"
            except OutOfRangeError as error:
                outcome = (
                    f"rejected for {str(error).split(' = ')[0]}" if value == -np.inf else "FAULT"
                )
            outcomes[outcome] += 1
            if outcome == "FAULT":
                print("Fault at", x.tolist(), value, gradient)
    print(dict(outcomes))


def memory(steps: int) -> None:
    """The resident size after each tenth of the steps."""
    points, sizes = harness.points(), []
    for _ in range(10):
        for point in islice(points, steps // 10):
            EUCLID.log_likelihood(*point)
        sizes.append(round(psutil.Process().memory_info().rss / 2**20))
    print(f"MB over {steps} steps: {sizes}")


if __name__ == "__main__":
    if sys.argv[1:] != ["memory"]:
        prior(10_000)
    if sys.argv[1:] != ["prior"]:
        memory(100_000)
