"""What `nbody` and `hmcode2020` must both do."""

from dataclasses import replace

import jax
import numpy as np
import pytest
from camb_spectra import wide_cosmologies
from helpers import COSMO

from emulator_core import MatterSpectra

MODELS = ("nbody", "hmcode2020")


@pytest.mark.parametrize("gravity", MODELS)
def test_the_bispectrum_is_bihalofit(gravity):
    ours, halofit = (MatterSpectra(COSMO, gravity=name) for name in (gravity, "halofit"))
    sides = (np.array([0.1, 1, 5]), np.array([0.1, 0.7, 4]), np.array([0.1, 0.5, 2]), 0.5)
    np.testing.assert_allclose(ours.bispectrum(*sides), halofit.bispectrum(*sides), rtol=1e-10)


@pytest.mark.filterwarnings("ignore::emulator_core.errors.ExtrapolationWarning")
@pytest.mark.parametrize("gravity", MODELS)
def test_finite_and_linear_on_large_scales_over_the_published_priors(gravity):
    k, z = np.geomspace(1e-5, 1e5, 16), np.linspace(0, 5, 8)[:, None]
    for cosmo in wide_cosmologies():
        matter = MatterSpectra(cosmo, gravity=gravity)
        boost = matter.power(k, z) / matter.linear_power(k, z)
        assert (boost > 0).all()
        np.testing.assert_allclose(boost[:, :2], 1, atol=1e-3)


@pytest.mark.slow
@pytest.mark.parametrize("gravity", MODELS)
def test_gradients_against_finite_differences(gravity):
    k, z = np.array([0.03, 0.2, 1, 6, 40]), np.array([0.1, 0.5, 3.5, 1.2, 2])
    cosmo = replace(COSMO, m_nu=0.15, w0=-0.9, wa=-0.2)

    @jax.jit
    def total(cosmo):
        return jax.numpy.log(MatterSpectra(cosmo, gravity=gravity).power(k, z)).sum()

    with jax.enable_x64(True):
        slopes = jax.jit(jax.grad(total))
        gradient = slopes(cosmo)
        for name, value in cosmo.numbers().items():
            above, below = (total(replace(cosmo, **{name: value + x})) for x in (1e-6, -1e-6))
            np.testing.assert_allclose(getattr(gradient, name), (above - below) / 2e-6, 1e-4, 1e-5)
        assert np.isfinite(jax.tree.leaves(slopes(COSMO))).all()
