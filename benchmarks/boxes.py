"""Operations on particles: how their time grows, and how right they are. About ten minutes.

python benchmarks/boxes.py [time] [halo-model] [rescaling]
"""

import harness  # isort: skip

import sys
import time
from dataclasses import replace
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np

from emulator_core import Baryons, Cosmology
from measurement import HaloBox, Painting, toy_box

ROOT = Path(__file__).parents[1]
sys.path.append(str(ROOT / "tests"))
import nfw_boxes  # noqa: E402
import particle_mesh  # noqa: E402
from helpers import STRONG  # noqa: E402

COSMO, FIDUCIAL = Cosmology(**harness.COSMOLOGY), Baryons(**harness.BARYONS)


def times(count: int) -> list[float]:
    """Nanoseconds for each particle, at one particle per (0.5 Mpc/h)^3, painted on 256^3."""
    particles, haloes = toy_box(COSMO, 0, count ** (1 / 3) / 2, count)
    start = time.perf_counter()
    box = HaloBox.of(particles, haloes, COSMO, 0)
    seconds = [time.perf_counter() - start, harness.seconds(lambda: box.baryonified(FIDUCIAL), 2)]
    for painting in map(Painting, ("cic", "tsc")):
        seconds.append(harness.seconds(lambda: painting.paint(particles, 256, 1, 0.0), 2))
    return [round(1e9 * x / count) for x in seconds]


def halo_model() -> None:
    """S and R of baryonified particles over the halo model's, for the same haloes."""
    figure, (left, right) = plt.subplots(1, 2, figsize=(9, 3.4), layout="constrained")
    cases = {
        "Table 4, z = 0": (0, FIDUCIAL),
        "strong, z = 0": (0, STRONG),
        "strong, z = 1": (1, STRONG),
    }
    for label, case in cases.items():
        spectra, (s, r), (s_model, r_model) = nfw_boxes.compare(*case, 80, 2_000_000, 3, 128)
        good = spectra.above_noise
        errors = np.percentile(np.abs(r / r_model - 1)[good], [68, 95, 100])
        print(f"{label}: S {np.abs(s / s_model - 1).max():.2%}; R", *(f"{x:.2%}" for x in errors))
        (line,) = left.semilogx(spectra.k, s_model, label=label)
        left.plot(spectra.k, s, "o", color=line.get_color())
        right.plot(r_model[good], r[good], ".")
    left.set(xlabel="k [h/Mpc]", ylabel="S: particles (dots), halo model (lines)")
    right.set(xlabel="R, halo model", ylabel="R, particles")
    right.axline((1, 1), slope=1, color="k", lw=0.5)
    left.legend()
    figure.savefig(ROOT / "docs/figures/particles.png", dpi=110)


def rescaling() -> None:
    """The worst error in P to k = 1 h/Mpc against a run of the target, from TheOne."""
    targets = [
        ({"Omega_m": 0.279, "Omega_b": 0.046, "sigma8": 0.82, "h": 0.7, "n_s": 0.97}, 0.0),
        ({"Omega_m": 0.25, "Omega_b": 0.04, "sigma8": 0.8}, 0.0),
        ({"Omega_m": 0.25, "Omega_b": 0.04, "sigma8": 0.8}, 1.0),
        ({"Omega_m": 0.40, "Omega_b": 0.04, "sigma8": 0.73}, 0.0),
        ({"Omega_m": 0.23, "Omega_b": 0.06, "sigma8": 0.8}, 0.0),
        ({"Omega_m": 0.26, "Omega_b": 0.05, "sigma8": 0.75, "h": 0.74, "n_s": 0.94}, 0.2),
        ({"Omega_m": 0.35, "Omega_b": 0.055, "sigma8": 0.85, "h": 0.62, "n_s": 1.0}, 0.0),
    ]
    for changes, z in targets:
        target = replace(particle_mesh.THE_ONE, **changes)
        _, *errors = particle_mesh.compare(target, z, 200.0, 128, 15, seed=1)
        print(
            changes,
            f"z = {z}:",
            "{:.1%}, or {:.1%} uncorrected".format(*np.abs(errors).max(axis=1)),
        )


if __name__ == "__main__":
    wanted = sys.argv[1:] or ["time", "halo-model", "rescaling"]
    if "time" in wanted:
        times(10**5)
        for number in (10**6, 3 * 10**6, 10**7):
            print(f"{number:.0e} particles, ns each for search, feedback, CIC, TSC:", times(number))
    if "halo-model" in wanted:
        halo_model()
    if "rescaling" in wanted:
        rescaling()
