"""Every statistic and its gradient over the published priors, and memory over a long chain.

python benchmarks/sturdiness.py [prior | memory] [--points 2500] [--gravity NAME] [--no-baryons]
"""

import harness  # isort: skip

import argparse
import warnings
from collections import Counter
from itertools import islice

import jax
import jax.numpy as jnp
import numpy as np
import psutil

from bcm_likelihood import Likelihood
from emulator_core import (
    Baryons,
    ExtrapolationWarning,
    LensingModel,
    OutOfRangeError,
    Sources,
    cosmology_from,
)
from emulator_core.baryons.parameters import PAPER_BARYON_BOX
from emulator_core.cosmology.parameters import SPECIES
from emulator_core.cosmology.published_priors import PUBLISHED, draw
from emulator_core.lensing.prediction import Prediction


def deep_survey(gravity: str | None) -> LensingModel:
    """All statistics of three bins, with sources to z = 5."""
    z, edges, radii = np.linspace(0, 5, 251), np.geomspace(1, 100, 6), [2, 8, 32]
    sources = harness.binned(Sources(z, z**2 * np.exp(-((z / 0.8) ** 1.2))), 3)
    correlations = dict.fromkeys(["xi_kappa", "xi_plus", "xi_minus"], edges)
    options = {"gravity": gravity} if gravity else {}
    return LensingModel(sources, **correlations, map2=radii, map3=radii, **options)


def priors(model: LensingModel, count: int, *, with_baryons: bool) -> None:
    """Print the share of each prior that is finite, marked as extrapolated, and rejected."""

    def predict(values: tuple[dict, dict], species: int) -> Prediction:
        cosmo = cosmology_from(**values[0], num_massive_neutrinos=species)
        return model.predict(cosmo, Baryons(**values[1]) if with_baryons else None)

    def total(values: tuple[dict, dict], species: int) -> jax.Array:
        return jnp.log(jnp.abs(predict(values, species).vector)).sum()

    both = jax.jit(jax.value_and_grad(total), static_argnums=1)

    def outcome(values: tuple[dict, dict], species: int) -> str:
        with jax.enable_x64(True):
            value, gradient = jax.tree.map(float, both(values, species))
        try:
            prediction = predict(values, species)
        except OutOfRangeError as error:
            return f"rejected for {error.quantity}" if np.isnan(value) else "FAULT"
        agrees = np.isclose(np.log(np.abs(prediction.vector)).sum(), value, rtol=0, atol=1e-4)
        if not (agrees and np.isfinite(jax.tree.leaves(gradient)).all()):
            return "FAULT"
        return "finite, marked" if prediction.extrapolated else "finite"

    for name, box in PUBLISHED.items():
        outcomes = Counter()
        for values in zip(draw(box, count), draw(PAPER_BARYON_BOX, count, seed=1), strict=True):
            found = outcome(values, int(values[0].pop(SPECIES, 1)))
            outcomes[found] += 1
            if found == "FAULT":
                print("Fault at", values)
        print(f"{name}: " + "; ".join(f"{n / count:.1%} {x}" for x, n in sorted(outcomes.items())))


def memory(steps: int) -> None:
    """The resident size after each tenth of the steps."""
    euclid, points, sizes = Likelihood.from_file("euclid_dr1"), harness.points(), []
    for _ in range(10):
        for point in islice(points, steps // 10):
            euclid.log_likelihood(*point)
        sizes.append(round(psutil.Process().memory_info().rss / 2**20))
    print(f"MB over {steps} steps: {sizes}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("only", nargs="?", choices=["prior", "memory"])
    parser.add_argument("--points", type=int, default=2500, help="for each prior")
    parser.add_argument("--gravity")
    parser.add_argument("--no-baryons", action="store_true")
    given = parser.parse_args()
    warnings.simplefilter("ignore", ExtrapolationWarning)
    if given.only != "memory":
        priors(deep_survey(given.gravity), given.points, with_baryons=not given.no_baryons)
    if given.only != "prior":
        memory(100_000)
