import numpy as np
import pytest
from helpers import BARYONS, COSMO, euclid_sources, gaussian_sources, worst

from emulator_core import InputError, LensingModel, Sources
from emulator_core.baryons.responses.tabulated import TabulatedResponse
from emulator_core.baryons.simulations.ratios import MeasuredRatios
from emulator_core.lensing.pixel_window import pixel_window


def test_the_window_equals_healpix():
    # From HEALPix's table pixel_window_n1024.fits.
    ell = np.array([512.0, 1024, 2048, 3072, 4096])
    assert worst(pixel_window(ell, 1024), [0.988383, 0.954245, 0.82728, 0.646259, 0.446748]) < 5e-5


@pytest.mark.slow
def test_the_window_smooths_every_field():
    # A window close to exp(-ell^2 s^2 / 2) widens the filter from theta^2 to theta^2 + s^2.
    smoothing = np.degrees(np.sqrt(-2 * np.log(0.988383)) / 512.5) * 60
    wider = np.hypot(8, smoothing)
    pixels = LensingModel(euclid_sources(), map2=[8], map3=[8], nside=1024).predict(COSMO)
    plain = LensingModel(euclid_sources(), map2=[wider], map3=[wider]).predict(COSMO)
    assert worst(pixels.vector, plain.vector * (8 / wider) ** np.array([4, 6])) < 3e-4


@pytest.mark.slow
def test_the_response_can_be_held_for_far_sources():
    def response(z, values):
        k = np.geomspace(1e-4, 10, 5)
        return TabulatedResponse(MeasuredRatios(z, k, np.outer(values, np.ones(5))))

    short, long = response([0, 1], [0.8, 0.9]), response([0, 1, 5], [0.8, 0.9, 0.9])
    with pytest.raises(InputError, match=r"lie beyond z = 1.*beyond_range"):
        LensingModel(gaussian_sources(2), map2=[2], response=short)
    held = LensingModel(gaussian_sources(2), map2=[2], response=short, beyond_range="hold")
    expected = LensingModel(gaussian_sources(2), map2=[2], response=long).predict(COSMO, BARYONS)
    assert worst(held.predict(COSMO, BARYONS).vector, expected.vector) < 1e-9
    beyond, last = (LensingModel(Sources(z, 1), map2=[2], beyond_range="hold") for z in (8, 5))
    assert beyond.predict(COSMO, BARYONS).vector > last.predict(COSMO, BARYONS).vector
