import camb
import numpy as np
import pytest
from helpers import WIDE_PRIOR, camb_results, draw, worst

from emulator_core import Cosmology, LinearTable, MatterSpectra, cosmology_from
from emulator_core.cosmology import published_priors
from emulator_core.cosmology.correction import shipped_correction

BOX = {name: ends for name, ends in WIDE_PRIOR.items() if name != "sigma8"}
Z = np.array([0, 0.17, 0.5, 0.85, 1.2, 1.7, 2.2, 2.9, 3.6, 4.5, 5])
TYPICAL = {"Omega_m": 0.29, "Omega_b": 0.05, "h": 0.7, "n_s": 0.96, "A_s": 2.3e-9}

PUBLISHED = published_priors.draw(published_priors.PUBLISHED["DES, w0-wa"], 6, seed=7)
EDGES = [
    TYPICAL
    | {"Omega_m": 0.9, "h": 0.91, "m_nu": 0.6, "w0": -1 / 3, "wa": 0, "num_massive_neutrinos": 3},
    TYPICAL | {"Omega_b": 0.028, "n_s": 0.84, "m_nu": 0.06, "w0": 0, "wa": -3},
    TYPICAL | {"m_nu": 0.1, "w0": -2, "wa": 1.9},
]


@pytest.mark.parametrize("point", [*draw(BOX, 6, seed=7), *PUBLISHED, *EDGES])
def test_linear_spectrum_distances_and_amplitudes(point):
    point = point | {"A_s": 2.1e-9}
    results, matter = camb_results(point, Z), MatterSpectra(cosmology_from(**point))
    k, z, power = results.get_linear_matter_power_spectrum()
    inside = (k > 1e-3) & (k < 50)
    assert worst(matter.linear_power(k[inside], z[:, None]), power[:, inside]) < 3e-3
    # CAMB's own steps in k leave its sigma8 up to 0.2% too high at high Omega_m.
    finer = results.Params.copy()
    finer.Transfer.k_per_logint, finer.Transfer.kmax = 20, 6
    results = camb.get_results(finer)
    assert matter.cosmo.sigma8 == pytest.approx(results.get_sigma8_0(), rel=5e-4)
    assert matter.A_s == pytest.approx(2.1e-9, rel=1e-6)
    assert worst(matter.growth(z), results.get_sigma8()[::-1] / results.get_sigma8_0()) < 1e-3
    cold = results.get_sigmaR(8.0, -1, "delta_nonu", "delta_nonu")
    assert matter.sigma8_cold / matter.cosmo.sigma8 == pytest.approx(
        cold / results.get_sigmaR(8.0, -1), rel=3e-4
    )
    far = np.array([0.01, 0.5, 3, 10])
    distances = results.comoving_radial_distance(far) * point["h"]
    assert worst(matter.comoving_distance(far), distances) < 3e-5


def test_the_shipped_network_records_its_target():
    accuracy = shipped_correction().early.accuracy
    assert accuracy["worst over k and z, core"]["68%"] < 4.7e-4
    assert max(errors["95%"] for errors in accuracy.values()) < 2.2e-3


def test_without_a_mass_the_number_of_massive_neutrinos_does_not_matter():
    one, three = (MatterSpectra(cosmology_from(**TYPICAL, num_massive_neutrinos=n)) for n in (1, 3))
    k = np.geomspace(1e-3, 50, 30)
    assert worst(one.linear_power(k, 1), three.linear_power(k, 1)) < 1e-12


def test_halofit_with_neutrinos_and_evolving_dark_energy():
    point = TYPICAL | {"m_nu": 0.3, "w0": -0.8, "wa": -0.5}
    k, z, power = camb_results(point, Z[:7], nonlinear=True).get_nonlinear_matter_power_spectrum()
    inside = (k > 1e-3) & (k < 20)
    ours = MatterSpectra(cosmology_from(**point), gravity="halofit").power(k[inside], z[:, None])
    # CAMB finds the nonlinear scale only to 1e-3 in sigma.
    assert worst(ours, power[:, inside]) < 5e-3


def test_a_short_table_with_distances_enters_by_the_same_door():
    point = TYPICAL | {"m_nu": 0.3, "w0": -1.2, "wa": 0.2}
    results = camb_results(point, Z[:8])
    k, z, power = results.get_linear_matter_power_spectrum()
    chi = results.comoving_radial_distance(z) * point["h"]
    table = LinearTable(k[k < 10], z, power[:, k < 10], chi=chi * (1 + 0.01 * z))
    embedded = MatterSpectra(cosmology_from(**point))
    del point["A_s"]
    tabulated = MatterSpectra(Cosmology(**point, linear=table))
    assert tabulated.cosmo.sigma8 == pytest.approx(results.get_sigma8_0(), rel=3e-4)
    assert worst(tabulated.comoving_distance(z[1:]), (chi * (1 + 0.01 * z))[1:]) < 1e-4
    k, z = np.geomspace(1e-3, 50, 200), np.array([[0], [0.7], [2.5]])
    assert worst(tabulated.power(k, z), embedded.power(k, z)) < 3e-3
    assert worst(tabulated.bispectrum(k, k, k, z), embedded.bispectrum(k, k, k, z)) < 1e-2
