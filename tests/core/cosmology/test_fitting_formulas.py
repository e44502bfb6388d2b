import jax
import numpy as np
import pytest
from helpers import COSMO, WIDE_PRIOR, draw, gravity_only, tabulated_cosmology, worst

from emulator_core import Cosmology, ExtrapolationWarning, MatterSpectra
from emulator_core._jax.execution import run
from emulator_core.cosmology.universe import tabulate
from emulator_core.gravity.calibration import twin_of
from emulator_core.gravity.nonlinear_scale import nonlinear_scale


def halofit(cosmo):
    return MatterSpectra(cosmo, gravity="halofit")


def test_halofit():
    k, *expected = gravity_only("halofit")
    z = np.array([0, 0.5, 1, 2, 3])[:, None]
    assert worst(halofit(tabulated_cosmology()).power(k, z), expected) < 1e-3


def test_bihalofit():
    k1, k2, k3, z, expected, _ = gravity_only("bihalofit")
    assert worst(halofit(tabulated_cosmology()).bispectrum(k1, k2, k3, z), expected) < 1e-3


def test_growth_and_distance():
    z, growth, chi = gravity_only("growth")
    matter = MatterSpectra(COSMO)
    # The table leaves out radiation, and we do not.
    assert worst(matter.growth(z), growth) < 1e-3
    assert worst(matter.comoving_distance(z[1:]), chi[1:]) < 3e-4


def tree_level(matter, k1, k2, k3, z):
    def term(a, b, c):
        cosine = (c**2 - a**2 - b**2) / (2 * a * b)
        kernel = 5 / 7 + cosine / 2 * (a / b + b / a) + 2 / 7 * cosine**2
        return 2 * kernel * matter.linear_power(a, z) * matter.linear_power(b, z)

    return term(k1, k2, k3) + term(k2, k3, k1) + term(k3, k1, k2)


@pytest.mark.filterwarnings("ignore::emulator_core.ExtrapolationWarning")
def test_across_the_prior_b_is_tree_level_on_large_scales_and_of_a_sane_size_on_small_ones():
    sides, z = (0.008, 0.006, np.array([0.004, 0.012])), np.array([[0], [1], [3], [5]])
    k, ratios, reduced = np.geomspace(0.1, 30, 8), [], []
    for point in draw(WIDE_PRIOR, 200):
        matter = halofit(Cosmology(**point))
        ratios.append(matter.bispectrum(*sides, z) / tree_level(matter, *sides, z))
        reduced.append(matter.bispectrum(k, k, k, z[:2]) / (3 * matter.power(k, z[:2]) ** 2))
    assert np.median(np.abs(np.subtract(ratios, 1))) < 0.01
    assert 0.8 < np.min(ratios) < np.max(ratios) < 1.5
    assert np.min(reduced) > 0
    assert 0.1 < np.percentile(reduced, 1) < np.percentile(reduced, 99) < 100


BEST_FITS = {
    "Planck": {"Omega_m": 0.315, "Omega_b": 0.049, "sigma8": 0.811, "h": 0.674, "n_s": 0.965},
    "DES": {"Omega_m": 0.339, "Omega_b": 0.048, "sigma8": 0.733, "h": 0.69, "n_s": 0.96},
    "KiDS": {"Omega_m": 0.246, "Omega_b": 0.042, "sigma8": 0.838, "h": 0.73, "n_s": 0.93},
}


@pytest.mark.filterwarnings("error::emulator_core.ExtrapolationWarning")
@pytest.mark.parametrize("name", BEST_FITS)
def test_best_fits_get_bihalofit_as_published_and_are_not_marked(name):
    cosmo, z = Cosmology(**BEST_FITS[name], m_nu=0.06), np.linspace(0, 5, 11)

    @jax.jit
    def changes(cosmo):
        universe = tabulate(cosmo)
        epochs, scale = universe.at(z), nonlinear_scale(universe.linear).at(z)
        n_eff, log_sigma8, ln_enlargement, _ = twin_of(epochs, scale)
        return n_eff - scale.n_eff, 10**log_sigma8 - epochs.sigma8, ln_enlargement

    assert np.abs(run(changes, cosmo)).max() < 1e-12
    assert (halofit(cosmo).power(1, z) > 0).all()
    assert (halofit(cosmo).bispectrum(1, 1, 1, z) > 0).all()


def test_beyond_its_calibration_bihalofit_is_continued_and_says_so():
    matter = halofit(Cosmology(Omega_m=0.55, Omega_b=0.04, sigma8=1.4, h=0.9, n_s=1.08))
    with pytest.warns(ExtrapolationWarning, match="BiHalofit's distance from its calibration"):
        found = matter.bispectrum(0.01, 0.01, 0.01, 0)
    # As published, the fit is orders of magnitude higher.
    assert found == pytest.approx(tree_level(matter, 0.01, 0.01, 0.01, 0), rel=0.15)


def test_a_field_without_a_nonlinear_scale_stays_linear():
    corner = {"Omega_m": 0.1, "Omega_b": 0.05, "sigma8": 0.1, "h": 0.55, "n_s": 0.85}
    matter, k = halofit(Cosmology(**corner)), np.geomspace(1e-3, 1e3, 7)
    with pytest.warns(ExtrapolationWarning, match="^Halofit's distance"):
        assert worst(matter.power(k, [[0], [5]])[1], matter.linear_power(k, 5)) < 0.02
    with pytest.warns(ExtrapolationWarning, match="^BiHalofit's distance"):
        assert worst(matter.bispectrum(k, k, k, 5), tree_level(matter, k, k, k, 5)) < 0.02
