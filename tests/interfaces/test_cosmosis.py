import os
from pathlib import Path

import numpy as np
import pytest
from helpers import BARYONS, D3A, camb_results, command, installed, reference, shell, worst

from bcm_likelihood import Likelihood, load_data
from bcm_likelihood.cli.main import main
from emulator_core import (
    Cosmology,
    InputError,
    LensingModel,
    MatterSpectra,
    Sources,
    Systematics,
    cosmology_from,
    load_response,
)

LIBRARY = os.environ.get("COSMOSIS_STANDARD_LIBRARY")
SHAPE = {name: value for name, value in D3A.items() if name != "sigma8"}
START = cosmology_from(**SHAPE, S8=0.81503)


@pytest.fixture
def examples(tmp_path):
    installed("cosmosis")
    assert main(["examples", str(tmp_path / "my examples")]) == 0
    return tmp_path / "my examples"


@pytest.fixture
def pipeline(examples):
    """The example's pipeline, with {"section.key": value} changed in its two files."""
    from cosmosis.runtime import Inifile, LikelihoodPipeline

    def build(modules, options=None, values=None):
        def read(name, changes):
            override = {tuple(key.split(".")): str(value) for key, value in changes.items()}
            return Inifile(str(examples / name), override=override)

        ini = read("euclid_dr1.ini", {"pipeline.modules": modules} | (options or {}))
        return LikelihoodPipeline(ini, values=read("euclid_dr1_values.ini", values or {}))

    return build


def start(pipeline):
    return pipeline.run_parameters(pipeline.start_vector())


def extra_module(examples, name, body):
    """A module of the user's own, which runs ``body`` on the block."""
    text = "import numpy as np\ndef setup(options): return {}\n"
    text += f"def execute(block, _):\n {body}\n return 0\n"
    (examples / f"{name}.py").write_text(text)
    return {f"{name}.file": f"{name}.py"}


def test_all_modules_equal_python(pipeline):
    options = {"likelihood.n_mocks": 570, "lensing.sections": "T"}
    values = {"shear_calibration_parameters.m1": "-0.1 0.01 0.1", "wl_photoz_errors.bias_1": 0.01}
    values |= {"intrinsic_alignment_parameters.a": 0.5, "intrinsic_alignment_parameters.alpha": 1.0}
    block = start(pipeline("cosmology baryons bispectrum lensing likelihood", options, values))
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


def test_only_what_has_changed_is_redone(pipeline, monkeypatch, capsys):
    values = {
        "shear_calibration_parameters.m1": "-0.1 0.0 0.1",
        "baryon_parameters.m_c": "9. 14. 16.",
    }
    options = {"lensing.statistics": "map2", "lensing.accept_truncation": "T"}
    built = pipeline("lensing likelihood", options, values)
    first = start(built)["likelihoods", "bcm_like"]

    def moved(name, value):
        point = built.start_vector()
        point[[x.name for x in built.varied_params].index(name)] = value
        return built.posterior(point)[0]

    monkeypatch.setattr(LensingModel, "gravity", lambda *_: pytest.fail("gravity ran again"))
    assert moved("m_c", 9.5) == moved("m_c", 9.2) == -np.inf
    assert capsys.readouterr().err.count("Point rejected: log_mc = 9.") == 1
    assert np.isfinite(moved("m_c", 13))
    assert start(built)["likelihoods", "bcm_like"] == first
    monkeypatch.setattr(LensingModel, "correct", lambda *_: pytest.fail("baryons ran again"))
    assert moved("m1", 0.05) < moved("m1", 0) - 10


@pytest.mark.parametrize(
    ("options", "values", "message"),
    [
        ({"lensing.scale_cut": "x"}, {}, "Did you mean 'scale_cuts'"),
        ({}, {"cosmological_parameters.omega_m": "0.1 0.3 0.4"}, "sigma8 = 1.558"),
        ({}, {"baryon_parameters.eta": "-1.0 -0.3 0.2"}, "prior is wider"),
    ],
)
def test_set_up_mistakes(pipeline, options, values, message):
    with pytest.raises(InputError, match=message):
        pipeline("lensing likelihood", options, values)


@pytest.mark.parametrize(
    ("modules", "values", "message"),
    [
        ("cosmology baryons baryons", {}, "already has the halo response"),
        ("cosmology other baryons", {}, "has overwritten matter_power_nl"),
        ("cosmology baryons", {"halo_model_parameters.logt_agn": 7.8}, "HMcode feedback"),
        ("cosmology baryons", {"baryon_parameters.theta_out": 0.2}, "theta_out"),
        ("cosmology", {"cosmological_parameters.omega_k": 0.01}, "must be flat"),
    ],
)
def test_a_wrong_pipeline_stops_the_run(pipeline, examples, capsys, modules, values, message):
    other = extra_module(examples, "other", "block['matter_power_nl', 'p_k'] *= 0.9")
    with pytest.raises(SystemExit):
        start(pipeline(modules, other, values))
    assert message in capsys.readouterr().err


def test_a_photo_z_shift_counts_once(pipeline, examples):
    shape = "(lambda z: np.maximum(z, 0)**2 * np.exp(-abs(z / 0.636396)**1.5) * (z < 3))"
    load = "s = 'nz_source'; block[s, 'nbin'] = 1; block[s, 'z'] = z = np.linspace(0, 3.1, 311)"
    shift = "s = 'nz_source'; z = block[s, 'z'] - block['wl_photoz_errors', 'bias_1']"
    options = extra_module(examples, "load", f"{load}; block[s, 'bin_1'] = {shape}(z)")
    options |= extra_module(examples, "shift", f"{shift}; block[s, 'bin_1'] = {shape}(z)")
    python = Likelihood.from_file("euclid_dr1", statistics=["map2"]).model
    expected = python.predict(START, BARYONS, Systematics(dz=0.03)).vector
    for modules in ("load lensing", "load shift lensing"):
        built = pipeline(
            modules, options | {"lensing.statistics": "map2"}, {"wl_photoz_errors.bias_1": 0.03}
        )
        assert worst(start(built)["bcm_lensing", "vector"], expected) < 2e-4


def test_a_boltzmann_modules_spectrum_is_used(pipeline, examples):
    k, z = np.geomspace(1e-4, 20, 500), np.linspace(0, 3, 31)
    other = MatterSpectra(Cosmology(**D3A | {"sigma8": 0.77}))
    np.savez(examples / "grid.npz", k=k, z=z, p=other.linear_power(k[:, None], z))
    body = f"g = np.load({str(examples / 'grid.npz')!r}); "
    body += "block.put_grid('matter_power_lin', 'k_h', g['k'], 'z', g['z'], 'p_k', g['p'])"
    block = start(pipeline("grid lensing", extra_module(examples, "grid", body)))
    expected = Likelihood.from_file("euclid_dr1").model.predict(other.cosmo, BARYONS).vector
    assert worst(block["bcm_lensing", "vector"], expected) < 1e-3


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


def test_the_test_and_fisher_samplers(examples):
    result = sample(examples, "runtime.sampler=test fisher")
    assert result.returncode == 0, result.stdout + result.stderr
    assert (examples.parent / "chains" / "euclid_dr1_test" / "likelihoods").is_dir()
    fisher = np.loadtxt(examples.parent / "chains" / "euclid_dr1_cosmosis.txt")
    python = Likelihood.from_file("euclid_dr1")
    chi2 = [python.chi2(cosmology_from(**SHAPE, S8=0.81503 + x), BARYONS) for x in (-1e-3, 0, 1e-3)]
    assert fisher[1, 1] == pytest.approx(np.diff(chi2, 2)[0] / 2e-6, rel=0.01)


def test_forked_workers_are_refused_at_once(examples):
    result = sample(examples, "runtime.sampler=emcee", flags=["--smp", "2"])
    assert result.returncode != 0
    assert "Use MPI" in result.stdout + result.stderr


@pytest.mark.skipif(not LIBRARY, reason="opt in by setting COSMOSIS_STANDARD_LIBRARY to its folder")
def test_after_the_standard_library(pipeline, monkeypatch):
    monkeypatch.setattr(np, "trapz", np.trapezoid, raising=False)
    files = {
        "consistency": "utility/consistency/consistency_interface.py",
        "camb": "boltzmann/camb/camb_interface.py",
        "load": "number_density/load_nz_fits/load_nz_fits.py",
        "shift": "number_density/photoz_bias/photoz_bias.py",
    }
    path = reference("des_y3/xipm.fits")
    options = {f"{name}.file": Path(LIBRARY, file) for name, file in files.items()}
    options |= {"camb.mode": "power", "camb.halofit_version": "takahashi", "camb.kmax": 20.0}
    options |= {
        "load.nz_file": path,
        "load.data_sets": "source",
        "lensing.data_file": path,
        "likelihood.form": "gaussian",
    }
    options |= {
        "shift.mode": "additive",
        "shift.sample": "nz_source",
        "shift.bias_section": "wl_photoz_errors",
    }
    shifts = [0.02, -0.02, 0.01, 0.03]
    values = {f"wl_photoz_errors.bias_{i}": dz for i, dz in enumerate(shifts, 1)}
    values |= {"cosmological_parameters.mnu": 0.2, "cosmological_parameters.tau": 0.06}
    cosmo = Cosmology(**D3A, m_nu=0.2)
    model = LensingModel(**load_data(path).survey())
    stage = model.correct(model.gravity(cosmo), BARYONS)
    for nz in ("load", "load shift"):
        block = start(
            pipeline(f"consistency camb {nz} baryons lensing likelihood", options, values)
        )
        columns = [block["nz_source", f"bin_{i}"] for i in range(1, 5)]
        in_block = Sources(block["nz_source", "z"], columns)
        expected = model.project(stage, None if "shift" in nz else Systematics(dz=shifts), in_block)
        assert worst(block["bcm_lensing", "vector"], expected.vector) < 2e-3
    z, k, power = block.get_grid("matter_power_nl", "z", "k_h", "p_k")
    ratio = load_response().power(k, z[:, None], cosmo, BARYONS)
    assert worst(power / block["matter_power_nl_gravity_only", "p_k"], ratio) < 1e-4
