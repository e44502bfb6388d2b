import numpy as np
import pytest
from helpers import COSMO, D3A, WIDE_PRIOR, draw, gravity_only, tabulated_cosmology, worst

from emulator_core import Cosmology, MatterSpectra, OutOfRangeError


def test_halofit():
    k, *expected = gravity_only("halofit")
    z = np.array([0, 0.5, 1, 2, 3])[:, None]
    assert worst(MatterSpectra(tabulated_cosmology()).power(k, z), expected) < 1e-3


def test_bihalofit():
    k1, k2, k3, z, expected, _ = gravity_only("bihalofit")
    assert worst(MatterSpectra(tabulated_cosmology()).bispectrum(k1, k2, k3, z), expected) < 1e-3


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


def test_across_the_prior_b_is_tree_level_on_large_scales_or_the_point_is_rejected():
    sides, z = (0.008, 0.006, np.array([0.004, 0.012])), np.array([[0], [1], [3]])
    ratios, reasons = [], []
    for point in draw(WIDE_PRIOR, 400):
        matter = MatterSpectra(Cosmology(**point))
        try:
            ratios.append(matter.bispectrum(*sides, z) / tree_level(matter, *sides, z))
        except OutOfRangeError as error:
            reasons.append(str(error))
    assert np.median(np.abs(np.subtract(ratios, 1))) < 0.01
    assert 0.8 < np.min(ratios) < np.max(ratios) < 1.5
    assert 20 < len(reasons) < 100
    assert all("tree level" in reason or "no root" in reason for reason in reasons)


def test_a_broken_bihalofit_does_not_take_the_power_spectrum_with_it():
    matter = MatterSpectra(Cosmology(Omega_m=0.55, Omega_b=0.04, sigma8=1.4, h=0.9, n_s=1.08))
    assert matter.power(0.01, 0) == pytest.approx(matter.linear_power(0.01, 0), rel=0.03)
    with pytest.raises(OutOfRangeError, match=r"B over tree level.*z = 0, n_eff = -[01]\.\d+ is"):
        matter.bispectrum(1, 1, 1, 0)


def test_a_field_without_a_nonlinear_scale_is_rejected():
    corner = {"Omega_m": 0.1, "Omega_b": 0.07, "sigma8": 0.5, "h": 0.55, "n_s": 0.85}
    with pytest.raises(OutOfRangeError, match=r"at z = 5 .*no root"):
        MatterSpectra(Cosmology(**corner)).power(1, 5)
    assert MatterSpectra(Cosmology(**D3A | {"sigma8": 0.5})).power(1, 5) > 0
