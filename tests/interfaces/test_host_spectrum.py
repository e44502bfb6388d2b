"""``gravity: host``: another code's nonlinear P(k), in Python, Cobaya and CosmoSIS."""

import os
from functools import cache
from pathlib import Path

import numpy as np
import pytest
from cobaya import Likelihood as CobayaLikelihood
from cobaya import LoggedError, Theory, get_model
from cosmosis_runs import (  # noqa: F401
    COSMOLOGY,
    FIXED,
    refusal_fixture,
    runs_fixture,
    small_data,
    start,
)
from helpers import BARYONS, COSMO, D3A, TABLE_4, gaussian_sources, installed, worst

from emulator_core import (
    Cosmology,
    DataSet,
    InputError,
    LensingModel,
    LinearTable,
    MatterSpectra,
    load_response,
)

GRAVITY, FEEDBACK, LENSING = (
    f"bcm_likelihood.cobaya.{x}" for x in ("BoltzmannGravity", "Feedback", "Lensing")
)
K, Z = np.geomspace(1e-4, 200, 700), np.expm1(np.linspace(0, 1.1, 12))
SOURCES = gaussian_sources(0.7)
NO_BARYONS = {"baryon_parameters": dict.fromkeys(FIXED["baryon_parameters"])}


@cache
def spectra():
    matter = MatterSpectra(COSMO, gravity="halofit")
    return matter.linear_power(K, Z[:, None]), matter.power(K, Z[:, None])


def tabulated(nonlinear, **options):
    return Cosmology(**D3A, linear=LinearTable(K, Z, spectra()[0], nonlinear=nonlinear, **options))


def boost(k, z):
    return 1 + 0.2 * k**2 / (1 + k**2) / (1 + z)


@pytest.mark.slow
def test_p_is_the_tables_and_b_is_bihalofit():
    kept = (K > 5e-3) & (K < 12)
    grid = K[kept], Z, (spectra()[1] * boost(K, Z[:, None]))[:, kept]
    host = MatterSpectra(tabulated(grid), gravity="host")
    halofit = MatterSpectra(COSMO, gravity="halofit")
    k, z = np.geomspace(1e-5, 1e4, 300), np.array([[0.0], [0.37], [1.9]])
    held = boost(np.clip(k, *K[kept][[0, -1]]), z)
    errors = host.power(k, z) / halofit.power(k, z) / held - 1
    assert np.abs(errors[:, (k > 5e-3) & (k < 12)]).max() < 5e-4
    assert np.abs(errors).max() < 0.01
    assert host.bispectrum(1, 2, 2, 0.5) == pytest.approx(halofit.bispectrum(1, 2, 2, 0.5), 1e-3)


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda p: (K[K < 6], Z, p[:, K < 6]), "nonlinear spectrum, k runs .* cover 0.01 to 9"),
        (lambda p: p / 0.681**3, "not in h/Mpc"),
        (lambda p: p[::-1], "must fall with redshift"),
        (lambda _: spectra()[0], "P is the linear one"),
    ],
)
def test_bad_nonlinear_tables(spoil, message):
    with pytest.raises(InputError, match=message):
        tabulated(spoil(spectra()[1]))


def test_a_table_and_the_option_go_together():
    with pytest.raises(InputError, match="this cosmology has none"):
        MatterSpectra(COSMO, gravity="host").power(1, 0)
    with pytest.raises(InputError, match="would have no effect with gravity: halofit"):
        MatterSpectra(tabulated(spectra()[1]), gravity="halofit").power(1, 0)
    with pytest.raises(InputError, match=r"z = 1.5 is outside"):
        MatterSpectra(tabulated((K, Z[:8], spectra()[1][:8])), gravity="host").power(1, 1.5)


def test_a_table_with_baryons_takes_no_others_and_has_no_bispectrum():
    cosmo = tabulated(spectra()[1], has_baryons=True)
    with pytest.raises(InputError, match="count them twice"):
        MatterSpectra(cosmo, BARYONS, gravity="host")
    with pytest.raises(InputError, match="count them twice"):
        LensingModel(SOURCES, map2=[8], gravity="host", accuracy=0.5).predict(cosmo, BARYONS)
    with pytest.raises(InputError, match="B would have none"):
        MatterSpectra(cosmo, gravity="host").bispectrum(1, 1, 1, 0)


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    rows = LensingModel(SOURCES, map2=[3, 12], map3=[8], accuracy=0.5).survey()
    path = tmp_path_factory.mktemp("host") / "data.npz"
    DataSet(values=np.full(3, 1e-6), covariance=np.eye(3) * 1e-10, **rows).save(path)
    return str(path)


PARAMETERS = {
    "camb": {"H0": 70, "ombh2": 0.0224, "omch2": 0.12, "ns": 0.96, "sigma8": 0.75, "mnu": 0.15},
    "classy": {"h": 0.7, "omega_b": 0.0224, "omega_cdm": 0.12, "A_s": 2e-9, "m_ncdm": 0.05},
}
HMCODE = {
    "camb": {"halofit_version": "mead2020", "num_massive_neutrinos": 3},
    "classy": {"non_linear": "hmcode", "N_ncdm": 1, "deg_ncdm": 3, "N_ur": 0.00441},
}


class WantsPower(CobayaLikelihood):
    def get_requirements(self):
        return {"Pk_grid": {"z": [0, 1], "k_max": 10}, "matter_spectra": None}

    def logp(self, **_):
        return 0.0


class OtherEmulator(Theory):
    def get_requirements(self):
        return ["H0"]

    def get_Pk_grid(self):
        raise NotImplementedError


def in_cobaya(data, code="camb", extra=None, others=None, theory=None, **options):
    lensing = {"data_file": data, "gravity": "host", "statistics": "map2", "accuracy": 0.5}
    theories = {code: {"extra_args": HMCODE[code] | (extra or {})}, GRAVITY: None}
    with_baryons = options.get("baryons", True)
    info = {
        "theory": theories | ({FEEDBACK: None} if with_baryons else {}) | (theory or {}),
        "likelihood": {LENSING: lensing | options} | (others or {}),
        "params": PARAMETERS[code] | (TABLE_4 if with_baryons else {}),
    }
    return get_model(info | {"stop_at_error": True})


@pytest.mark.slow
@pytest.mark.parametrize("code", PARAMETERS)
def test_cobaya_takes_the_codes_spectrum_and_applies_s_once(code, data):
    installed(code)
    model = in_cobaya(data, code, others={"other": WantsPower})
    assert np.isfinite(model.loglike({})[0])
    cosmo, (k, z, own) = model.provider.get_cosmology(), model.theory[code].get_Pk_grid()
    assert (cosmo.num_massive_neutrinos, cosmo.m_nu) == (3, pytest.approx(0.15, rel=0.01))
    k, z, own = k[k > 1e-3] / 0.7, z[z < 1.3, None], own[z < 1.3][:, k > 1e-3] * 0.7**3
    ratio = load_response().power(k, z, cosmo, BARYONS)
    assert worst(model.provider.get_matter_spectra().power(k, z), own * ratio) < 1e-3
    python = LensingModel(SOURCES, map2=[3, 12], gravity="host", accuracy=0.5)
    expected = python.predict(cosmo, BARYONS).vector
    assert worst(model.provider.get_lensing_statistics(LENSING).vector, expected) < 1e-9


@pytest.mark.slow
def test_cambs_own_feedback_serves_when_there_is_no_other(data):
    def cosmology(**extra):
        model = in_cobaya(data, extra=extra, baryons=False)
        assert np.isfinite(model.loglike({})[0])
        return model.theory[GRAVITY].get_cosmology()

    hot = cosmology(halofit_version="mead2020_feedback", HMCode_logT_AGN=8.0)
    with_feedback, without = (
        MatterSpectra(x, gravity="host").power(5, 0) for x in (hot, cosmology())
    )
    assert hot.linear.has_baryons
    assert 0.7 < with_feedback / without < 0.85


FEEDBACK_ON = {"halofit_version": "mead2020_feedback"}


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"extra": FEEDBACK_ON}, "counted twice"),
        ({"extra": {"halofit_version": "mead2015", "HMCode_eta_baryon": 0.7}}, "counted twice"),
        ({"extra": {"non_linear_model": "SPkNonLinear", "SPk_feedback": True}}, "counted twice"),
        ({"code": "classy", "extra": {"hmcode_version": "2020_baryonic_feedback"}}, "twice"),
        ({"code": "classy", "extra": {"feedback_model": "owls_agn"}}, "counted twice"),
        ({"extra": FEEDBACK_ON, "baryons": False, "statistics": None}, "and Map3 none"),
        ({"theory": {GRAVITY: {"k_max": 5}}}, "needs a k_max of 9"),
        ({"theory": {"mine": OtherEmulator}}, "would pass over that of mine"),
    ],
)
def test_what_cobaya_refuses(data, options, message):
    installed(options.get("code", "camb"))
    with pytest.raises(LoggedError, match=message):
        in_cobaya(data, **options)


def test_cobaya_needs_a_boltzmann_code_and_one_model_of_gravity(data):
    lensing = {"data_file": data, "baryons": False, "statistics": "map2", "independent": True}
    info = {"theory": {"bcm_likelihood.cobaya.Gravity": None}, "params": D3A}
    host = {LENSING: lensing | {"gravity": "host"}}
    with pytest.raises(LoggedError, match="use BoltzmannGravity in place of Gravity"):
        get_model(info | {"likelihood": host})
    other = {"other": lensing | {"class": LENSING, "gravity": "halofit"}}
    with pytest.raises(LoggedError, match=r"one model of gravity, but .* other has halofit"):
        get_model(info | {"likelihood": host | other})


HOST = {"lensing.gravity": "host", "cosmology.gravity": "halofit"}
SCALE = (
    "z, k, p = block.get_grid('matter_power_nl', 'z', 'k_h', 'p_k')",
    "block.replace_grid('matter_power_nl', 'z', z, 'k_h', k, 'p_k', 1.04 * p)",
)


def vector(pipeline):
    return start(pipeline)["bcm_lensing", "vector"]


@pytest.mark.slow
def test_cosmosis_takes_the_blocks_spectrum_and_applies_s_once(runs):
    own = vector(runs.small("lensing", {"lensing.gravity": "halofit"}))
    options = HOST | runs.module("emulator", *SCALE)
    options |= {f"{name}.input_is_gravity_only": "T" for name in ("lensing", "baryons")}
    once = vector(runs.small("cosmology emulator lensing", options))
    assert worst(once, 1.04 * own) < 1e-3
    assert worst(vector(runs.small("cosmology emulator baryons lensing", options)), once) < 1e-9
    options["lensing.baryons"] = "F"
    assert worst(vector(runs.small("cosmology emulator baryons lensing", options)), once) < 2e-3


@pytest.mark.parametrize(
    ("modules", "options", "values", "message"),
    [
        ("lensing", {}, {}, "no earlier module has written matter_power_nl"),
        ("cosmology other lensing", {}, {}, "other has overwritten matter_power_nl"),
        ("cosmology lensing other", {}, {}, "after [lensing] has taken it"),
        ("cosmology lensing", {"cosmology.kmax": 6.0}, {}, "cover 0.01 to 9"),
        ("cosmology lensing", {}, {"logt_agn": 7.8}, "gives HMcode feedback"),
        ("cosmology lensing", {}, {"a": "2.0 3.13 4.0"}, "gives HMcode feedback"),
        ("cosmology baryons bispectrum", {"bispectrum.gravity": "host"}, {}, "and B none"),
        ("cosmology lensing", {"cosmology.gravity": "host"}, {}, "its gravity cannot be host"),
        ("cosmology bispectrum lensing", {"bispectrum.gravity": "halofit"}, {}, "one model of"),
    ],
)
def test_what_cosmosis_refuses(runs, refusal, modules, options, values, message):
    options = HOST | runs.module("other", *SCALE) | {"bispectrum.baryons": "F"} | options
    assert message in refusal(lambda: runs.small(modules, options, halo_model_parameters=values))


@pytest.mark.slow
def test_the_standard_librarys_camb_and_amod(runs, refusal):
    library = os.environ.get("COSMOSIS_STANDARD_LIBRARY")
    if not library:
        pytest.skip("opt in by setting COSMOSIS_STANDARD_LIBRARY to its folder")
    options = {
        "consistency.file": Path(library, "utility/consistency/consistency_interface.py"),
        "camb.file": Path(library, "boltzmann/camb/camb_interface.py"),
        "amod.file": Path(library, "structure/amod/amod.py"),
        "camb.mode": "power",
        "camb.nz": 30,
        "camb.halofit_version": "takahashi",
        "lensing.gravity": "host",
    }
    values = {COSMOLOGY: {"tau": 0.06, "omega_k": 0.0, "mnu": 0.0}}
    own = vector(runs.small("lensing", {"lensing.gravity": "halofit"}))
    assert worst(vector(runs.small("consistency camb lensing", options, **values)), own) < 3e-3
    amod = values | {"amod_parameter": {"a_mod": 0.8}}
    assert "twice" in refusal(lambda: runs.small("consistency camb amod lensing", options, **amod))
    options["camb.halofit_version"] = "mead2020_feedback"
    values["halo_model_parameters"] = {"logt_agn": 8.0}
    assert "twice" in refusal(lambda: runs.small("consistency camb lensing", options, **values))
    options["lensing.baryons"] = "F"
    block = start(runs.small("consistency camb lensing", options, **values | NO_BARYONS))
    assert 0.01 < worst(block["bcm_lensing", "vector"], own) < 0.2
