"""From snapshots to tables of the gravity-only P and B, for a correction to be learned from."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np

from emulator_core._jax.arrays import Floats
from emulator_core.cosmology.parameters import Cosmology
from emulator_core.training.simulated_spectra import WAVES, shell_columns, write_spectra
from measurement.box.estimator import BispectrumEstimator
from measurement.box.halo_box import HaloBox
from measurement.box.painting import Painting
from measurement.box.particles import ParticleSource
from measurement.box.spectra import BoxSpectra
from measurement.jobs import Results, on_first_rank

GRAVITY_TABLES = {"P": "p_table.npz", "B": "b_table.npz"}


class Run(NamedTuple):
    """One snapshot of one simulation. Runs at the same redshift are averaged."""

    z: float
    check: Callable[[], object]
    particles: Callable[[], ParticleSource]
    load: Callable[[], HaloBox]


class Geometry(NamedTuple):
    """The side of a box in Mpc/h, and the edges of the shells of B and of P in h/Mpc."""

    box_size: float
    k_edges: Floats
    power_edges: Floats

    def stretched(self, factor: float) -> "Geometry":
        """That of the same modes in a box that is larger by ``factor``."""
        return Geometry(self.box_size * factor, self.k_edges / factor, self.power_edges / factor)


class Box(NamedTuple):
    """The gravity-only spectra of the ``runs`` of one cosmology and redshift."""

    cosmo: Cosmology
    z: float
    geometry: Geometry
    runs: Sequence[BoxSpectra]

    def columns(self) -> dict[str, dict[str, object]]:
        """Those of the tables of P and of B. The modes of all runs count."""
        mean, count = BoxSpectra.mean(self.runs), len(self.runs)
        shared = self.cosmo.numbers() | self.cosmo.choices()
        shared |= {"z": self.z, "box_size": self.geometry.box_size}
        power = {"P": mean.power, "P_noise": mean.power_noise, "n_modes": count * mean.n_modes}
        power |= shell_columns("k", mean.k, self.geometry.power_edges)
        bispectrum = {
            "B": mean.bispectrum,
            "P_noise": np.interp(mean.k_eff[:, 2], mean.k, mean.power_noise),
            "n_triangles": count * mean.n_triangles.astype(float),
        }
        for name, side in zip(WAVES["B"], mean.k_eff.T, strict=True):
            bispectrum |= shell_columns(name, side, self.geometry.k_edges)
        return {"P": {**shared, **power}, "B": {**shared, **bispectrum}}


def write_gravity_tables(
    folder: Path, boxes: Sequence[Box], settings: Mapping[str, object]
) -> None:
    """Write `GRAVITY_TABLES`, with arrays as [box] or [box, bin]."""
    every = [box.columns() for box in boxes]
    for symbol, name in GRAVITY_TABLES.items():
        columns = {x: np.array([box[symbol][x] for box in every]) for x in every[0][symbol]}
        if columns[symbol].size:
            write_spectra(folder / name, columns, settings)


@dataclass(frozen=True)
class GravityCampaign:
    """Measures each snapshot as it is, without haloes, rescaling or baryons.

    Attributes:
        cosmo: That of the simulation.
        runs: Its snapshots.
        estimator: Gives the estimator of the box once that is stretched by a factor.
        geometry: That of the estimator of the box itself.
        painting: How the particles are painted.
    """

    cosmo: Cosmology
    runs: Sequence[Run]
    estimator: Callable[[float], BispectrumEstimator]
    geometry: Geometry
    painting: Painting

    def run(self, folder: Path, settings: Mapping[str, object]) -> None:
        """Measure what ``folder`` still lacks, and write its tables. Call it on every rank."""
        estimator = self.estimator(1.0)
        estimator.require_memory(painted=True)
        tasks = {f"run_{index}": run for index, run in enumerate(self.runs)}
        results = Results(folder / "nodes", settings)

        def check(share: Sequence[str]) -> None:
            for task in share:
                tasks[task].check()

        def box(z: float) -> Box:
            runs = [BoxSpectra(**results[task]) for task, run in tasks.items() if run.z == z]
            return Box(self.cosmo, z, self.geometry, runs)

        results.complete(
            list(tasks),
            lambda task: vars(estimator.of_particles(tasks[task].particles(), self.painting)),
            check,
        )
        redshifts = sorted({run.z for run in self.runs})
        on_first_rank(lambda: write_gravity_tables(folder, [box(z) for z in redshifts], settings))
