import logging
from dataclasses import replace

import jax
import numpy as np
import pytest
from helpers import BARYONS, COSMO, ROOT, worst
from scipy.integrate import simpson

from bcm_likelihood import Likelihood
from bcm_likelihood.inference.posterior import Posterior
from bcm_likelihood.runs import read_run
from bcm_likelihood.studies.bispectrum_accuracy import bispectrum_accuracy
from emulator_core import DataSet, InputError, LensingModel, MatterSpectra, Sources
from emulator_core.gravity.errors import bispectrum_modes, power_modes

DATA = DataSet.load("euclid_dr1")
IS_MAP3 = np.array([row.statistic == "map3" for row in DATA.rows])
TARGETS = ["Omega_m", "S8"]


@pytest.fixture(scope="module")
def run():
    return read_run(ROOT / "yaml_examples/euclid_dr1.yaml")


@pytest.fixture(scope="module")
def model(run):
    return run.likelihood.model


def truth(run):
    values = {"S8": COSMO.S8, **COSMO.numbers(), **BARYONS.numbers()}
    return np.array([values[name] for name in run.priors])


def widths(run, likelihood):
    posterior = Posterior(likelihood, run.parameters)
    covariance = posterior.covariance(posterior.fisher(posterior.jacobian(truth(run))))
    return np.sqrt(np.diag(covariance))[[list(run.priors).index(x) for x in TARGETS]]


def shifts(run, values, **options):
    likelihood = Likelihood(replace(DATA, values=values), model=run.likelihood.model, **options)
    offsets = Posterior(likelihood, run.parameters).best_fit(1) - truth(run)
    return offsets[[list(run.priors).index(x) for x in TARGETS]] / widths(run, likelihood)


def test_modes_of_p_are_projected_as_a_direct_quadrature_projects_them():
    plane, radius, spectra = 1.0, 4.0, MatterSpectra(COSMO)
    grid = np.linspace(0.98, 1.02, 41)
    model = LensingModel(Sources(grid, 0.02**2 - (grid - plane) ** 2 + 1e-12), map2=[radius])
    z, ell = np.linspace(1e-3, plane, 120), np.geomspace(1, 2e4, 200)[:, None]
    chi = spectra.comoving_distance(z)
    kernel = 1.5 * COSMO.Omega_m / 2997.92458**2 * (1 + z) * (1 - chi / chi[-1])
    x = (ell * np.radians(radius / 60)) ** 2 / 2
    terms = kernel**2 * spectra.power(ell / chi, z) * (ell * x * np.exp(-x)) ** 2 / (2 * np.pi)
    expected = [
        simpson(simpson(terms * mode, x=chi), x=np.log(ell[:, 0]))
        for mode in power_modes(ell / chi, z).values()
    ]
    found = model.error_vectors(COSMO)[2][:, 0]
    assert np.abs(found - expected).max() < 0.01 * np.abs(expected).max()


def test_the_errors_vanish_where_perturbation_theory_holds():
    k, z = np.array([3e-3, 1.0]), np.array(0.3)
    power = np.linalg.norm(list(power_modes(k, z).values()), axis=0)
    bispectrum = np.linalg.norm(list(bispectrum_modes(k, k, k, z).values()), axis=0)
    assert max(power[0], bispectrum[0]) < 1e-3
    assert 0.01 < power[1] < 0.03
    assert 0.08 < bispectrum[1] < 0.15


def test_it_equals_fitting_the_modes_with_unit_priors(model):
    exact = Likelihood(DATA, model=model, gravity_error=False)
    vector = DATA.values * np.where(IS_MAP3, 1.1, 0.99)
    modes = np.concatenate(list(model.error_vectors(COSMO).values()))
    columns = np.array([exact.residuals(DATA.values + mode) for mode in modes]).T
    design = np.vstack([columns, np.eye(len(modes))])
    target = np.append(exact.residuals(vector), np.zeros(len(modes)))
    best = np.linalg.lstsq(design, target)[1][0]
    assert Likelihood(DATA, model=model).chi2_of_vector(vector) == pytest.approx(best, rel=1e-6)
    assert best < 0.7 * exact.chi2_of_vector(vector)


def test_the_scales_and_the_reference_point(model):
    def added(setting, data=DATA):
        total = Likelihood(data, model=model, gravity_error=setting, theory_error=0).covariance
        return np.diag(total - DATA.covariance)

    usual = added(True)
    assert not added(False).any()
    assert worst(added(2), 4 * usual) < 1e-6
    assert worst(added({"bispectrum": 0.5}), np.where(IS_MAP3, 0.25, 1) * usual) < 1e-6
    assert (added({"cosmology": {"S8": 0.7}}) < usual).all()
    # Noise in the data must not reach the covariance.
    assert worst(added(True, replace(DATA, values=-DATA.values)), usual) < 1e-12


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"gravity_error": -1}, "gravity_error.* should be greater than or equal to 0"),
        ({"gravity_error": {"bispectra": 1}}, "Did you mean 'bispectrum'"),
        ({"gravity_error": {"bispectrum": 2}, "statistics": "map2"}, "bispectrum has no effect"),
        ({"gravity_error": {"scale": 0, "cosmology": {"S8": 0.8}}}, "cosmology has no effect"),
    ],
)
def test_bad_settings(options, message):
    with pytest.raises(InputError, match=message):
        Likelihood(DATA, **options)


@pytest.mark.slow
def test_a_wrong_gravity_leaves_omega_m_and_s8_within_one_sigma(run):
    for factor in (0.92, 1.08):
        values = DATA.values * np.where(IS_MAP3, factor, 1)
        assert np.abs(shifts(run, values)).max() < 1
        assert abs(shifts(run, values, gravity_error=False)[0]) > 1.3
    for gravity in ("halofit", "hmcode2020"):
        values = LensingModel(**DATA.survey(), gravity=gravity).predict(COSMO, BARYONS).vector
        assert np.abs(shifts(run, values)).max() < 1
    second = Likelihood(DATA, statistics=["xi_kappa", "map2"])
    assert widths(run, run.likelihood)[0] < 0.92 * widths(run, second)[0]


def test_the_accuracy_that_b_needs_gives_the_tolerated_bias(run, model):
    starts = zip(run.priors.items(), truth(run), strict=True)
    parameters = run.parameters | {name: prior._replace(start=x) for (name, prior), x in starts}
    exact = Likelihood(DATA, model=model, gravity_error=False)
    found = bispectrum_accuracy(Posterior(exact, parameters), TARGETS)
    assert 0.08 < found.today < 0.16
    assert worst(found.sigma[0], widths(run, exact)) < 1e-3
    assert (np.diff(found.sigma, axis=0) > 0).all()
    # A small error widens the errors in quadrature by the bias that it would have caused.
    widening = np.sqrt(found.sigma[1] ** 2 / found.sigma[0] ** 2 - 1)
    assert worst(widening, 0.3 * found.errors[1] / found.needed) < 0.05


def test_the_log_says_when_another_model_made_the_mock(caplog):
    rows = {"statistics": "map2", "gravity_error": False}
    with caplog.at_level(logging.WARNING):
        Likelihood(DATA, **rows)
        assert not caplog.text
        Likelihood(DATA, gravity="halofit", response="tng", **rows)
    assert "made with gravity: nbody, and is fitted with halofit" in caplog.text
    assert "made with response: halo, and is fitted with tng" in caplog.text


@pytest.mark.slow
def test_a_hosts_gravity_has_the_error_and_the_compression_of_the_default():
    options = {"statistics": "map2", "compression": {"parameters": ["Omega_m", "S8"]}}
    host = Likelihood(DATA, gravity="host", **options)
    usual = Likelihood(DATA, gravity_error=1.7, **options)
    np.testing.assert_allclose(host.compress(np.eye(5)), usual.compress(np.eye(5)), rtol=1e-6)
    np.testing.assert_allclose(host.covariance, np.eye(2), atol=1e-8)


def test_a_first_call_may_be_traced_and_a_bad_reference_is_no_rejected_point():
    likelihood = Likelihood(DATA, statistics="map2")
    value = jax.jit(lambda x: likelihood.log_likelihood(replace(COSMO, sigma8=x), None))(0.8)
    fresh = Likelihood(DATA, statistics="map2", model=likelihood.model)
    assert worst(value, fresh.log_likelihood(replace(COSMO, sigma8=0.8), None)) < 1e-5
    far = {"statistics": "map2", "gravity_error": {"cosmology": {"h": 1.5}}}
    with pytest.raises(InputError, match="gravity_error: cosmology: h = 1") as error:
        Likelihood(DATA, model=likelihood.model, **far).chi2(COSMO, None)
    assert type(error.value) is InputError
