"""Masked, weighted and noisy maps give what the same sky gives without any of that."""

from functools import cache

import healpy as hp
import numpy as np
import pytest
from helpers import worst
from masked_skies import cap, depth, holes, lognormal_sky, mean_ellipticity, turned

from emulator_core import InputError
from emulator_core.datasets.rows import all_rows
from measurement import aperture_moments
from measurement.sky.kernels import kernels
from measurement.sky.lost_mean import restoration
from measurement.sky.maps import Sky
from measurement.sky.patches import Symmetry, separate_copies
from measurement.sky.realisations import measure

NSIDE, PIXEL = 128, hp.nside2resol(128, arcmin=True)
RADII = [1.75 * PIXEL, 3 * PIXEL]
CONVERGENCE, SHEAR = 0, 1
slow = pytest.mark.slow
sky = cache(lambda seed, nside=NSIDE: lognormal_sky(nside, seed))


def bias(fields, radii, turns=8, **options):
    """Of Map2 and of Map3 at worst, over the turned copies of ``fields``."""
    truth = np.mean([aperture_moments(x, radii).vector for x in fields], axis=0)
    found = [aperture_moments(y, radii, **options) for x in fields for y in turned(x, turns)]
    excess = np.abs(np.mean([x.vector for x in found], axis=0) / truth - 1)
    return [x.max() for x in np.split(excess, [found[0].map2.size])]


@pytest.mark.parametrize("is_shear", [False, True])
def test_the_kernels_against_a_sum_on_a_grid(is_shear):
    radii, points = np.array([1.0, 1.5, 0.7]), np.array([0, 1.2, 0.3 + 2j])
    line = np.arange(-9, 10, 0.1)
    x = (points[:, None, None] - (line + 1j * line[:, None])) / radii[:, None, None]
    shape = x**2 / 2 if is_shear else 1 - np.abs(x) ** 2 / 2
    a, b, c = shape * np.exp(-(np.abs(x) ** 2) / 2) / (2 * np.pi * radii[:, None, None] ** 2)
    three, two = [a * b * c], [a * b]
    if is_shear:
        natural = [a * b * c, a.conj() * b * c, a * b.conj() * c, a * b * c.conj()]
        three = [part / 2 for y in natural for part in (y.real, y.imag)]
        two = [(a.conj() * b).real / 2**0.5, (a * b).real / 2**0.5]
    for legs, expected in [(3, three), (2, two)]:
        found = kernels(radii[None, :legs], points[:legs, None], is_shear=is_shear)
        assert worst(found.ravel(), 0.01 * np.sum(expected, axis=(1, 2))) < 1e-6


@pytest.mark.parametrize("field", [CONVERGENCE, SHEAR])
@pytest.mark.parametrize(
    "pixels", [1.5, *(pytest.param(x, marks=slow) for x in (0, 0.7, 4, 10))], ids=str
)
def test_holes(field, pixels):
    """Holes of 1.5 pixels are those of 10 arcmin at nside 512."""
    fields = [sky(seed)[field] for seed in range(2 if pixels == 1.5 else 5)]
    map2, map3 = bias(fields, RADII, mask=holes(NSIDE, pixels * PIXEL, 0.15))
    assert map2 < 0.01
    assert map3 < 0.02


@slow
@pytest.mark.parametrize("field", [CONVERGENCE, SHEAR])
def test_bins_with_their_own_holes_and_depth(field):
    fields = [np.array([sky(i)[field], sky(i)[field] + sky(i + 1)[field] / 2]) for i in range(4)]
    weights = [holes(NSIDE, 40, 0.15), holes(NSIDE, 60, 0.1, seed=1) * depth(NSIDE, 0.3)]
    map2, map3 = bias(fields, RADII, weights=weights, noise=0)
    assert map2 < 0.01
    assert map3 < 0.02


@pytest.mark.parametrize("field", [CONVERGENCE, SHEAR])
def test_all_ways_to_mark_a_gap_agree(field):
    values, seen = sky(0, 32)[field], cap(32, 15000) & holes(32, 150, 0.1)
    expected = aperture_moments(values + 1e3 * ~seen, [200], mask=seen).vector
    assert worst(expected[0], aperture_moments(values, [200]).map2) < 0.15
    for gaps in (np.ma.array(values, mask=~seen), np.where(seen, values, hp.UNSEEN), values * seen):
        assert worst(aperture_moments(gaps, [200]).vector, expected) < 1e-4
    nested = hp.reorder([np.where(seen, values, np.nan), 3 * seen], r2n=True)
    options = {"weights": nested[1].real, "nest": True, "noise": 0}
    assert worst(aperture_moments(nested[0], [200], **options).vector, expected) < 1e-4
    assert aperture_moments(values * seen, [200], zeros_are_data=True).map2 < expected[0] / 2


def test_the_patches_of_a_masked_sky():
    values, seen = sky(0, 64)[SHEAR], holes(64, 80, 0.15)
    whole = aperture_moments(values, [100], mask=seen)
    shares = measure(Sky.of(values, seen), whole.rows, patches=5)
    assert worst(shares.mean(axis=0), whole.vector) < 1e-4
    apart = aperture_moments(values, [100], mask=seen, patches=2).map2
    assert worst(apart, aperture_moments(values, [100], patches=2).map2) < 0.03


@pytest.mark.parametrize("field", [CONVERGENCE, SHEAR])
@pytest.mark.parametrize("given", ["density", "weights", "variance"])
def test_pure_noise_with_poisson_counts_and_uneven_depth(field, given):
    """A uniform density would leave 16% of the noise's Map2 without weights."""
    nside, radius, rng = 32, 200, np.random.default_rng(0)
    counts, power = rng.poisson(17 * depth(nside, 0.3)), 0.09 * (4 * PIXEL) ** 2 / 17
    options = {
        "density": {"noise": power},
        "weights": {"weights": counts},
        "variance": {"variance": 0.09 / np.maximum(counts, 1)},
    }[given]
    maps = [mean_ellipticity(counts, rng) for _ in range(60)]
    found = [aperture_moments(x if field else x.real, [radius], **options).map2[0] for x in maps]
    left = np.array(found) * 8 * np.pi * radius**2 / power
    assert abs(left.mean()) < 3 * left.std() / len(left) ** 0.5 < 0.03


def test_the_noise_is_told_from_a_strong_signal():
    rng, shear = np.random.default_rng(0), sky(0)[SHEAR]
    counts = rng.poisson(10 * depth(NSIDE, 0.3)) * holes(NSIDE, 40, 0.15)
    noisy = [x + mean_ellipticity(counts, rng, sigma=0.025) for x in turned(shear)]
    truth = aperture_moments(shear, RADII).map2
    assert aperture_moments(noisy[0], RADII, weights=counts, noise=0).map2[0] > 1.3 * truth[0]
    # With the noise, the mean of eight maps has an error of 0.5%.
    for maps, tolerance in [(turned(shear), 0.01), (noisy, 0.02)]:
        found = [aperture_moments(x, RADII, weights=counts).map2 for x in maps]
        assert worst(np.mean(found, axis=0), truth) < tolerance


def test_noise_under_a_strong_convergence_is_trusted_or_refused(caplog):
    kappa, sigma = sky(0)[CONVERGENCE], 0.01
    noisy = kappa + np.random.default_rng(0).normal(0, sigma, len(kappa))
    found = aperture_moments(noisy, RADII, noise=(sigma * PIXEL) ** 2)
    assert worst(found.map2, aperture_moments(noisy, RADII, variance=sigma**2).map2) < 1e-5
    assert "taken on trust" in caplog.text
    for noise in ("measure", (sigma * PIXEL) ** 2 / 2):
        with pytest.raises(InputError, match="too rough to remove"):
            aperture_moments(noisy, RADII, noise=noise)


def test_added_noise_is_eq_7():
    counts = np.where(np.arange(12 * 64**2) % 2, 30.0, 10.0)
    empty = Sky.of(np.zeros(len(counts), complex), weights=counts)
    noisy = empty.with_noise_power(np.array([0.09 / 20])).plus_noise(np.random.default_rng(0))
    assert worst((noisy.fields[0] * counts**0.5).std(axis=1), 0.3 / (2 * PIXEL)) < 0.01
    assert worst(noisy.noise_power(), 0.09 / 20) < 1e-5


def test_xi_kappa_gets_its_mean_back():
    """Against the exact mean over Gaussian skies, from the pixels' covariance matrix."""
    nside, edges = 64, np.array([120.0, 200.0, 330.0])
    weights = cap(nside, 900) * holes(nside, 100, 0.15) * depth(nside, 0.3)
    w, ell = weights[weights > 0], np.arange(3.0 * nside)

    def spectrum(ell, _):
        return (ell + 5) ** -1.5 * np.exp(-((ell / 80) ** 2))

    series = (2 * ell + 1) / (4 * np.pi) * spectrum(ell, None) * (ell > 0)
    vectors = np.array(hp.pix2vec(nside, np.flatnonzero(weights)))
    theta = np.degrees(np.arccos(np.minimum(vectors.T @ vectors, 1))) * 60
    grid = np.linspace(0, theta.max(), 2000)
    xi = np.interp(
        theta, grid, np.polynomial.legendre.legval(np.cos(np.radians(grid / 60)), series)
    )
    centring = np.eye(len(w)) - w / w.sum()
    centred = centring @ (xi + 2.0 * np.diag(1 / w)) @ centring.T
    rings = [np.outer(w, w) * (np.digitize(theta, edges) == i) for i in (1, 2)]
    truth, measured = (np.array([np.average(x, weights=y) for y in rings]) for x in (xi, centred))

    maps = Sky.of(np.zeros(len(weights)), weights=weights)
    maps = maps.with_variance(2.0 / np.maximum(weights, 1e-9))
    restore = restoration(maps, all_rows(1, {"xi_kappa": edges}), spectrum, truth)
    assert measured[1] < 0.85 * truth[1]
    assert worst(restore.matrix @ (measured + restore.noise), truth) < 0.005


def test_copies_of_a_footprint_are_separate_and_exact():
    seen, shear = cap(32, 4700), sky(0, 32)[SHEAR]
    copies = separate_copies(seen, 19)
    numbers = [move(np.arange(len(seen)))[seen] for move in copies]
    assert len(copies) >= 4
    assert len(np.unique(numbers)) > 0.98 * np.size(numbers)
    assert separate_copies(holes(32, 200, 0.15), 19) == (Symmetry(),)
    rows = all_rows(1, {"map2": [200], "map3": [200]})
    moved = Sky.of(shear).moved(Symmetry(1, mirrored=True))
    assert worst(measure(moved, rows), measure(Sky.of(shear), rows)) < 1e-4
