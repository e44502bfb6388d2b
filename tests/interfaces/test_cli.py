import numpy as np
import pytest
from helpers import COSMO, STRONG, run_python, worst

from bcm_likelihood import Likelihood
from bcm_likelihood.cli.main import main
from bcm_likelihood.settings.survey import SurveySettings
from bcm_likelihood.settings.yaml_files import read_yaml
from emulator_core import DataSet, Systematics, cosmology_from, load_response
from emulator_core._io.archive import shipped
from emulator_core.cosmology.correction import shipped_correction
from emulator_core.networks.network import Network
from emulator_core.training import camb_runs
from emulator_core.training.linear_training import fit_linear, linear_errors


@pytest.mark.slow
def test_mock_makes_the_shipped_example(tmp_path, capsys):
    path = tmp_path / "new" / "set.npz"
    assert main(["mock", "-o", str(path)]) == 0
    made, shipped = DataSet.load(path), DataSet.load("euclid_dr1")
    assert made.rows == shipped.rows
    assert worst(made.values, shipped.values) < 1e-5
    assert worst(np.diag(made.covariance), np.diag(shipped.covariance)) < 1e-5

    assert main(["info", str(path)]) == 0
    assert "Analytic: Gaussian terms" in capsys.readouterr().out
    assert main(["mock", "-o", str(path)]) == 1
    assert "pass --force" in capsys.readouterr().err


@pytest.mark.slow
def test_mock_of_another_survey(tmp_path):
    (tmp_path / "nz.csv").write_text("z_mid,a,b\n0.1,0,0\n0.4,2,0\n0.7,1,1\n1.0,0,2\n1.3,0,0\n")
    (tmp_path / "survey.yaml").write_text(
        "sources: {file: nz.csv}\nxi_plus: {min: 2, max: 50, bins: 3}\nmap3: [4]\nbaryons: null\n"
        "cosmology: {A_s: 2e-9}\nsystematics: {m: [0.1, 0]}\n"
        "galaxies_per_arcmin2: [5, 3]\naccuracy: 1"
    )
    assert main(["mock", str(tmp_path / "survey.yaml"), "-o", str(tmp_path / "set.npz")]) == 0
    likelihood = Likelihood.from_file(tmp_path / "set.npz")
    assert len(likelihood.data.rows) == 9 + 4
    cosmo = cosmology_from(Omega_m=0.306, Omega_b=0.0486, h=0.681, n_s=0.967, A_s=2e-9)
    assert likelihood.chi2(cosmo, None, Systematics(m=[0.1, 0])) < 1e-12
    assert likelihood.chi2(cosmo, None) > 1


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("area: 100", "Did you mean 'area_deg2'"),
        ("area_deg2: -1", "area_deg2 = -1 should be greater than 0"),
        ("baryons: {log_Mc: 13}", "Did you mean 'log_mc'"),
        ("baryons: {log_mc: 20}", "log_mc = 20 is outside"),
        ("xi_kappa: {min: 1, max: 10}", "xi_kappa: bins is not set"),
        ("map2: [2, four]", "map2: item 2 = 'four' should be a valid number"),
        ("sources: {file: missing.txt}", "missing.txt"),
        ("", "survey.yaml is empty"),
        ("map2: [4]\ncovariance:", "covariance has no value"),
        ("map2: [4]\nmap3_range: [8, 16]", "map3_range would have no effect without map3"),
        ("baryons: null\nresponse: tng", "response would have no effect"),
        ("accuracy: yes", "accuracy: it must be a number, not True"),
        ("cosmology: {h: 68.1}", "h = 68.1 is outside [0.1, 3]"),
        ("- a list", "name: value"),
        ("map2: [2", "not valid YAML"),
        ("map2: [2]\nmap3: [4]\nmap2: [8]", "'map2' is set a second time on line 3"),
        ("baryons: {log_mc: 13, log_mc: 14}", "'log_mc' is set a second time"),
    ],
)
def test_bad_settings(tmp_path, capsys, text, message):
    (tmp_path / "survey.yaml").write_text(text)
    assert main(["mock", str(tmp_path / "survey.yaml"), "-o", str(tmp_path / "set.npz")]) == 1
    assert message in capsys.readouterr().err
    assert not (tmp_path / "set.npz").exists()


def test_the_listed_survey_holds_the_defaults():
    listed, defaults = SurveySettings.of(read_yaml(shipped("euclid_dr1.yaml"))), SurveySettings()
    assert listed.record() == defaults.record()
    assert set(SurveySettings.model_fields) - listed.model_fields_set == set()


def test_help_does_not_load_jax():
    code = "import sys, bcm_likelihood.cli.main as m; m._parser(); print('jax' in sys.modules)"
    assert run_python(code).stdout == "False\n"


@pytest.mark.slow
def test_retraining_the_halo_response(tmp_path):
    options = ["-o", str(tmp_path), "--work", str(tmp_path), "--effort", "0.007"]
    assert main(["retrain", "halo", *options]) == 0
    rough, k = load_response(tmp_path / "halo"), np.array([0.5, 2, 5])
    assert (
        worst(rough.power(k, 0.5, COSMO, STRONG), load_response().power(k, 0.5, COSMO, STRONG))
        < 0.1
    )
    assert rough.networks["R"].accuracy["paper's box"]["68%"] < 0.03


@pytest.mark.slow
def test_retraining_the_linear_spectrum(tmp_path):
    arguments = [
        "retrain",
        "linear",
        "-o",
        str(tmp_path),
        "--work",
        str(tmp_path),
        "--effort",
        "0.003",
    ]
    assert main(arguments) == 0
    network = Network.load(tmp_path / "linear_power.npz")
    assert network.provenance["nodes"] == len(list((tmp_path / "training").iterdir())) == 9

    # So few runs cannot span the range, but the recipe must be able to learn them.
    runs = camb_runs.cached_runs(camb_runs.training_points(6), tmp_path / "training", 1)
    learned = fit_linear(runs, effort=0.02)
    assert linear_errors(learned, runs).max() < 0.01
    assert linear_errors(shipped_correction(), runs).max() < 0.01
