import jax
import numpy as np
import pytest
from helpers import BARYONS, COMPUTED, STRONG, worst
from scipy.integrate import quad

from emulator_core import Baryons, Cosmology, HaloModel
from emulator_core._jax.execution import run
from emulator_core.baryons import recorded
from emulator_core.baryons.calibration import calibrate, deviations
from emulator_core.baryons.fractions import mass_fractions
from emulator_core.baryons.halo_model import CALIBRATED
from emulator_core.baryons.parameters import ProfileConstants
from emulator_core.baryons.profiles import RADII, baryonified_profile
from emulator_core.cosmology.epochs import epochs_at
from emulator_core.cosmology.linear import analytic_spectrum
from emulator_core.haloes.population import haloes

MASSES = np.geomspace(1e10, 3e15, 12)


@pytest.mark.parametrize("z", [0, 1, 3])
def test_fractions_equal_baccoemu(z):
    from baccoemu.baryonic_boost import get_baryon_fractions

    theirs = get_baryon_fractions(
        MASSES,
        omega_matter=0.3,
        omega_baryon=0.048,
        expfactor=1 / (1 + z),
        **{"M_c": 14, "M1_z0_cen": 11, "beta": -0.35, "eta": -0.35, "theta_inn": -1},
        **{"theta_out": 0, "M_inn": 13.4},
    )
    ours = run(mass_fractions, MASSES, z, 0.16, BARYONS)
    for mine, name in zip(
        ours, ["cen_galaxy", "sat_galaxy", "bo_gas", "re_gas", "ej_gas"], strict=True
    ):
        assert worst(mine, theirs[name]) < 1e-5


def test_fractions_are_capped_and_add_up():
    extreme = Baryons(log_mc=16, log_m1=13, log_beta=0.7, log_eta=0, log_theta_inn=0)
    fractions = np.array(run(mass_fractions, MASSES, 0.0, 0.02, extreme))
    assert fractions.min() >= 0
    np.testing.assert_allclose(fractions.sum(axis=0), 0.02)


def profile(constants):
    fractions = run(mass_fractions, MASSES, 0.0, 0.16, STRONG)
    return fractions, run(
        baryonified_profile, MASSES, np.full(12, 5.0), fractions, STRONG, constants
    )


def nfw(x):
    return (np.log(1 + 5 * x) - 5 * x / (1 + 5 * x)) / (np.log(6) - 5 / 6)


def test_a_profile_without_relaxation_is_the_sum_of_its_parts():
    fractions, result = profile(ProfileConstants(relaxation=0.0))
    central, satellites, bound, reaccreted, _ = (share[-1] for share in fractions)
    slope = 3 - (2.3e13 / MASSES[-1]) ** 0.31
    densities = [
        (central, lambda x: np.exp(-((x / 0.03) ** 2)) / x**2),
        (bound, lambda x: (1 + x / 10**-0.5) ** -slope / (1 + x**2) ** 2),
        (reaccreted, lambda x: np.exp(-((x - 0.3) ** 2) / 0.02)),
    ]

    def within(density, x):
        return quad(lambda r: r**2 * density(r), 0, x)[0]

    for index in (30, 55, 70):
        x = RADII[index]
        baryonic = sum(share * within(rho, x) / within(rho, 1) for share, rho in densities)
        expected = baryonic + (0.84 + satellites) * nfw(x)
        assert result.retained[-1, index] == pytest.approx(expected, rel=1e-3)


def test_relaxation_conserves_mass_and_solves_its_equation():
    fractions, relaxed = profile(ProfileConstants())
    np.testing.assert_allclose(relaxed.retained[:, -1] + relaxed.ejected, 1, rtol=1e-9)
    share = 0.84 + fractions.satellites[8]
    baryonic = profile(ProfileConstants(relaxation=0.0))[1].retained[8] - share * nfw(RADII)
    initial, final = (relaxed.retained[8] - baryonic) / share, relaxed.retained[8]
    grid = np.geomspace(1e-4, 1.1, 20000)
    stretch = 1 + 0.3 * ((initial / final) ** 2 - 1)
    assert worst(RADII / np.interp(initial, nfw(grid), grid), stretch / stretch[-1]) < 1e-3


@pytest.mark.parametrize(
    ("z", "per_dex", "bias", "concentration"),
    [
        (0.0, [5.6505e-2, 2.3455e-3, 5.0912e-5], [0.7790, 1.0597, 2.5107], [9.699, 6.587, 4.298]),
        (1.0, [6.0141e-2, 1.9077e-3, 8.0967e-6], [1.0017, 1.8139, 5.7713], [5.867, 4.233, 3.556]),
    ],
)
def test_haloes_equal_pyccl(z, per_dex, bias, concentration):
    # From pyccl 3.3.6: Tinker08, Tinker10 and Diemer15 for 200c, with eisenstein_hu_nowiggles.
    @jax.jit
    def population(cosmo):
        linear = analytic_spectrum(cosmo)
        return haloes(epochs_at(np.array([z]), cosmo, linear), cosmo)

    ours, chosen = run(population, recorded.COSMOLOGY), [8, 20, 32]
    assert worst(8 * ours.density[chosen], per_dex) < 1e-3
    assert worst(ours.b1[chosen], bias) < 1e-3
    assert worst(ours.concentration[chosen], concentration) < 1e-3


@pytest.mark.slow
def test_the_constants_are_those_that_the_calibration_finds():
    np.testing.assert_allclose(calibrate(), CALIBRATED, atol=1e-3)
    power, bispectrum = deviations(CALIBRATED)
    assert np.abs(power).max() < 0.015
    assert np.abs(bispectrum).max() < 0.02


def test_the_recorded_values_are_quoted_correctly():
    np.testing.assert_array_equal(recorded.POWER, np.loadtxt(COMPUTED / "bacco/burger2025_S.txt"))
    np.testing.assert_array_equal(
        recorded.BISPECTRUM, np.loadtxt(COMPUTED / "bacco/burger2025_R.txt")
    )


@pytest.mark.slow
def test_the_point_of_arico_2021_which_is_not_fitted():
    k, *expected = np.loadtxt(COMPUTED / "bacco/arico2021_S.txt", unpack=True)
    cosmo = Cosmology(Omega_m=0.31, Omega_b=0.049, sigma8=0.81, h=0.67, n_s=0.965)
    baryons = Baryons(log_mc=14, log_m1=10.5, log_beta=-0.22, log_eta=-0.3, log_theta_inn=-0.86)
    model = HaloModel(log_theta_out=0.25, log_m_inn=13.4)
    for z, values in zip([0.0, 1 / 0.55 - 1], expected, strict=True):
        assert worst(model.power(k, z, cosmo, baryons), values) < 0.025
