"""The example's pipeline, and CosmoSIS's samplers on it."""

import numpy as np
import pytest
from cosmosis_runs import (
    SHAPE,
    START,
    runs_fixture,  # noqa: F401
    start,
)
from helpers import BARYONS, camb_results, command, shell, worst

from bcm_likelihood import Likelihood
from emulator_core import InputError, LensingModel, MatterSpectra, Systematics, cosmology_from


def test_all_modules_equal_python(runs):
    options = {"likelihood.n_mocks": 570, "lensing.sections": "T"}
    values = {"shear_calibration_parameters.m1": "-0.1 0.01 0.1", "wl_photoz_errors.bias_1": 0.01}
    values |= {"intrinsic_alignment_parameters.a": 0.5, "intrinsic_alignment_parameters.alpha": 1.0}
    values["intrinsic_alignment_parameters.z0"] = 0.62
    block = start(runs.example("cosmology baryons bispectrum lensing likelihood", options, values))
    python = Likelihood.from_file("euclid_dr1", n_mocks=570, n_parameters=9)
    point = (START, BARYONS, Systematics(m=0.01, dz=0.01, A_ia=0.5, alpha_ia=1))
    assert block["likelihoods", "bcm_like"] == pytest.approx(
        python.log_likelihood(*point), abs=1e-6
    )
    prediction = python.model.predict(*point)
    assert worst(block["map3", "map3-bin_1_1_1"], prediction.map3) < 1e-12
    assert worst(block["xi_kappa", "bin_1_1"], prediction.xi_kappa) < 1e-12

    matter, gravity = MatterSpectra(START, BARYONS), MatterSpectra(START)
    z, k, power = block.get_grid("matter_power_nl", "z", "k_h", "p_k")
    assert worst(power, matter.power(k, z[:, None])) < 1e-6
    assert worst(block["matter_power_nl_gravity_only", "p_k"], gravity.power(k, z[:, None])) < 1e-6
    sides = [block["matter_bispectrum_nl", f"k{i}_h"] for i in (1, 2, 3)]
    assert worst(block["matter_bispectrum_nl", "b_k"][1], matter.bispectrum(*sides, 1)) < 1e-6

    camb = camb_results(SHAPE | {"m_nu": 0, "w0": -1, "wa": 0, "A_s": 2e-9}, z[::20])
    assert worst(block["distances", "d_a"][1:], camb.angular_diameter_distance(z[1:])) < 1e-4
    assert worst(block["distances", "h"], camb.h_of_z(z)) < 1e-4
    rate = (camb.get_fsigma8() / camb.get_sigma8())[::-1]
    assert worst(block["growth_parameters", "f_z"][::20], rate) < 2e-3


def test_only_what_has_changed_is_redone(runs, monkeypatch, capfd):
    values = {
        "shear_calibration_parameters.m1": "-0.1 0.0 0.1",
        "baryon_parameters.m_c": "9. 14. 16.",
    }
    options = {"lensing.statistics": "map2", "lensing.accept_truncation": "T"}
    built = runs.example("lensing likelihood", options, values)
    first = start(built)["likelihoods", "bcm_like"]

    def moved(name, value):
        point = built.start_vector()
        point[[x.name for x in built.varied_params].index(name)] = value
        return built.posterior(point)[0]

    monkeypatch.setattr(LensingModel, "gravity", lambda *_: pytest.fail("gravity ran again"))
    assert moved("m_c", 9.5) == moved("m_c", 9.2) == -np.inf
    assert capfd.readouterr().err.count("Point rejected: log_mc = 9.") == 1
    assert np.isfinite(moved("m_c", 13))
    assert start(built)["likelihoods", "bcm_like"] == first
    monkeypatch.setattr(LensingModel, "correct", lambda *_: pytest.fail("baryons ran again"))
    assert moved("m1", 0.05) < moved("m1", 0) - 10


@pytest.mark.parametrize(
    ("options", "values", "message"),
    [
        ({"lensing.scale_cut": "x"}, {}, "Did you mean 'scale_cuts'"),
        ({}, {"cosmological_parameters.omega_m": "0.06 0.3 0.4"}, "Omega_m = 0.06"),
        ({}, {"baryon_parameters.eta": "-1.0 -0.3 0.2"}, "prior is wider"),
    ],
)
def test_set_up_mistakes(runs, options, values, message):
    with pytest.raises(InputError, match=message):
        runs.example("lensing likelihood", options, values)


@pytest.fixture
def examples(runs):
    return runs.folder


TWO_PARAMETERS = [
    "cosmological_parameters.omega_b=0.0486",
    *(
        f"baryon_parameters.{x}"
        for x in ["m_c=14.", "m1_z0_cen=11.", "beta=-.35", "eta=-.35", "theta_inn=-1."]
    ),
]


def sample(examples, *options, launcher=(), flags=()):
    arguments = [command("cosmosis"), *flags, examples / "euclid_dr1.ini", "-v", *TWO_PARAMETERS]
    return shell(*launcher, *arguments, "-p", *options, cwd=examples.parent)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("options", "mpi"),
    [
        (["runtime.sampler=emcee", "emcee.walkers=8", "emcee.samples=150"], True),
        (
            [
                "runtime.sampler=nautilus",
                "nautilus.n_live=150",
                "nautilus.n_eff=200",
                "nautilus.n_networks=1",
            ],
            False,
        ),
    ],
)
def test_samplers(examples, options, mpi):
    parallel = {"launcher": [command("mpirun"), "-n", "2"], "flags": ["--mpi"]} if mpi else {}
    result = sample(examples, *options, **parallel)
    assert result.returncode == 0, result.stdout + result.stderr
    chain = np.loadtxt(examples.parent / "chains" / "euclid_dr1_cosmosis.txt")
    assert chain[chain[:, -1].argmax(), :2] == pytest.approx([0.306, 0.815], abs=0.003)


@pytest.mark.slow
def test_the_test_and_fisher_samplers(examples):
    result = sample(examples, "runtime.sampler=test fisher")
    assert result.returncode == 0, result.stdout + result.stderr
    assert (examples.parent / "chains" / "euclid_dr1_test" / "likelihoods").is_dir()
    fisher = np.loadtxt(examples.parent / "chains" / "euclid_dr1_cosmosis.txt")
    python = Likelihood.from_file("euclid_dr1")
    chi2 = [python.chi2(cosmology_from(**SHAPE, S8=0.81503 + x), BARYONS) for x in (-1e-3, 0, 1e-3)]
    assert fisher[1, 1] == pytest.approx(np.diff(chi2, 2)[0] / 2e-6, rel=0.01)


@pytest.mark.slow
def test_maxlike_finds_the_minimum_from_afar(runs):
    from cosmosis import run_cosmosis
    from cosmosis.output import InMemoryOutput

    built, output = (
        runs.example("lensing likelihood", {"runtime.sampler": "maxlike"}),
        InMemoryOutput(),
    )
    truth = built.start_vector()
    for parameter, x in zip(
        built.varied_params, [0.27, 0.055, 0.85, 12, 12, 0, -0.1, -0.5], strict=True
    ):
        parameter.start = x
    run_cosmosis(built.options, pipeline=built, output=output)
    assert output["like"][-1] >= built.likelihood(truth)[0]
    assert output.rows[-1][2] == pytest.approx(truth[2], abs=5e-4)


@pytest.mark.slow
def test_forked_workers_are_refused_at_once(examples):
    result = sample(examples, "runtime.sampler=emcee", flags=["--smp", "2"])
    assert result.returncode != 0
    assert "Use MPI" in result.stdout + result.stderr
