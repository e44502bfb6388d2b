import logging

import numpy as np
import pytest
from cobaya import LoggedError, get_model, run
from cobaya.yaml import yaml_load_file
from helpers import BARYONS, COSMO, D3A, ROOT, TABLE_4, reference

from bcm_likelihood import Likelihood
from bcm_likelihood.cli.main import main
from emulator_core import Baryons, Cosmology, LensingModel, MatterSpectra, Systematics

GRAVITY, FEEDBACK, LENSING = (
    f"bcm_likelihood.cobaya.{x}" for x in ("Gravity", "Feedback", "Lensing")
)
SHAPE = {name: value for name, value in D3A.items() if name != "sigma8"}


def uniform(low, high):
    return {"prior": {"min": low, "max": high}}


def info(params, gravity=None, **options):
    return {
        "theory": {GRAVITY: gravity, FEEDBACK: None},
        "likelihood": {LENSING: {"data_file": "euclid_dr1", "statistics": ["map2"]} | options},
        "params": SHAPE | params,
    }


def example():
    return yaml_load_file(str(ROOT / "yaml_examples" / "euclid_dr1.yaml"))


def test_the_example_equals_python_and_baryons_are_fast(monkeypatch):
    model = get_model({key: example()[key] for key in ("theory", "likelihood", "params")})
    point = {"Omega_m": 0.3, "Omega_b": 0.05, "S8": 0.8} | TABLE_4
    cosmo = Cosmology(**D3A | {"Omega_m": 0.3, "Omega_b": 0.05, "sigma8": 0.8})
    expected = Likelihood.from_file("euclid_dr1").log_likelihood(cosmo, BARYONS)
    assert model.loglike(point, return_derived=False) == pytest.approx(expected, abs=1e-6)

    blocks, _ = model.get_param_blocking_for_sampler()
    assert blocks == [["Omega_m", "Omega_b", "S8"], list(TABLE_4)]
    monkeypatch.setattr(LensingModel, "gravity", lambda *_: pytest.fail("gravity ran again"))
    assert model.loglike(point | {"log_mc": 13}, return_derived=False) != pytest.approx(expected)
    assert model.loglike(point, return_derived=False) == pytest.approx(expected, abs=1e-6)


@pytest.mark.slow
def test_every_amplitude_gives_the_same_point():
    amplitudes = {"sigma8": 0.807, "S8": COSMO.S8, "A_s": float(MatterSpectra(COSMO).A_s)}
    for name, value in amplitudes.items():
        params = dict.fromkeys(amplitudes) | {name: uniform(0.9 * value, 1.1 * value)}
        loglike, derived = get_model(info(params)).loglike({name: value} | TABLE_4)
        assert -0.01 < loglike <= 0
        others = [x for key, x in amplitudes.items() if key != name]
        assert derived == pytest.approx([*others, 0])  # The last is extrapolated.


def test_percival_counts_the_sampled_parameters_and_systematics_reach_the_model(monkeypatch):
    params = {"sigma8": uniform(0.7, 0.9), "m_1": uniform(-0.1, 0.1), "dz_1": 0.01, "A_ia": 0.5}
    model = get_model(info(params, n_mocks=20))
    python = Likelihood.from_file("euclid_dr1", statistics=["map2"], n_mocks=20, n_parameters=7)
    baryons = TABLE_4 | {"log_mc": 13}
    expected = python.log_likelihood(
        COSMO, Baryons(**baryons), Systematics(m=0.02, dz=0.01, A_ia=0.5)
    )
    assert model.loglike({"sigma8": 0.807, "m_1": 0.02} | baryons)[0] == pytest.approx(
        expected, abs=1e-6
    )
    monkeypatch.setattr(LensingModel, "correct", lambda *_: pytest.fail("baryons ran again"))
    assert model.loglike({"sigma8": 0.807, "m_1": 0.05} | baryons)[0] < expected


def test_gravity_only():
    settings = info({"sigma8": uniform(0.7, 0.9)}, baryons=False)
    del settings["theory"][FEEDBACK]
    expected = Likelihood.from_file("euclid_dr1", statistics=["map2"]).log_likelihood(COSMO, None)
    assert get_model(settings).loglike([0.807])[0] == pytest.approx(expected, abs=1e-6)


@pytest.mark.parametrize(
    ("params", "message"),
    [
        ({"sigma8": 0.8, "Omega_m": uniform(0.05, 0.5)}, r"Omega_m = 0.05 .*accept_truncation"),
        ({"sigma8": 0.8, "log_mc": uniform(9, 16)}, r"log_mc = 9 is outside \[10, 16\]"),
        ({"S8": uniform(0.7, 3.6), "Omega_m": uniform(0.1, 0.5)}, r"sigma8 = 6.235\d+ is outside"),
        ({"sigma8": {"prior": {"dist": "norm", "loc": 0.8, "scale": 0.3}}}, "prior is wider"),
        (
            {
                "logA": uniform(1.6, 8) | {"drop": True},
                "A_s": "lambda logA: 1e-10 * np.exp(logA)",
            },
            r"sigma8 = 9\.\d+ is outside",
        ),
        ({"sigma8": 0.8, "dz_1": uniform(-1, 1)}, "dz_1 = -?1 is outside"),
        ({"sigma8": 0.8, "h": 0.95}, r"h = 0.95 is outside \[0.55, 0.91\]"),
        ({"sigma8": 0.8, "S8": 0.8}, "exactly one of"),
        ({"sigma8": 0.8, "dz_2": 0.0}, "Could not find anything to use"),
    ],
)
def test_set_up_mistakes_stop_the_run(params, message):
    with pytest.raises(LoggedError, match=message):
        get_model(info(params))


def test_a_missing_file_stops_the_run():
    with pytest.raises(LoggedError, match=r"Cannot read nowhere\.npz"):
        get_model(info({"sigma8": 0.8}, data_file="nowhere.npz"))


def test_rejections_are_logged_once_and_bugs_stop_the_run(caplog, monkeypatch):
    model = get_model(info({"sigma8": uniform(0.3, 8)}, gravity={"accept_truncation": True}))
    logging.getLogger().addHandler(caplog.handler)
    for sigma8 in (7, 7.5):
        assert model.loglike({"sigma8": sigma8} | TABLE_4)[0] == -np.inf
    assert caplog.text.count("Point rejected") == 1
    assert "sigma8 = 7 is outside [1e-05, 6]" in caplog.text
    assert np.isfinite(model.loglike({"sigma8": 0.6} | TABLE_4)[0])

    monkeypatch.setattr(LensingModel, "correct", lambda *_: 1 / 0)
    with pytest.raises(LoggedError, match="ZeroDivisionError"):
        model.loglike({"sigma8": 0.7} | TABLE_4)


@pytest.mark.slow
def test_the_example_samples_a_mock_of_a_real_n_of_z(tmp_path, monkeypatch, capsys):
    nz = reference("nofz/nofz_FS2_mean.dat")
    monkeypatch.chdir(tmp_path)
    assert main(["mock", "--nz", str(nz), "-o", "flagship.npz"]) == 0
    settings = example()
    settings["likelihood"][LENSING]["data_file"] = "flagship.npz"
    settings["sampler"]["mcmc"]["max_samples"] = 500
    chain = run(settings)[1].products()["sample"]
    assert chain["chi2"].min() < 2
    assert abs(chain.mean()[2] - COSMO.S8) < 0.015

    assert main(["summary", "chains/euclid_dr1"]) == 0
    assert "log_theta_inn" in capsys.readouterr().out.partition("best sample")[2]
    assert (tmp_path / "chains" / "euclid_dr1_corner.png").read_bytes().startswith(b"\x89PNG")
