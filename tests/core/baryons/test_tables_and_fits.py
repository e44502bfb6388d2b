from dataclasses import replace

import numpy as np
import pytest
import yaml
from cobaya import LoggedError, get_model
from helpers import (
    BARYONS,
    COSMO,
    D3A,
    STRONG,
    TABLE_4,
    euclid_sources,
    gravity_only,
    reference,
    worst,
)

from bcm_likelihood import Likelihood
from bcm_likelihood.cli.main import main
from emulator_core import (
    Baryons,
    Cosmology,
    InputError,
    LensingModel,
    MatterSpectra,
    OutOfRangeError,
    load_response,
)
from emulator_core.baryons.simulations.ratios import MeasuredRatios
from emulator_core.training.fitting import fit_baryons

HALO = load_response()
BAHAMAS = (0.2793, 0.0463, 0.821, 0.700, 0.972)
RUNS = {
    "bahamas": BAHAMAS,
    "bahamas_lowagn": BAHAMAS,
    "tng300": (0.3089, 0.0486, 0.8159, 0.6774, 0.9667),
    "eagle": (0.307, 0.04825, 0.8288, 0.6777, 0.9611),
}


def triangles(count, low, high, seed):
    sides = np.exp(np.random.default_rng(seed).uniform(np.log(low), np.log(high), (count, 3)))
    return sides[2 * sides.max(axis=1) <= sides.sum(axis=1)]


def write_table(path, baryons):
    """A table of the halo response, standing in for a simulation's."""
    z, k, sides = np.linspace(0, 3, 13), np.geomspace(0.02, 30, 120), triangles(60_000, 0.02, 30, 0)
    power = HALO.power(k, z[:, None], COSMO, baryons)
    bispectrum = HALO.bispectrum(*sides.T, z[:, None], COSMO, baryons)
    np.savez(path, z=z, k=k, S=power, triangles=sides, R=bispectrum)
    return str(path)


@pytest.fixture(scope="module")
def table(tmp_path_factory):
    return write_table(tmp_path_factory.mktemp("table") / "run.npz", BARYONS)


@pytest.mark.slow
def test_equilateral_triangles_do_not_stand_in_for_other_shapes(tmp_path):
    z, k = np.array([0, 5]), np.geomspace(0.02, 30, 60)
    values = HALO.bispectrum(k, k, k, z[:, None], COSMO, BARYONS)
    np.savez(tmp_path / "run.npz", z=z, triangles=np.transpose([k, k, k]), R=values)
    response = load_response({"power": "halo", "bispectrum": str(tmp_path / "run.npz")})
    assert worst(response.bispectrum(k, k, k, 0, COSMO, BARYONS), values[0]) < 5e-3
    with pytest.raises(OutOfRangeError, match=r"shortest / longest side = 0\.1 is outside"):
        response.bispectrum(1, 0.1, 1, 0, COSMO, BARYONS)
    model = LensingModel(euclid_sources(), map3=[4], response=response)
    with pytest.raises(InputError, match="Map3 needs R for all shapes"):
        model.predict(COSMO, BARYONS)


def test_a_table_gives_back_the_function_that_it_samples(table):
    response, sides, point = load_response(table), triangles(3000, 0.03, 20, 1).T, (0.6, COSMO)
    k = sides[0]
    assert worst(response.power(k, *point, STRONG), HALO.power(k, *point, BARYONS)) < 2e-3
    errors = (
        response.bispectrum(*sides, *point, STRONG) / HALO.bispectrum(*sides, *point, BARYONS) - 1
    )
    assert np.percentile(np.abs(errors), 95) < 3e-3
    with pytest.raises(InputError, match=r"z = 3.2 is outside \[0, 3\]"):
        response.power(1, 3.2, COSMO, BARYONS)
    with pytest.raises(InputError, match="baryons=None means gravity only"):
        MatterSpectra(COSMO, response=table)


@pytest.mark.slow
def test_a_table_in_cobaya_samples_no_baryon_parameter(table):
    exact = {"gravity_error": False}
    lensing = {"data_file": "euclid_dr1"} | exact

    def model(response):
        theory = {"Gravity": None, "Feedback": {"response": response}}
        return get_model(
            {
                "theory": {f"bcm_likelihood.cobaya.{name}": x for name, x in theory.items()},
                "likelihood": {"bcm_likelihood.cobaya.Lensing": lensing},
                "params": D3A | {"sigma8": {"prior": {"min": 0.7, "max": 0.9}}},
            }
        )

    assert -0.5 < model(table).loglike([0.807])[0] < 0
    mixed = {"power": table, "bispectrum": "tng"}
    likelihood = Likelihood.from_file("euclid_dr1", response=mixed, **exact)
    expected = likelihood.log_likelihood(COSMO, BARYONS)
    assert model(mixed).loglike([0.807])[0] == pytest.approx(expected, abs=1e-6)
    assert expected < -10
    with pytest.raises(LoggedError, match="The tng response has no S"):
        model("tng")


def test_the_tng_formula_equals_takahashis_code():
    *arguments, _, expected = gravity_only("bihalofit")
    assert worst(load_response("tng").bispectrum(*arguments, COSMO, BARYONS), expected) < 1e-6


@pytest.mark.slow
@pytest.mark.parametrize("name", RUNS)
def test_real_tables_and_the_halo_response_fitted_to_them(name):
    path = reference(f"hydro/foreman2020_{name}.npz")
    raw, response = np.load(path), load_response(path)
    assert worst(response.power(raw["k"], raw["z"][:, None], COSMO, BARYONS), raw["S"]) < 1e-9
    good = raw["R_err"][1] < 0.02
    errors = response.bispectrum(*raw["triangles"][good].T, 1, COSMO, BARYONS) - raw["R"][1, good]
    assert np.percentile(np.abs(errors), 95) < 5e-3

    cosmo = Cosmology(**dict(zip(D3A, RUNS[name], strict=True)))
    for z in (0, 1):
        residuals = fit_baryons(HALO, MeasuredRatios.load(path), cosmo, [z]).summary()
        assert residuals["S"] < 0.01
        assert residuals["R"] < 0.02


@pytest.mark.slow
@pytest.mark.parametrize("z", [0, 1])
def test_feedback_stronger_than_bahamas_is_fitted_with_the_optional_parameters(z):
    ratios = MeasuredRatios.load(reference("hydro/foreman2020_bahamas.npz"))
    stronger = replace(ratios, S=ratios.S**1.5, R=ratios.R**1.5)
    cosmo = Cosmology(**dict(zip(D3A, RUNS["bahamas"], strict=True)))
    fit = fit_baryons(HALO, stronger, cosmo, [z], free=["log_theta_out", "log_m_inn"])
    assert fit.summary()["S"] < 0.01
    assert fit.summary()["R"] < 0.02


@pytest.mark.slow
def test_bcm_fit_frees_an_optional_parameter(tmp_path, capsys):
    truth = STRONG.numbers() | {"log_theta_out": 0.7}
    command = ["fit", write_table(tmp_path / "run.npz", Baryons(truth)), "--force", "-o"]
    command += [str(tmp_path / "fit"), "--cosmology", *(f"{x}={y}" for x, y in D3A.items())]
    assert main(command) == 0
    assert "may improve with: --free log_theta_out log_m_inn" in capsys.readouterr().out
    assert main([*command, "--free", "log_theta_out"]) == 0
    found = yaml.safe_load((tmp_path / "fit.yaml").read_text())["baryons"]
    assert found == pytest.approx({x: truth[x] for x in [*TABLE_4, "log_theta_out"]}, abs=0.03)
    assert main([*command, "--free", "log_mc"]) == 1
    assert "optional parameter" in capsys.readouterr().err


@pytest.mark.slow
def test_all_flamingo_models_are_fitted():
    path = reference("hydro/flamingo_S.npz")
    names = np.load(path)["names"]
    assert len(names) == 9
    for name in names:
        ratios = MeasuredRatios.load(f"{path}:{name}")
        for z in (0, 1):
            assert (
                fit_baryons(HALO, ratios, COSMO, [z], k_range=(0.099, 10.01)).summary()["S"] < 5e-3
            )
    with pytest.raises(InputError, match=r"write flamingo_S\.npz:NAME, with one of fgas-8sigma"):
        load_response(path)


@pytest.mark.slow
def test_bcm_fit_recovers_parameters_and_slopes(tmp_path, capsys):
    truth = TABLE_4 | {"log_beta": 0.1, "log_mc_slope": 0.8}
    table = write_table(tmp_path / "run.npz", Baryons(**truth))
    command = ["fit", table, "--cosmology", *(f"{name}={x}" for name, x in D3A.items())]
    command += ["--k", "0.1", "20", "--slopes", "-o", str(tmp_path / "fit")]
    assert main([*command, "--z", "0", "0.5", "1"]) == 0
    found = yaml.safe_load((tmp_path / "fit.yaml").read_text())["baryons"]
    assert {name: found[name] for name in truth} == pytest.approx(truth, abs=0.01)
    assert (tmp_path / "fit.png").read_bytes().startswith(b"\x89PNG")
    assert main([*command, "--z", "0", "0.4", "--force"]) == 1
    assert "not all of [0.0, 0.4]" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"S": np.ones((5, 2))}, r"S has shape \(5, 2\), not \(2, 5\)"),
        ({"S": np.zeros((2, 5))}, "must be positive"),
        ({"S": np.full((2, 5), np.nan)}, "at least 2 usable"),
        ({"S": None}, "need z >= 0, and S with k"),
        ({"triangles": [[1, 3, 1]], "R": [[1], [1]]}, r"\[3.0, 1.0, 1.0\] is open"),
    ],
)
def test_bad_tables(change, message):
    with pytest.raises(InputError, match=message):
        MeasuredRatios(**{"z": [0, 1], "k": [1, 2, 3, 4, 5], "S": np.ones((2, 5))} | change)
