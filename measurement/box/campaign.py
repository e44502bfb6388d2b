"""From snapshots to training tables of S and R (Sects. 2-4 of the paper), and of P and B."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np
from scipy.stats import qmc

from emulator_core._jax.arrays import Floats
from emulator_core.baryons.networks.samples import write_table
from emulator_core.baryons.parameters import BARYON_BOX, Baryons
from emulator_core.cosmology.parameters import Cosmology
from measurement.box.estimator import BispectrumEstimator
from measurement.box.gravity_campaign import Box, Geometry, Run, write_gravity_tables
from measurement.box.halo_box import HaloBox
from measurement.box.painting import Painting
from measurement.box.particles import Particles
from measurement.box.rescaling import Scaling, match, require_match, rescaled
from measurement.box.spectra import BoxSpectra
from measurement.box.universe import Moment
from measurement.jobs import Arrays, Results, on_first_rank

#: What rescaling can vary.
COSMOLOGICAL = ("Omega_m", "Omega_b", "sigma8", "h", "n_s", "w0", "wa")
TABLES = {"S": "s_table.npz", "R": "r_table.npz"}
#: The box's matter is cold, so a response must be asked at a sampler's cold values.
_COLUMN_NAMES = {"Omega_m": "Omega_cold", "sigma8": "sigma8_cold"}


def latin_hypercube(
    ranges: Mapping[str, tuple[float, float]], count: int, seed: int
) -> dict[str, Floats]:
    """``count`` nodes, whose values of each parameter are evenly spaced from end to end."""
    middles = qmc.LatinHypercube(len(ranges), scramble=False, rng=seed).random(count)
    steps = np.floor(middles * count).astype(int).T
    return {x: np.linspace(*ranges[x], count)[i] for x, i in zip(ranges, steps, strict=True)}


def _spectra(arrays: Arrays, kind: str) -> BoxSpectra:
    names = BoxSpectra.__dataclass_fields__
    return BoxSpectra(**{name: arrays[f"{kind}_{name}"] for name in names})


@dataclass(frozen=True)
class Campaign:
    """What to measure.

    Attributes:
        cosmo: That of the simulation.
        runs: Its snapshots.
        nodes: For each node, five to seven baryon parameters, z, and any of `COSMOLOGICAL`.
        estimator: Gives the estimator of the box once that is stretched by a factor.
        geometry: That of the estimator of the box itself.
        painting: How the particles are painted.
        tolerance: The largest rms mismatch of sigma(R) that a rescaling may have.
    """

    cosmo: Cosmology
    runs: Sequence[Run]
    nodes: Mapping[str, Floats]
    estimator: Callable[[float], BispectrumEstimator]
    geometry: Geometry
    painting: Painting
    tolerance: float

    def _target(self, node: int) -> tuple[Cosmology, float]:
        varied = {x: self.nodes[x][node] for x in COSMOLOGICAL if x in self.nodes}
        return replace(self.cosmo, **varied), float(self.nodes["z"][node])

    def _scalings(self) -> list[Scaling]:
        """The best snapshot for each node, and how it is stretched."""
        originals = [Moment.of(self.cosmo, z) for z in sorted({run.z for run in self.runs})]
        targets = [Moment.of(*self._target(node)) for node in range(len(self.nodes["z"]))]
        scalings = [match(originals, target) for target in targets]
        worst = int(np.argmax([scaling.mismatch for scaling in scalings]))
        require_match(scalings[worst], targets[worst], self.tolerance)
        return scalings

    def run(self, folder: Path, settings: Mapping[str, Any]) -> None:
        """Measure what ``folder`` still lacks, and write its tables. Call it on every rank.

        ``settings`` must hold all that the results depend on.
        """
        self.estimator(1.0).require_memory(painted=True)
        scalings = on_first_rank(self._scalings)
        tasks = {
            f"node_{node}_run_{index}": (node, index)
            for index, run in enumerate(self.runs)
            for node, scaling in enumerate(scalings)
            if scaling.z == run.z
        }
        results, loaded = Results(folder / "nodes", settings), dict[int, HaloBox]()

        @lru_cache(maxsize=1)
        def gravity(index: int, *target: Any) -> tuple[HaloBox, BoxSpectra]:
            if index not in loaded:
                loaded.clear()
                loaded[index] = self.runs[index].load()
            box = loaded[index]
            if target != (self.cosmo, self.runs[index].z):
                box = rescaled(box, *target, tolerance=self.tolerance)
            return box, measure(box.particles, index)

        def measure(particles: Particles, index: int) -> BoxSpectra:
            stretch = particles.box_size / loaded[index].particles.box_size
            return self.estimator(stretch).of_particles(particles, self.painting)

        def compute(task: str) -> Arrays:
            node, index = tasks[task]
            box, before = gravity(index, *self._target(node))
            baryons = Baryons({x: self.nodes[x][node] for x in BARYON_BOX if x in self.nodes})
            both = {"gravity": before, "baryons": measure(box.baryonified(baryons), index)}
            return {f"{x}_{name}": y for x in both for name, y in vars(both[x]).items()}

        def check(share: Sequence[str]) -> None:
            for index in sorted({tasks[task][1] for task in share}):
                self.runs[index].check()

        results.complete(list(tasks), compute, check)
        by_node: list[list[str]] = [[] for _ in scalings]
        for task, (node, _) in tasks.items():
            by_node[node].append(task)
        on_first_rank(lambda: self._write_tables(folder, results, by_node, settings))
        on_first_rank(
            lambda: write_gravity_tables(folder, self._boxes(results, by_node, scalings), settings)
        )

    def _boxes(
        self, results: Results, tasks: list[list[str]], scalings: list[Scaling]
    ) -> list[Box]:
        """The gravity-only ones. Nodes that differ only in their baryons share one."""
        targets = {self._target(node): node for node in range(len(tasks))}
        return [
            Box(
                *target,
                self.geometry.stretched(scalings[node].length),
                [_spectra(results[task], "gravity") for task in tasks[node]],
            )
            for target, node in targets.items()
        ]

    def _write_tables(
        self, folder: Path, results: Results, tasks: list[list[str]], settings: Mapping[str, object]
    ) -> None:
        def ratios(runs: list[Arrays]) -> dict[str, dict[str, object]]:
            a, b = (BoxSpectra.mean([_spectra(x, y) for x in runs]) for y in ("gravity", "baryons"))
            sides = dict(zip(("k1", "k2", "k3"), a.k_eff.T, strict=True))
            noisy = ~(a.above_noise & b.above_noise)
            return {
                "S": {"S": b.power / a.power, "k": a.k, "mask": np.minimum(a.power, b.power) <= 0},
                "R": {"R": b.bispectrum / a.bispectrum, **sides, "mask": noisy},
            }

        nodes = [ratios([results[task] for task in runs]) for runs in tasks]
        shared = {_COLUMN_NAMES.get(name, name): values for name, values in self.nodes.items()}
        shared["node"] = np.arange(len(nodes), dtype=float)
        for symbol, name in TABLES.items():
            columns = {x: np.array([node[symbol][x] for node in nodes]) for x in nodes[0][symbol]}
            if columns[symbol].size:
                write_table(folder / name, shared | columns, settings)
