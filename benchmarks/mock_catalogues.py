"""The catalogue estimator and its analytic covariance, against mocks whose statistics are known.

    python benchmarks/mock_catalogues.py FOLDER [MOCKS [CASE ...]]

The ragged field has 25 deg^2, 15% of it in holes of 3 to 20 arcmin, and 30% scatter in depth.
The measured vectors stay in FOLDER, so a second run adds only those that are missing.
"""

import sys
from pathlib import Path
from typing import NamedTuple

import numpy as np
from tqdm import tqdm

from emulator_core._jax.arrays import Floats
from emulator_core.covariance.analytic import analytic_covariance
from emulator_core.covariance.footprint import Footprint
from emulator_core.covariance.observed import Observed
from emulator_core.datasets.rows import Edges, Row, all_rows
from emulator_core.lensing.range_weights import range_span, range_weights
from emulator_core.lensing.triangle_grid import Resolution, TriangleGrid
from measurement import Galaxies
from measurement.footprints import footprint_of_galaxies
from measurement.galaxies.mocks import GaussianShear, RaggedField, RandomHaloes, sheared
from measurement.galaxies.moments import Estimator

sys.path.append(str(Path(__file__).parents[1] / "tests"))
from sky_mocks import Agreement

XI = [5, 10, 20, 40, 80]
RANGE = tuple(np.geomspace(8, 50, 8).tolist())


class Case(NamedTuple):
    """A kind of mock, and what is measured on it."""

    haloes: bool
    sigma_e: float
    n_bins: int
    map3: list[float] | None
    map3_range: Edges | None = None


CASES = {
    "gaussian": Case(False, 0.06, 1, [5, 12]),
    "haloes": Case(True, 0.06, 1, [5, 12]),
    "haloes_range": Case(True, 0.06, 2, [6, 12], RANGE),
    "noise_range": Case(False, 1.0, 1, [6, 12], RANGE),
    "gaussian_no_noise": Case(False, 0.0, 2, None),
}


def expected(haloes: RandomHaloes, rows: list[Row], case: Case) -> Floats:
    """The mean of the rows. A limited range takes the theory's own weights of the bispectrum."""
    values = haloes.expected(rows)
    for index, row in enumerate(rows):
        if row.statistic == "map3" and case.map3_range:
            span = range_span([row.scales], case.map3_range, 1)
            grid = TriangleGrid.spanning(span, Resolution(6, 2, 4, 4), 2)
            (weights,) = range_weights([row.scales], case.map3_range, None, grid, span)
            kernel = haloes.amplitude[np.array(row.bins) - 1].prod(axis=0)
            values[index] = kernel @ haloes.lenses().bispectrum(grid.triangles()[0]) @ weights
    return values * [case.haloes or row.statistic != "map3" for row in rows]


def run(name: str, folder: Path, count: int) -> None:
    """Print the means and the errors of one case."""
    case, rng = CASES[name], np.random.default_rng(1)
    galaxies = RaggedField(25, rng).galaxies([0.25 / case.n_bins] * case.n_bins, rng)
    amplitude = np.array([[0.08, 0.04], [0.04, 0.05]])[: case.n_bins]
    haloes = RandomHaloes(np.array([3e-3, 6e-4]), np.array([5.0, 12.0]), amplitude)
    gaussian = GaussianShear(galaxies, haloes.spectrum, 7000)
    rows = all_rows(case.n_bins, {"xi_plus": XI, "xi_minus": XI, "map2": [5, 10, 20]})
    rows += all_rows(case.n_bins, {"map3": case.map3})
    # Coarse settings are four times faster, and do not change the scatter.
    estimator = Estimator(rows, case.map3_range, multipoles=16, accuracy=0.5)

    def mock(seed: int) -> Galaxies:
        rng = np.random.default_rng([2, seed])
        shear = haloes.shear(galaxies, rng) if case.haloes else gaussian(rng)
        return sheared(galaxies, shear, case.sigma_e, rng)

    path = folder / f"{name}.npy"
    vectors = list(np.load(path)) if path.exists() else []
    for seed in tqdm(range(len(vectors), count), name):
        vectors.append(estimator.measure(mock(seed)).vector)
        np.save(path, vectors)
    sample = np.array(vectors)

    own = footprint_of_galaxies(mock(0))
    lenses = haloes.lenses() if case.haloes else None
    print(f"{name}: {len(sample)} mocks of {len(galaxies)} galaxies, {len(rows)} rows")
    for label, footprint in [("own", own), ("disc", Footprint.disc(own.area, own.noise))]:
        observed = Observed(haloes.spectrum, footprint, map3_range=case.map3_range)
        print(
            f"  {label}:", Agreement.of(rows, sample, analytic_covariance(rows, observed, lenses))
        )
    truth = expected(haloes, list(rows), case)
    offset, error = sample.mean(axis=0) - truth, sample.std(axis=0) / np.sqrt(len(sample))
    print(f"  the mean is within {np.abs(offset / error).max():.1f} sigma of the theory")
    for statistic in ("map2", "map3"):
        known = [i for i, row in enumerate(rows) if row.statistic == statistic and truth[i]]
        if known and case.sigma_e < 1:
            ratios = (sample[:, known] / truth[known]).mean(axis=1)
            spread = ratios.std() / np.sqrt(len(ratios))
            print(f"  {statistic} is {ratios.mean():.3f} +- {spread:.3f} of it, over all rows")


if __name__ == "__main__":
    Path(sys.argv[1]).mkdir(exist_ok=True)
    for name in sys.argv[3:] or CASES:
        run(name, Path(sys.argv[1]), int(sys.argv[2]) if sys.argv[2:] else 400)
