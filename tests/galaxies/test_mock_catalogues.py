"""The mock catalogues, against TreeCorr and quadrature, and the example that fits them."""

import re
import sys

import numpy as np
import pytest
import treecorr
from helpers import shell, worst

from bcm_likelihood.cli.main import main
from emulator_core import InputError, Row
from emulator_core.lensing.triangle_grid import Resolution, Span, TriangleGrid
from emulator_core.statistics.filters import second_order_filters
from emulator_core.statistics.map3 import map3_filters
from measurement import Galaxies
from measurement.galaxies.mocks import GaussianShear, RaggedField, RandomHaloes, sheared

HALOES = RandomHaloes(
    np.array([3e-3, 1e-3]), np.array([4.0, 8.0]), np.array([[0.08, 0.04], [0.02, 0.05]])
)


def test_the_closed_forms_equal_the_integrals_over_the_spectra():
    radii = (3.0, 6.0, 10.0)
    map2, map3 = HALOES.expected([Row("map2", (1, 2), (6.0,)), Row("map3", (1, 2, 2), radii)])
    ell, measure, (weights,) = second_order_filters([("map2", (6.0,))], 1)
    assert worst(map2, weights * measure @ HALOES.spectrum(ell, (1, 2))) < 1e-6
    grid = TriangleGrid.spanning(Span.of([radii], 3), Resolution(6, 2, 4, 4), 3)
    sides, measure = grid.triangles()
    bispectrum = HALOES.amplitude[[0, 1, 1]].prod(axis=0) @ HALOES.lenses().bispectrum(sides)
    assert worst(map3, map3_filters([radii], sides) * measure @ bispectrum) < 1e-4


@pytest.mark.parametrize("is_gaussian", [False, True])
def test_treecorr_finds_the_input_around_the_pole(is_gaussian):
    rng = np.random.default_rng(0)
    galaxies = RaggedField(60, rng, centre=(10, 88)).galaxies([0.025, 0.025], rng)
    gaussian = GaussianShear(galaxies, HALOES.spectrum, 3000)
    found = []
    for _ in range(20):
        shear = gaussian(rng) if is_gaussian else HALOES.shear(galaxies, rng)
        columns = {"ra": galaxies.ra, "dec": galaxies.dec, "g1": shear.real, "g2": shear.imag}
        pair = [
            treecorr.Catalog(
                **{name: x[galaxies.bins == number] for name, x in columns.items()},
                ra_units="deg",
                dec_units="deg",
            )
            for number in (1, 2)
        ]
        counter = treecorr.GGCorrelation(min_sep=3, max_sep=27, nbins=2, sep_units="arcmin")
        counter.process(*pair, num_threads=1)
        found.append([counter.xip[0], counter.xim[1]])
    rows = [Row("xi_plus", (1, 2), (3, 9)), Row("xi_minus", (1, 2), (9, 27))]
    assert worst(np.mean(found, axis=0), HALOES.expected(rows)) < 0.05


def test_the_field_has_its_holes_depth_and_noise():
    rng = np.random.default_rng(1)
    field = RaggedField(400, rng, centre=(40, 0))
    depth = field.depth(*rng.uniform([20, -20], [60, 20], (200_000, 2)).T)
    assert worst((depth > 0).mean() * 1600, 400 * 0.85) < 0.04
    assert worst(np.log(depth[depth > 0]).std(), 0.3) < 0.1
    galaxies = field.galaxies(0.02, rng)
    assert worst(len(galaxies), 0.02 * 3600 * 340) < 0.06
    noisy = sheared(galaxies, np.zeros(len(galaxies), complex), 0.3, rng)
    assert worst(noisy.noise(), 0.09 / len(galaxies)) < 0.03


def test_a_gaussian_field_must_be_small():
    ra = np.linspace(0, 40, 50)
    with pytest.raises(InputError, match="reach 12 degrees"):
        GaussianShear(Galaxies(ra, 0 * ra, 0 * ra, 0 * ra), HALOES.spectrum, 100)


@pytest.mark.slow
@pytest.mark.parametrize(("kind", "rows"), [("gaussian", 33), ("haloes", 6)])
def test_the_example(tmp_path, kind, rows):
    assert main(["examples", str(tmp_path)]) == 0
    result = shell(sys.executable, "mock_survey.py", kind, "6", cwd=tmp_path)
    assert result.returncode == 0, result.stderr
    means = np.array(re.findall(r"arcmin: (\S+) \+- (\S+)", result.stdout), float)
    assert len(means) == rows
    assert worst(np.average(means[:, 0], weights=means[:, 1] ** -2), 1) < 0.12
    if kind == "gaussian":
        assert abs(float(re.search(r"off by (\S+)", result.stdout)[1])) < 1.3
