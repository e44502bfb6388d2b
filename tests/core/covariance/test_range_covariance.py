"""The analytic covariance of a Map3 of limited range, and of one on pixels of its own."""

from dataclasses import replace

import numpy as np
import pytest
from helpers import reference, worst

from bcm_likelihood import Likelihood, load_data
from bcm_likelihood.surveys.survey import Survey
from emulator_core import DataSet, Row
from emulator_core.covariance.analytic import analytic_covariance
from emulator_core.covariance.footprint import Footprint
from emulator_core.covariance.observed import Observed
from emulator_core.datasets.rows import all_rows
from measurement.galaxies.mocks import RandomHaloes

HALOES = RandomHaloes(
    np.array([3e-3, 6e-4]), np.array([5.0, 12.0]), np.array([[0.08, 0.04], [0.02, 0.05]])
)


def covariance(rows, **options):
    observed = Observed(HALOES.spectrum, Footprint.disc(20_000, np.array([0.02, 0.04])), **options)
    return analytic_covariance(rows, observed, HALOES.lenses())


@pytest.mark.slow
def test_a_wide_range_has_the_covariance_of_the_complete_map3():
    rows = list(all_rows(2, {"xi_minus": [10, 20], "map2": [8]}))
    for bins in [(1, 1, 1), (1, 2, 2), (2, 1, 2)]:
        rows += [Row("map3", bins, (8.0, 8.0, 8.0)), Row("map3", bins, (8.0, 8.0, 14.0))]
    complete = covariance(rows)
    summed = covariance(rows, map3_range=tuple(np.geomspace(0.3, 140, 61)))
    sigma = np.outer(*[np.sqrt(np.diag(complete))] * 2)
    assert np.abs(complete / sigma)[:6, 6:].max() > 0.5
    assert np.abs((summed - complete) / sigma).max() < 0.02


def test_each_order_has_its_own_pixels():
    rows = all_rows(2, {"map2": [6], "map3": [6]})
    none, both = covariance(rows), covariance(rows, nside=256, map3_nside=256)
    mixed = covariance(rows, map3_nside=256)
    assert np.diag(both / none).max() < 0.8
    np.testing.assert_allclose(mixed[:3, :3], none[:3, :3])
    np.testing.assert_allclose(mixed[3:, 3:], both[3:, 3:])
    assert (both[:3, 3:] < mixed[:3, 3:]).all()
    assert (mixed[:3, 3:] < none[:3, 3:]).all()


def test_analytic_applies_map3_nside(tmp_path):
    given = {"area_deg2": 1000, "galaxies_per_arcmin2": 300, "sigma_e_per_component": 0.3}
    given["covariance"] = "gaussian"
    survey = Survey.from_settings(given | {"map3": [4], "accuracy": 1})
    data = DataSet(survey.sources, survey.rows, np.ones(1), np.eye(1), map3_nside=512)
    data.save(tmp_path / "own.npz")
    replace(data, nside=512).save(tmp_path / "all.npz")
    replace(data, map3_nside=None).save(tmp_path / "none.npz")
    own, everywhere, none = (
        load_data({"files": tmp_path / f"{name}.npz", "analytic": given}).covariance
        for name in ("own", "all", "none")
    )
    assert worst(own, everywhere) < 1e-9
    assert own < 0.5 * none


@pytest.mark.slow
def test_a_mock_of_limited_range_is_fitted_by_its_own_point():
    bins = {"min": 8, "max": 80, "bins": 9}
    given = {"xi_plus": bins, "map3": [14], "map3_range": bins, "accuracy": 1}
    survey = Survey.from_settings(given)
    data = survey.mock()
    assert len(data.map3_range) == 10
    assert 0.1 < data.covariance[0, -1] / np.sqrt(np.diag(data.covariance)[[0, -1]].prod()) < 0.9
    assert Likelihood(data).chi2(*survey.point) < 1e-6


@pytest.mark.slow
def test_des_y3_map3_has_the_errors_of_its_mocks():
    folder = reference("des_y3")
    given = {
        "files": folder / "map3.fits",
        "sources": {"file": folder / "xipm.fits", "table": "nz_source"},
        "map3_range": {"min": 0.5, "max": 80, "bins": 20, "cut": 8},
        "map3_nside": 1024,
    }
    # At this area xi+- has the variances of the same mocks; the point is theirs too.
    analytic = {
        "area_deg2": 3450,
        "galaxies_per_arcmin2": [1.476, 1.479, 1.484, 1.461],
        "sigma_e_per_component": [0.243, 0.262, 0.259, 0.301],
        "cosmology": {"Omega_m": 0.26, "sigma8": 0.84, "h": 0.6736, "n_s": 0.9649},
        "baryons": None,
    }
    mocks, ours = (load_data(x).covariance for x in (given, given | {"analytic": analytic}))
    ratios = np.sqrt(np.diag(mocks) / np.diag(ours)).reshape(20, 4)
    assert worst(ratios.mean(axis=0), 1) < 0.12
    assert worst(np.trace(np.linalg.solve(ours, mocks)), 80) < 0.15
