"""`bcm train` with JAX beside CosmoPower, on one table and one core: training.py PYTHON.

PYTHON is an interpreter that has CosmoPower.
"""

import harness  # noqa: F401  # isort: skip

import sys
import time

import numpy as np

from emulator_core.baryons.ranges import PAPER_BOX
from emulator_core.training import learning
from emulator_core.training.halo_nodes import halo_samples


def main(python: str) -> None:
    """Train S on 1000 of 1200 halo-model nodes, as many as the paper has."""
    samples = halo_samples([PAPER_BOX], 1200, 0.1, np.random.default_rng(0))["S"]
    training, held_out = samples.split(1 / 6)
    backends = {
        "JAX": lambda: learning.learn(training),
        "CosmoPower": lambda: learning.learn_with_cosmopower(training, python, 1000),
    }
    lines = []
    for name, train in backends.items():
        start = time.perf_counter()
        network = train()
        seconds = time.perf_counter() - start
        accuracy = learning.assessed(network, samples.bounds(), {"S": held_out}).accuracy["S"]
        lines.append(f"{name}: {seconds:.0f} s; held-out errors {accuracy}")
    print(*lines, sep="\n")


if __name__ == "__main__":
    main(*sys.argv[1:])
