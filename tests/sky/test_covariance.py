import numpy as np
import pytest
from helpers import COSMO, euclid_sources, worst
from scipy.integrate import quad
from scipy.special import j1
from sky_mocks import Agreement, Skies, ragged_weights

from emulator_core import LensingModel
from emulator_core.covariance.footprint import Footprint
from emulator_core.covariance.lenses import _nfw_transform, halo_lenses


@pytest.mark.slow
@pytest.mark.parametrize("haloes", [False, True])
def test_whole_skies_against_mocks(haloes):
    skies = Skies(32, haloes=haloes)
    vectors, analytic = skies.vectors(3000 if haloes else 1500), skies.analytic(skies.disc())
    found = Agreement.of(skies.rows, vectors, analytic)
    assert worst(np.concatenate([*found.ratios.values()]) ** 2, 1) < 0.15
    assert worst(found.chi2, 1) < 0.15
    gaussian = Skies(32, haloes=False).analytic(skies.disc())
    assert (np.max(vectors.var(axis=0) / np.diag(gaussian)) > 3) == haloes


@pytest.mark.slow
def test_patches_have_an_edge():
    skies = Skies(64, haloes=False)
    found = Agreement.of(skies.rows, skies.vectors(150, 19), skies.analytic(skies.disc(19)))
    assert worst(np.concatenate([*found.ratios.values()]) ** 2, 1) < 0.15
    assert worst(found.chi2, 1) < 0.15


@pytest.mark.slow
@pytest.mark.parametrize(
    ("haloes", "shear"), [(False, False), pytest.param(True, True, marks=pytest.mark.slow)]
)
def test_masked_skies_against_mocks(haloes, shear):
    skies = Skies(32, ragged_weights(32, 14000), haloes=haloes, shear=shear)
    vectors = skies.vectors(1000 if haloes else 500)
    found = Agreement.of(skies.rows, vectors, skies.analytic(skies.footprint()))
    assert found.worst < 0.15
    assert worst(found.chi2, 1) < 0.15
    assert Agreement.of(skies.rows, vectors, skies.analytic(skies.disc())).chi2 > 1.3


@pytest.mark.slow
def test_the_slices_add_up_to_the_model():
    model, ell = LensingModel(euclid_sources(), map2=[4]), np.array([300.0, 3000.0])
    disc = Footprint.disc(1000, np.ones(1))
    lenses, bare = halo_lenses(model, (COSMO, None, None), disc), model.spectra
    power = lenses.weights[0] ** 2 @ lenses.power(ell)
    assert worst(power, bare.c_kappa(ell, COSMO)) < 0.02
    bispectrum = lenses.weights[0] ** 3 @ lenses.bispectrum(np.array([ell] * 3))
    assert worst(bispectrum, bare.b_kappa(ell, ell, ell, COSMO)) < 0.02
    one_halo = np.einsum(
        "s,sh,sh->", lenses.weights[0] ** 2, lenses.number, lenses.profiles(ell)[..., 1] ** 2
    )
    assert 0.6 < one_halo / power[1] < 1.1
    # The slices' mean densities add up to the variance of kappa over the survey.
    radius, x = np.radians(np.sqrt(1000 / np.pi)), np.geomspace(1e-2, 100, 600)
    c_ell = bare.c_kappa(np.maximum(x / radius - 0.5, 0), COSMO)
    variance = np.trapezoid(c_ell * (2 * j1(x) / radius) ** 2, np.log(x)) / (2 * np.pi)
    depth = model.slices(COSMO, None, 32)[2]
    assert worst((lenses.weights[0] * depth) ** 2 @ lenses.background, variance) < 0.1


def test_the_nfw_transform():
    def integral(y):
        return quad(lambda x: np.sinc(x * y / np.pi) * x / (1 + x) ** 2, 0, 7, limit=200)[0]

    assert (
        worst(
            _nfw_transform(np.array([0.1, 3]), 7),
            [integral(0.1), integral(3)] / np.float64(integral(0)),
        )
        < 1e-8
    )
