from itertools import combinations_with_replacement

import glass
import healpy as hp
import numpy as np
import pytest
from helpers import worst
from masked_skies import holes
from scipy.special import eval_jacobi

from emulator_core import InputError
from emulator_core.datasets.rows import all_rows
from measurement import aperture_mass, aperture_moments
from measurement.sky import moments
from measurement.sky.correlations import correlations
from measurement.sky.maps import Sky
from measurement.sky.patches import equal_area_patches

NSIDE, RADII = 128, [60.0, 90.0, 150.0]
PIXELS, ELL = 12 * NSIDE**2, np.arange(3 * NSIDE)


def skewed(seed):
    white = hp.map2alm(np.random.default_rng(seed).normal(size=PIXELS), iter=0)
    field = hp.alm2map(hp.almxfl(white, (ELL + 20.0) ** -0.7 * np.exp(-((ELL / 150) ** 2))), NSIDE)
    return 0.02 * np.expm1(0.6 * field / field.std())


KAPPA = skewed(0)


def plain_map(kappa, radius):
    x = (np.radians(radius / 60) * ELL) ** 2 / 2
    return hp.alm2map(hp.almxfl(hp.map2alm(kappa), x * np.exp(-x)), NSIDE)


@pytest.fixture(scope="module")
def shear():
    # GLASS's axes are HEALPix's turned by 90 degrees.
    return -glass.from_convergence(KAPPA, 2 * NSIDE + 60, shear=True, discretized=False)[0]


def test_against_healpy(monkeypatch):
    maps, kept = [plain_map(KAPPA, radius) for radius in RADII], KAPPA.copy()
    m = aperture_moments(KAPPA, RADII)
    assert worst(m.map2, [np.mean(x**2) for x in maps]) < 2e-4
    assert (
        worst(m.map3, [np.mean(np.prod(x, 0)) for x in combinations_with_replacement(maps, 3)])
        < 1e-3
    )
    assert np.array_equal(KAPPA, kept)
    nested = hp.reorder(KAPPA, r2n=True)
    assert worst(aperture_moments(nested + 1, RADII, nest=True).vector, m.vector) < 1e-4
    drawn = hp.reorder(aperture_mass(nested, 90, nest=True), n2r=True)
    assert np.std(drawn - maps[1]) < 1e-3 * np.std(maps[1])
    monkeypatch.setattr(moments, "_LARGEST_BAND", 1e6)
    assert worst(aperture_moments(KAPPA, RADII, patches=4).vector.mean(axis=0), m.vector) < 1e-4


def test_the_filter_is_eq_20():
    point = np.zeros(PIXELS)
    point[PIXELS // 2] = 1 / hp.nside2pixarea(NSIDE)
    vectors, radius = np.array(hp.pix2vec(NSIDE, np.arange(PIXELS))), np.radians(1.5)
    x = np.arccos(np.minimum(vectors[:, PIXELS // 2] @ vectors, 1)) / radius
    u = (1 - x**2 / 2) * np.exp(-(x**2) / 2) / (2 * np.pi * radius**2)
    assert np.abs(aperture_mass(point, 90) - u).max() < 0.01 * u.max()


def test_tangential_shear_has_positive_mass():
    colatitude, longitude = hp.pix2ang(NSIDE, np.arange(PIXELS))
    # HEALPix measures angles from south towards east.
    place = colatitude - np.pi / 2 + 1j * (longitude - np.pi)
    x = np.abs(place) / np.radians(1.5)
    tangential = -np.exp(2j * np.angle(place)) * x**2 * np.exp(-(x**2) / 2)
    # Int d^2 theta Q gamma_t, with Q = x^2 exp(-x^2 / 2) / (4 pi radius^2), is 1/2.
    assert worst(aperture_mass(tangential, 90).max(), 0.5) < 0.05


def test_two_bins_keep_each_radius_with_its_bin():
    both = [KAPPA, KAPPA + skewed(1)]
    maps = {(b + 1, r): plain_map(both[b], r) for b in (0, 1) for r in (150, 60)}
    m = aperture_moments(both, [150, 60])
    legs = (zip(row.bins, row.scales * 2, strict=False) for row in m.rows)
    assert worst(m.vector, [np.prod([maps[leg] for leg in x], axis=0).mean() for x in legs]) < 1e-3


def test_shear_gives_what_the_convergence_does(shear):
    assert (
        worst(aperture_moments(shear, RADII).vector, aperture_moments(KAPPA, RADII).vector) < 2e-3
    )


def test_a_masked_map_of_the_mass():
    seen = hp.pix2ang(NSIDE, np.arange(PIXELS))[0] < 2
    drawn = aperture_mass(KAPPA + 1e3 * ~seen, 90, mask=seen)
    used, truth = drawn != np.float32(hp.UNSEEN), plain_map(KAPPA, 90)
    assert 0.9 < used.sum() / seen.sum() < 1.0
    assert np.std((drawn - truth)[used]) < 0.03 * truth.std()


def test_patches():
    for seen in (None, KAPPA > -0.01):
        labels = equal_area_patches(NSIDE, 19, seen)
        assert np.ptp(np.bincount(labels[labels >= 0])) <= 2
    vectors = np.array(hp.pix2vec(NSIDE, np.arange(PIXELS)))
    labels, drawn = equal_area_patches(NSIDE, 19), aperture_mass(KAPPA, 60)
    assert min(np.linalg.norm(vectors[:, labels == i].mean(axis=1)) for i in range(19)) > 0.93
    m = aperture_moments(KAPPA, [60], patches=19)
    assert worst(m.map3[:, 0], [np.mean(drawn[labels == i] ** 3.0) for i in range(19)]) < 1e-4


def test_correlations_against_the_maps_own_spectrum(shear):
    edges, c_ell = np.array([115.0, 158.0, 217.0, 300.0]), hp.anafast(KAPPA - KAPPA.mean())

    def expected(a, b):
        """Over Legendre's polynomials, or for the shear Wigner's d, as Jacobi's polynomials."""
        theta, ell = np.radians(np.linspace(edges[:-1], edges[1:], 200) / 60), ELL[1 + (a != b) :]
        spin = (a + b) // 2
        d = eval_jacobi(ell - spin, a, b, np.cos(theta)[..., None])
        weights = (2 * ell + 1) * c_ell[ell] * (1 - spin / (ell * (ell + 1)))
        xi = d @ weights * np.sin(theta / 2) ** a * np.cos(theta / 2) ** b
        return (xi * theta).sum(axis=0) / theta.sum(axis=0) / (4 * np.pi)

    xi = correlations(Sky.of(KAPPA), all_rows(1, {"xi_kappa": edges}), None)[0]
    assert worst(xi, expected(0, 0)) < 0.005
    both = correlations(Sky.of(shear), all_rows(1, {"xi_plus": edges, "xi_minus": edges}), None)[0]
    assert worst(both, np.append(expected(0, 4), expected(4, 0))) < 0.01


@pytest.mark.parametrize(
    ("kappa", "options", "message"),
    [
        (KAPPA, {"radii": [30]}, "cannot resolve the radius 30"),
        (KAPPA, {"nest": True}, "much smoother as RING"),
        (hp.reorder(KAPPA, r2n=True), {}, "much smoother as NESTED"),
        (KAPPA[1:], {}, "not 12 nside"),
        (np.where(KAPPA > 0.1, np.nan, KAPPA), {}, "NaN"),
        (KAPPA, {"mask": np.full(PIXELS, 0.5)}, "no weight"),
        (KAPPA, {"mask": np.ones(48)}, "mask has shape"),
        (KAPPA, {"mask": np.arange(PIXELS) < 100}, "too small or too broken for the radius 60"),
        (KAPPA, {"mask": holes(NSIDE, 0, 0.8)}, "too scattered"),
        (KAPPA, {"mask": hp.reorder(holes(NSIDE, 90, 0.15), r2n=True)}, "mask .* as NESTED"),
        (KAPPA, {"weights": KAPPA}, "weight is negative"),
        (KAPPA, {"variance": -1}, "variance is negative"),
        (KAPPA, {"variance": 1, "noise": 1}, "not both"),
        (KAPPA, {"noise": "guess"}, "Unknown noise"),
        (np.where(np.arange(PIXELS) < 9000, -999, KAPPA), {}, "the one value -999"),
        (np.where(np.arange(PIXELS) < 9000, 1e-4, KAPPA), {}, "the one value 0.0001"),
        (np.where(np.arange(PIXELS) < 9000, 0, KAPPA + 1), {}, "zero, and the rest have one sign"),
        (KAPPA, {"noise": -1}, "negative"),
        (np.full(PIXELS, hp.UNSEEN), {}, "No pixel"),
    ],
)
def test_bad_maps(kappa, options, message):
    with pytest.raises(InputError, match=message):
        aperture_moments(kappa, **{"radii": [60]} | options)


@pytest.mark.parametrize(("ell", "m"), [(40, 3), (100, 7), (120, 60)])
def test_one_harmonic_is_not_taken_for_the_other_ordering(ell, m):
    alm = np.zeros(hp.Alm.getsize(ell), complex)
    alm[hp.Alm.getidx(ell, ell, m)] = 1
    kappa, x = hp.alm2map(alm, NSIDE), (np.radians(1) * ell) ** 2 / 2
    expected = (x * np.exp(-x)) ** 2 / (2 * np.pi)
    assert worst(aperture_moments(kappa, [60]).map2, expected) < 1e-3
    assert (
        worst(aperture_moments(hp.reorder(kappa, r2n=True), [60], nest=True).map2, expected) < 1e-3
    )


@pytest.mark.parametrize("nest", [False, True])
@pytest.mark.parametrize("masked", [False, True])
def test_the_ordering_of_a_noisy_map(shear, nest, masked):
    """The noise has 25 times the signal's variance."""
    rng, seen = np.random.default_rng(0), np.arange(PIXELS) < PIXELS / (1 + masked)
    for field in (KAPPA, shear):
        noisy = field + 5 * field.std() * (rng.normal(size=(PIXELS, 2)) @ [1, 1j])
        noisy = noisy if field is shear else noisy.real
        noisy = hp.reorder(noisy, r2n=True) if nest else noisy
        Sky.of(noisy, seen, nest=nest)
        with pytest.raises(InputError, match=f"much smoother as {'NESTED' if nest else 'RING'}"):
            Sky.of(noisy, seen, nest=not nest)


def test_pure_noise_passes_in_either_ordering():
    for seed in range(20):
        sky = Sky.of(np.random.default_rng(seed).normal(size=12 * 32**2), nest=seed % 2 == 0)
        assert sky.weights is None
