"""The model `nbody` against stored values of the emulators, and beyond their ranges."""

import warnings
from dataclasses import replace

import numpy as np
import pytest
from helpers import COMPUTED, COSMO, D3A, tabulated_cosmology, worst

from emulator_core import Cosmology, MatterSpectra, cosmology_from
from emulator_core.errors import ExtrapolationWarning
from emulator_core.gravity.nbody import NETWORK_LN_X, nbody_network

K = np.geomspace(1e-4, 1e4, 128)


def correction(cosmo, k=K, z=0.5):
    nbody, halofit = (MatterSpectra(cosmo, gravity=name) for name in ("nbody", "halofit"))
    return np.log(nbody.power(k, z) / halofit.power(k, z))


def test_the_network_was_trained_on_the_present_grid():
    np.testing.assert_allclose(nbody_network().output_k, np.exp(NETWORK_LN_X), rtol=1e-9)


def test_against_the_emulators_mean_on_held_out_cosmologies():
    stored, errors = np.load(COMPUTED / "nbody_emulators.npz"), {"nbody": [], "halofit": []}
    for row, expected in zip(stored["parameters"], stored["ln_power"], strict=True):
        cosmo = Cosmology(**dict(zip(stored["names"].tolist(), row.tolist(), strict=True)))
        for name, found in errors.items():
            power = MatterSpectra(cosmo, gravity=name).power(stored["k"], stored["z"][:, None])
            found.append(np.log(power) - expected)
    rms = {name: np.mean(np.square(found), axis=(1, 2)) ** 0.5 for name, found in errors.items()}
    assert rms["nbody"].max() < 0.006 < 0.012 < rms["halofit"].min()
    assert np.abs(errors["nbody"]).max() < 0.02


def test_a_table_gives_what_the_embedded_spectrum_does():
    k, z = np.geomspace(0.01, 30, 32), np.array([[0], [0.5], [1], [2]])
    assert np.abs(correction(tabulated_cosmology(), k, z) - correction(COSMO, k, z)).max() < 5e-4


def test_large_scales_are_linear():
    matter, z = MatterSpectra(COSMO, gravity="nbody"), np.array([[0], [1], [5]])
    for k, tolerance in [([1e-5, 1e-4], 2e-4), ([1e-3, 3e-3], 1.5e-3), ([0.01, 0.02], 0.01)]:
        assert worst(matter.power(k, z), matter.linear_power(k, z)) < tolerance


def test_the_correction_fades_in_k_and_z():
    assert np.abs(correction(COSMO, z=0)[K > 3e3]).max() < 1e-12
    assert np.abs(correction(COSMO, z=5)).max() < 0.7 * np.abs(correction(COSMO, z=3)).max()
    in_z = correction(COSMO, 3.0, np.linspace(2, 5, 128))
    in_k = correction(COSMO, np.geomspace(3, 3e3, 128))
    assert np.abs(np.diff(in_z, 2)).max() < 1e-4
    assert np.abs(np.diff(in_k, 2)).max() < 2e-3


@pytest.mark.filterwarnings("ignore::emulator_core.errors.ExtrapolationWarning")
def test_the_correction_fades_without_a_step_beyond_the_emulators():
    path = [replace(COSMO, sigma8=x) for x in np.linspace(0.8, 1.9, 56)]
    values = np.array([correction(cosmo) for cosmo in path])
    assert np.abs(values[0]).max() > 0.01
    assert np.abs(values[-1]).max() < 1e-4
    assert np.abs(np.diff(values, 2, axis=0)).max() < 3e-3


@pytest.mark.parametrize(
    "best_fit",
    [
        {"Omega_m": 0.29, "Omega_b": 0.055, "h": 0.8, "n_s": 0.93, "m_nu": 0.3, "S8": 0.76},
        {"Omega_m": 0.246, "Omega_b": 0.044, "h": 0.767, "n_s": 0.9, "m_nu": 0.06, "S8": 0.76},
        {"Omega_m": 0.315, "Omega_b": 0.049, "h": 0.674, "n_s": 0.965, "m_nu": 0.06, "S8": 0.83},
        {**D3A, "Omega_m": 0.35, "h": 0.64, "w0": -0.6, "wa": -1.0},
    ],
    ids=["DES", "KiDS", "Planck", "thawing"],
)
def test_ordinary_cosmologies_are_not_marked(best_fit):
    with warnings.catch_warnings():
        warnings.simplefilter("error", ExtrapolationWarning)
        power = MatterSpectra(cosmology_from(**best_fit), gravity="nbody").power(1, [0, 5])
    assert (power > 0).all()


@pytest.mark.parametrize("change", [{"w0": -1.9}, {"sigma8": 1.4}, {"h": 0.88, "n_s": 0.86}])
def test_a_cosmology_beyond_the_emulators_is_marked(change):
    with pytest.warns(ExtrapolationWarning, match="nearest N-body emulator"):
        MatterSpectra(Cosmology(**D3A | change), gravity="nbody").power(1, 0)
