"""Footprints from maps and from galaxies, and what they do to the analytic covariance."""

import healpy as hp
import numpy as np
import pytest
from helpers import worst
from scipy.spatial import KDTree
from scipy.special import j0
from sky_mocks import Skies, ragged_weights

from bcm_likelihood import load_data
from bcm_likelihood.surveys.survey import Survey
from emulator_core import InputError
from emulator_core.covariance.analytic import analytic_covariance
from emulator_core.covariance.footprint import Footprint
from emulator_core.covariance.observed import Observed
from emulator_core.datasets.rows import all_rows
from emulator_core.statistics.filters import ARCMIN
from measurement import Galaxies
from measurement.footprints import footprint_of_depth, footprint_of_galaxies, footprint_of_maps
from measurement.galaxies.mocks import RaggedField, sheared
from measurement.sky.pixels import pixel_size


def no_signal(ell, _):
    return 0 * ell


@pytest.mark.slow
def test_the_noise_of_xi_is_that_of_the_galaxies_own_pairs():
    rng, edges = np.random.default_rng(0), np.array([10.0, 14, 40, 56, 110, 154])
    # The second bin covers another field, with other holes, and overlaps the first.
    fields = [RaggedField(30, rng, centre=(ra, -50)).galaxies(0.1, rng) for ra in (30, 32)]
    ra, dec, w = (np.concatenate([getattr(x, y) for x in fields]) for y in ("ra", "dec", "weights"))
    bins = np.repeat([1, 2], [len(x) for x in fields])
    galaxies = sheared(Galaxies(ra, dec, 0 * ra, 0 * ra, w, bins), 0j * ra, [0.2, 0.3], rng)
    rows = all_rows(2, {"xi_plus": edges})
    observed = Observed(no_signal, footprint_of_galaxies(galaxies))
    found = np.diag(analytic_covariance(rows, observed, None)).reshape(3, -1)

    # Schneider et al. (2002): Sum (w |e|)^2 (w |e|)'^2 / 2 (Sum w w')^2, over distinct pairs.
    points, squares = hp.ang2vec(ra, dec, lonlat=True), np.abs(w * galaxies.shear) ** 2
    for variance, (i, j) in zip(found, [(1, 1), (1, 2), (2, 2)], strict=True):
        a, b = bins == i, bins == j
        count = KDTree(points[a]).count_neighbors
        above, below = (
            np.diff(count(KDTree(points[b]), edges * ARCMIN, weights=(x[a], x[b])))
            for x in (squares, w)
        )
        exact = above / below**2 * (1 if i == j else 0.5)
        assert worst(variance[::2], exact[::2]) < 0.05


def test_the_signal_of_xi_kappa_has_the_exact_covariance_of_its_pixels():
    depth, size, edges = ragged_weights(256, 90), pixel_size(256), np.array([2.1, 4, 8, 14])
    w, points = depth[depth > 0], np.transpose(hp.pix2vec(256, np.flatnonzero(depth)))
    distance = np.arccos(np.minimum(points @ points.T, 1)) / ARCMIN

    def spectrum(ell, _):
        return ell / (ell**2 + 8**2) ** 1.1 * np.exp(-((ell / 500) ** 2))

    ell, theta = np.geomspace(0.01, 2500, 3000), np.linspace(0, distance.max(), 800)
    xi = np.trapezoid(j0(np.outer(theta * ARCMIN, ell)) * ell * spectrum(ell, 0), ell) / (2 * np.pi)
    field = np.interp(distance, theta, xi)
    mean = field @ w / w.sum()
    field += mean @ w / w.sum() - mean - mean[:, None]
    # The covariance of two quadratic forms K and K' of a Gaussian field C is 2 tr(K C K' C).
    forms = [np.outer(w, w) * (np.digitize(distance, edges * size) == i) for i in (1, 2, 3)]
    products = np.array([form / form.sum() @ field for form in forms])
    exact = 2 * np.einsum("aij,bji->ab", products, products)

    observed = Observed(spectrum, footprint_of_maps(depth, [[0.0]], shear=False))
    found = analytic_covariance(all_rows(1, {"xi_kappa": edges * size}), observed, None)
    assert worst(np.sqrt(np.diag(found) / np.diag(exact)), 1) < 0.1
    assert worst(np.trace(np.linalg.solve(found, exact)), 3) < 0.1


def test_an_even_whole_sky_is_the_disc():
    skies = Skies(32, haloes=True, shear=True, xi=[3, 6])
    variance = skies.noise[:, None] / hp.nside2pixarea(32) * ARCMIN**2
    whole = footprint_of_maps(np.full(12 * 32**2, 7.0), variance, shear=True)
    assert worst([whole.area, *whole.noise], [41252.96, *skies.noise]) < 1e-6
    np.testing.assert_allclose(skies.analytic(whole), skies.analytic(skies.disc()), rtol=1e-3)


def test_a_cap_has_the_edge_and_the_window_of_a_disc():
    radius = np.radians(15)
    inside = np.zeros(12 * 256**2)
    inside[hp.query_disc(256, [0.6, 0, 0.8], radius)] = 1
    cap = footprint_of_depth(inside, np.ones(1), shear=False)
    # The overlap of two discs at the distance 2 x R.
    x = np.array([60.0, 200, 500]) * ARCMIN / (2 * radius)
    overlap = 2 / np.pi * (np.arccos(x) - x * np.sqrt(1 - x**2))
    factors = cap.counts.at(cap.counts.pairs[1, 1, 0, 0], x * 2 * radius / ARCMIN)
    assert worst(factors, 1 / overlap) < 0.015
    variances = [
        x.window @ (1 / (5 + x.multipoles)) for x in (cap, Footprint.disc(cap.area, cap.noise))
    ]
    assert worst(*variances) < 0.03


@pytest.fixture
def settings(tmp_path):
    depth = ragged_weights(64, 2000)
    hp.write_map(tmp_path / "depth.fits", hp.reorder(depth, r2n=True), nest=True, dtype=float)
    given = {"galaxies_per_arcmin2": 1e-4, "sigma_e_per_component": 0.3, "covariance": "gaussian"}
    return given | {"footprint": {"file": tmp_path / "depth.fits"}, "baryons": None}, depth


@pytest.mark.slow
def test_a_depth_map_in_the_settings(settings, tmp_path):
    given, depth = settings
    data = Survey.from_settings(given | {"xi_plus": [1, 2], "accuracy": 1}).mock()
    # The pairs lie within a pixel, so their number goes with the square of its density.
    density = 1e-4 * depth / depth[depth > 0].mean()
    pairs = (density**2).sum() * hp.nside2pixarea(64) / ARCMIN**2 * 3 * np.pi / 2
    assert worst(data.covariance, 0.18**2 / (2 * pairs)) < 0.02
    assert "its own footprint" in data.notes["covariance"]
    assert "area_deg2" not in data.notes["settings"]
    data.save(tmp_path / "mock.npz")
    again = load_data({"files": tmp_path / "mock.npz", "analytic": given})
    assert worst(again.covariance, data.covariance) < 1e-6
    with pytest.raises(InputError, match="leave out area_deg2"):
        Survey.from_settings(given | {"area_deg2": 100})


@pytest.mark.parametrize(
    ("depth", "message"),
    [
        (np.zeros(768), "bin 1 has no weight anywhere"),
        (np.append(np.ones(767), -1), "finite and not negative"),
        (np.append(np.ones(767), np.nan), "finite and not negative"),
        (np.ones((3, 768)), "one for each of the 2 source bins"),
        (np.ones(700), "not 12 nside"),
    ],
)
def test_bad_depth_maps(depth, message):
    with pytest.raises(InputError, match=message):
        footprint_of_depth(depth, np.ones(2), shear=True)
