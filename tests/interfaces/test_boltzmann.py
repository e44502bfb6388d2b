"""Cobaya with CAMB or CLASS, and with likelihoods that are not ours."""

import numpy as np
import pytest
from astropy.io import fits
from cobaya import Likelihood as CobayaLikelihood
from cobaya import LoggedError, get_model
from cobaya.likelihoods.des_y1.shear import shear
from cobaya.yaml import yaml_load_file
from helpers import BARYONS, ROOT, TABLE_4, euclid_sources, installed, reference, worst

from bcm_likelihood import Likelihood, load_data
from emulator_core import LensingModel, MatterSpectra, cosmology_from, load_response

GRAVITY, FEEDBACK, LENSING = (
    f"bcm_likelihood.cobaya.{x}" for x in ("BoltzmannGravity", "Feedback", "Lensing")
)
POINT = {"Omega_m": 0.31, "Omega_b": 0.05, "h": 0.7, "n_s": 0.95, "A_s": 2.3e-9, "m_nu": 0.25}
OMEGA_C = 0.26 * 0.49 - 0.25 / 93.04
CAMB = {"H0": 70, "ombh2": 0.0245, "omch2": OMEGA_C, "ns": 0.95, "As": 2.3e-9, "mnu": 0.25}
CLASS = {
    "h": 0.7,
    "omega_b": 0.0245,
    "omega_cdm": OMEGA_C,
    "n_s": 0.95,
    "A_s": 2.3e-9,
    "m_ncdm": 0.25,
}
# CLASS's default fluid approximation for these neutrinos moves its own P by 0.3% at k = 0.1 / Mpc.
EXACT_NEUTRINOS = {"N_ncdm": 1, "N_ur": 2.0308, "ncdm_fluid_approximation": 3, "l_max_ncdm": 30}
CODES = {
    "camb": (CAMB, {"halofit_version": "takahashi"}),
    "classy": (CLASS, EXACT_NEUTRINOS | {"non_linear": "halofit", "nonlinear_min_k_max": 80}),
}
Z = [0, 0.5, 1, 2]


class ThirdParty(CobayaLikelihood):
    def get_requirements(self):
        power = {"z": Z, "k_max": 10, "nonlinear": [True, False]}
        return {
            "Pk_grid": power,
            "Pk_interpolator": dict(power),
            "Pk_grid_gravity_only": dict(power),
            "matter_spectra": None,
            "lensing_statistics": {"mine": {"sources": euclid_sources(), "map3": [4, 8]}},
        }

    def logp(self, **_):
        return 0.0


def joint(code="camb", likelihoods=None, params=None, **extra_args):
    defaults, arguments = CODES[code]
    return get_model(
        {
            "theory": {code: {"extra_args": arguments | extra_args}, GRAVITY: None, FEEDBACK: None},
            "likelihood": {LENSING: {"data_file": "euclid_dr1"}} | (likelihoods or {}),
            "params": defaults | (params or {}),
            "stop_at_error": True,
        }
    )


@pytest.mark.slow
@pytest.mark.parametrize("code", CODES)
def test_products_for_other_likelihoods(code, monkeypatch):
    installed(code)
    model = joint(code, {"other": ThirdParty})
    (ours, _), provider = model.loglikes(TABLE_4)[0], model.provider
    cosmo, embedded = provider.get_cosmology(), cosmology_from(**POINT)
    python = Likelihood.from_file("euclid_dr1")
    assert ours == pytest.approx(python.log_likelihood(cosmo, BARYONS), abs=1e-6)
    vector = provider.get_lensing_statistics(LENSING).vector
    assert worst(vector, python.model.predict(embedded, BARYONS).vector) < 2e-3
    expected = LensingModel(euclid_sources(), map3=[4, 8]).predict(embedded, BARYONS).map3
    assert worst(provider.get_lensing_statistics("mine").map3, expected) < 5e-3
    expected = MatterSpectra(embedded, BARYONS).bispectrum(1, 2, 2, 0.5)
    assert provider.get_matter_spectra().bispectrum(1, 2, 2, 0.5) == pytest.approx(
        expected, rel=5e-3
    )

    boltzmann = model.theory[code]
    (k, z, power), gravity = provider.get_Pk_grid(), boltzmann.get_Pk_grid()[2]
    ratio = load_response().power(k / 0.7, z[:, None], embedded, BARYONS)
    assert ratio.min() < 0.9
    assert worst(power, gravity * ratio) < 1e-4
    # CLASS's redshifts descend, and the interpolator's must ascend.
    nodes, on_nodes = (np.sort(z), k[1:-1]), power[np.argsort(z), 1:-1]
    assert worst(provider.get_Pk_interpolator().P(*nodes), on_nodes) < 1e-8
    assert provider.get_Pk_grid_gravity_only()[2] is gravity
    assert provider.get_Pk_grid(nonlinear=False) is boltzmann.get_Pk_grid(nonlinear=False)

    for component in model.theory.values():
        if component is not model.theory[FEEDBACK]:
            monkeypatch.setattr(
                component, "calculate", lambda *_, **__: pytest.fail("it ran again")
            )
    model.loglikes(TABLE_4 | {"log_mc": 12})
    assert worst(provider.get_Pk_interpolator().P(*nodes), on_nodes) > 0.05


class DesShear(shear):
    """Cobaya's own DES shear code. Only the check for its Y1 download is switched off."""

    @classmethod
    def is_installed(cls, **_):
        return True


def des_y3_in_cobayas_format(folder):
    raw = fits.open(reference("des_y3/xipm.fits"))
    for name in ("xip", "xim"):
        columns = [raw[name].data[x] for x in ("BIN1", "BIN2", "ANGBIN", "VALUE")]
        np.savetxt(folder / f"{name}.dat", np.add(np.transpose(columns), [0, 0, 1, 0]))
    np.savetxt(folder / "cov.dat", raw["COVMAT"].data)
    np.savetxt(folder / "theta.dat", raw["xip"].data["ANG"][:20])
    np.savetxt(folder / "nz.dat", raw["nz_source"].data.tolist()[2:])
    cuts = [
        f"{x} {i} {j} 0 999\n" for x in ("xip", "xim") for i in range(1, 5) for j in range(i, 5)
    ]
    (folder / "cuts.dat").write_text("#  type bin1 bin2 theta_min theta_max\n" + "".join(cuts))
    settings = {"cov_file": "cov.dat", "theta_bins_file": "theta.dat", "data_selection": "cuts.dat"}
    settings |= {
        "nz_file": "nz.dat",
        "nz_gal_file": "nz.dat",
        "num_theta_bins": 20,
        "num_z_bins": 4,
    }
    settings |= {f"measurements[{x}]": f"{x}.dat" for x in ("xip", "xim")}
    settings |= {"data_types": "xip xim", "intrinsic_alignment_model": "DES1YR"}
    (folder / "y3.dataset").write_text("".join(f"{x} = {y}\n" for x, y in settings.items()))
    return str(folder / "y3.dataset")


@pytest.mark.slow
def test_a_joint_run_with_cobayas_des_likelihood(tmp_path):
    des = {"des": {"external": DesShear, "dataset_file": des_y3_in_cobayas_format(tmp_path)}}
    nuisance = {name: 0.0 for name in DesShear.get_defaults()["params"] if name != "DES_z0IA"}
    params = CAMB | nuisance | {"As": 2.1e-9}
    theory = {"camb": {"extra_args": CODES["camb"][1]}}
    alone = get_model({"theory": theory, "likelihood": des, "params": params}).loglike({})[0]
    together = joint(likelihoods=des, params=params)
    with_baryons = together.loglikes(TABLE_4)[0][1]

    # Our own prediction for the same data tells what baryons should do to that likelihood.
    like_theirs = {"form": "gaussian", "gravity": "halofit", "gravity_error": False}
    ours = Likelihood(load_data(reference("des_y3/xipm.fits")), **like_theirs)
    cosmo = cosmology_from(**POINT | {"A_s": 2.1e-9})
    change = ours.log_likelihood(cosmo, BARYONS) - ours.log_likelihood(cosmo, None)
    assert abs(change) > 3
    assert with_baryons - alone == pytest.approx(change, rel=0.15)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"halofit_version": "mead2020_feedback"}, "counted twice"),
        ({"halofit_version": "mead2016", "params": {"HMCode_A_baryon": 2.5}}, "counted twice"),
        ({"params": {"omch2": {"prior": {"min": 0.001, "max": 0.99}}}}, "prior is wider"),
        ({"params": {"omk": 0.01}}, "curved"),
        ({"halofit_version": "mead2020"}, "would have no effect.*its own option gravity"),
    ],
)
def test_wrong_set_ups_are_refused(options, message):
    with pytest.raises(LoggedError, match=message):
        joint(**options).loglikes(TABLE_4)


def test_the_example_with_sigma8_as_an_input():
    info = yaml_load_file(str(ROOT / "yaml_examples" / "euclid_dr1_camb.yaml"))
    model = get_model({key: info[key] for key in ("theory", "likelihood", "params")})
    loglike, derived = model.loglike({"omch2": 0.11937, "sigma8": 0.807} | TABLE_4)
    assert -0.3 < loglike < 0
    s8 = dict(zip(model.parameterization.derived_params(), derived, strict=True))["S8"]
    assert s8 == pytest.approx(0.807 * 1.02**0.5, rel=3e-4)


def ours_alone(code, params, **extra_args):
    """The model of one Map2 value beside a Boltzmann code, without baryons."""
    lensing = {"data_file": "euclid_dr1", "baryons": False, "scale_cuts": {"map2": [30, None]}}
    return get_model(
        {
            "theory": {code: {"extra_args": extra_args}, GRAVITY: {"k_max": 5}},
            "likelihood": {LENSING: lensing | {"statistics": "map2"}},
            "params": params,
            "stop_at_error": True,
        }
    )


def cosmology_of(model, point=()):
    assert np.isfinite(model.loglike(dict(point))[0])
    return model.theory[GRAVITY].get_cosmology()


@pytest.mark.slow
def test_plancks_parameters_work_as_they_are(caplog):
    params = {"omegabh2": 0.02237, "omegach2": 0.12, "ns": 0.9649, "As": 2.1e-9, "mnu": 0.06}
    params["cosmomc_theta"] = {"prior": {"min": 0.0104, "max": 0.01042}}
    cosmo = cosmology_of(ours_alone("camb", params), {"cosmomc_theta": 0.0104092})
    assert "cannot be checked before the run" in caplog.text
    # Planck 2018, arXiv:1807.06209, Table 2.
    assert (cosmo.h, cosmo.Omega_m, cosmo.m_nu) == pytest.approx((0.6736, 0.3153, 0.06), rel=3e-3)
    assert (cosmo.n_s, cosmo.w0, cosmo.wa) == (0.9649, -1, 0)


def test_the_prior_is_checked_through_other_names_and_extra_arguments():
    params = {"omegabh2": 0.0224, "omegach2": {"prior": [0.1, 0.6]}, "As": 2.1e-9}
    with pytest.raises(LoggedError, match=r"wider than the model: Omega_m = 1\.27"):
        ours_alone("camb", params, H0=70)


def test_tabulated_dark_energy_is_taken_from_camb():
    a = np.geomspace(1e-5, 1, 300)
    tables = {"use_tabulated_w": True, "wde_a_array": a, "dark_energy_model": "ppf"}
    cosmo = cosmology_of(ours_alone("camb", CAMB, wde_w_array=-0.8 - 0.3 * (1 - a), **tables))
    assert (cosmo.w0, cosmo.wa) == pytest.approx((-0.8, -0.3), abs=1e-3)
    with pytest.raises(LoggedError, match=r"differs by up to .* from any w0 \+ wa"):
        cosmology_of(ours_alone("camb", CAMB, wde_w_array=-1 + 0.3 * np.sin(9 * a) ** 2, **tables))


@pytest.mark.slow
def test_class_counts_all_its_matter_and_takes_masses_as_text():
    installed("classy")
    params = CLASS | {"m_ncdm": {"value": "lambda h: '0.05,0.1'", "derived": False}}
    fluid = {"Omega_Lambda": 0, "w0_fld": -0.9, "wa_fld": 0.1}
    model = ours_alone("classy", params, N_ncdm=2, N_ur=1.0176, f_idm=0.3, **fluid)
    cosmo = cosmology_of(model)
    assert cosmo.Omega_m == pytest.approx((0.0245 + OMEGA_C + 0.15 / 93.14) / 0.49, rel=1e-4)
    assert (cosmo.m_nu, cosmo.w0, cosmo.wa) == pytest.approx((0.15, -0.9, 0.1), abs=1e-3)


def test_other_likelihoods_parameters_are_not_hmcodes():
    other = {"other": {"external": lambda beta_0, theta_0, c_min: 0.0}}
    model = joint(likelihoods=other, params={"beta_0": 1, "theta_0": 1, "c_min": 1})
    assert list(model.likelihood) == [LENSING, "other"]


def test_a_missing_gravity_component_is_named():
    info = {"theory": {"camb": None, FEEDBACK: None}, "params": CAMB}
    with pytest.raises(LoggedError, match=r"cobaya\.Gravity \(or BoltzmannGravity"):
        get_model(info | {"likelihood": {LENSING: {"data_file": "euclid_dr1"}}})
