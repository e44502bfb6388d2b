"""Map3 from a three-point function of limited range, and the examples on DES Y3's files."""

from dataclasses import replace

import numpy as np
import pytest
from cobaya import get_model
from cobaya.yaml import yaml_load_file
from helpers import COSMO, ROOT, euclid_sources, installed, reference, worst

from bcm_likelihood import load_data
from bcm_likelihood.cli.main import main
from bcm_likelihood.runs import read_run
from emulator_core import Cosmology, DataSet, InputError, LensingModel, Row
from emulator_core.lensing import range_weights

EXAMPLES, DES_EDGES = ROOT / "yaml_examples", np.geomspace(0.5, 80, 21)[11:]


@pytest.fixture
def des(monkeypatch):
    monkeypatch.setenv("DES_Y3_DIR", str(reference("des_y3")))


def map3(radii, **options):
    rows = [Row("map3", (1, 1, 1), triple) for triple in radii]
    return LensingModel(euclid_sources(), rows=rows, **options).predict(COSMO).vector


@pytest.mark.slow
def test_a_wide_range_gives_the_complete_integral():
    radii = [(8, 8, 8), (8, 8, 16)]
    assert worst(map3(radii, map3_range=np.geomspace(0.3, 160, 61)), map3(radii)) < 0.01


@pytest.mark.slow
def test_a_cut_range_equals_fastnc_through_treecorr(monkeypatch):
    radii = [(7, 7, 7), (25, 25, 25), (14, 7, 7)]
    ours = map3(radii, map3_range=DES_EDGES)
    # From benchmarks/three_point.py: fastnc 1.1.22 on tripled tables, summed by TreeCorr 5.1.4.
    assert worst(ours, [5.6398e-09, 4.5539e-10, 4.1690e-09]) < 0.02
    monkeypatch.setattr(range_weights, "_build", None)
    assert np.array_equal(map3(radii, map3_range=DES_EDGES), ours)


@pytest.mark.slow
@pytest.mark.usefixtures("des")
def test_map3_follows_the_des_model_and_fits_the_data():
    posterior = read_run(EXAMPLES / "des_y3_map3.yaml")
    table, likelihood = np.loadtxt(reference("des_y3/map3_table.txt")), posterior.likelihood
    cosmogrid = Cosmology(Omega_m=0.26, sigma8=0.84, h=0.6736, Omega_b=0.0493, n_s=0.9649)
    assert worst(likelihood.model.predict(cosmogrid).vector, table[:, 6]) < 0.1
    assert likelihood.chi2(*posterior.point(posterior.best_fit(starts=1))) < 100


@pytest.mark.slow
@pytest.mark.usefixtures("des")
@pytest.mark.parametrize("name", ["map3", "xipm"])
def test_the_three_interfaces_agree(tmp_path, name):
    installed("cosmosis")
    from cosmosis.runtime import Inifile, LikelihoodPipeline

    posterior = read_run(EXAMPLES / f"des_y3_{name}.yaml")
    expected = posterior.likelihood.log_likelihood(*posterior.point(posterior.start))
    info = yaml_load_file(str(EXAMPLES / f"des_y3_{name}.yaml"))
    cobaya = get_model({x: info[x] for x in ("theory", "likelihood", "params")})
    assert (
        worst(
            cobaya.loglike(dict(zip(posterior.priors, posterior.start, strict=True)))[0], expected
        )
        < 1e-6
    )
    assert main(["examples", str(tmp_path)]) == 0
    cosmosis = LikelihoodPipeline(Inifile(str(tmp_path / f"des_y3_{name}.ini")))
    assert worst(cosmosis.likelihood(cosmosis.start_vector())[0], expected) < 1e-6


@pytest.mark.slow
@pytest.mark.usefixtures("des")
def test_the_analytic_covariance_has_the_variances_of_the_mocks():
    cuts = {"xi_plus": [7.9, None], "xi_minus": [7.9, None]}
    both = EXAMPLES / "des_y3_xipm_data.yaml", reference("des_y3/xipm.fits")
    ours, mocks = (load_data(x).select(scale_cuts=cuts) for x in both)
    ratios = np.diag(ours.covariance) / np.diag(mocks.covariance)
    assert abs(np.mean(ratios) - 1) < 0.05
    assert np.std(ratios) < 0.12


@pytest.mark.usefixtures("des")
def test_a_joint_data_set_needs_the_joint_covariance(tmp_path):
    parts = [
        load_data(reference("des_y3/xipm.fits")),
        load_data(EXAMPLES / "des_y3_map3_data.yaml"),
    ]
    both = {"files": ["${DES_Y3_DIR}/xipm.fits", "${DES_Y3_DIR}/map3.fits"], "map3_nside": 1024}
    both["map3_range"] = DES_EDGES.tolist()
    with pytest.raises(InputError, match="covers all 480 values together"):
        load_data(both)
    np.save(tmp_path / "joint.npy", np.diag(np.concatenate([np.diag(x.covariance) for x in parts])))
    joint = load_data(both | {"covariance": tmp_path / "joint.npy", "n_mocks": 796})
    assert (joint.nside, joint.map3_nside, joint.map3_range) == (None, 1024, parts[1].map3_range)
    for name in ("set.npz", "set.fits"):
        joint.save(tmp_path / name)
        read = load_data(tmp_path / name)
        assert (read.nside, read.map3_nside, read.map3_range) == (None, 1024, joint.map3_range)


def test_bad_ranges(monkeypatch):
    with pytest.raises(InputError, match="not only the two ends"):
        replace(DataSet.load("euclid_dr1"), map3_range=[8, 80])
    with pytest.raises(InputError, match="may differ by up to 6 times"):
        map3([(2, 4, 32)], map3_range=DES_EDGES)
    monkeypatch.delenv("DES_Y3_DIR", raising=False)
    with pytest.raises(InputError, match="Set the environment variable DES_Y3_DIR"):
        load_data(EXAMPLES / "des_y3_map3_data.yaml")
