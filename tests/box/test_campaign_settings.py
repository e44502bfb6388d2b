import json

import numpy as np
import pytest
import yaml

from bcm_likelihood.cli.main import main
from bcm_likelihood.measuring.box import campaign_from
from bcm_likelihood.settings.box import CampaignSettings, EvenShells, Measurement
from bcm_likelihood.settings.yaml_files import read_yaml
from emulator_core import InputError
from measurement.jobs import Results

TOY = """
simulation:
  cosmology: {Omega_m: 0.307, Omega_b: 0.048, A_s: 2e-9, h: 0.68, n_s: 0.96}
  box_size: 30
  toy: {particles: 2e4, z: 0}
nodes: 2
parameters: {log_mc: [12, 14], log_eta: -0.35}
measurement:
  {n_mesh: 16, foldings: 1, shells: {count: 3, k_max: null}, scheme: CIC, triangles: none}
"""
SNAPSHOT = """
simulation:
  cosmology: {Omega_m: 0.307, Omega_b: 0.048, sigma8: 0.9, h: 0.68, n_s: 0.96}
  box_size: 30
  snapshots:
    particles: box.npy
    haloes: {file: haloes.txt, columns: {x: 1, y: 2, z: 3, mass: "4"}, mass_unit: 1e10}
    z: 0.5
nodes: 5
seed: 3
parameters: {sigma8: [0.8, 0.9], a: 0.7, Omega_m: [0.3, 0.31]}
measurement: {n_mesh: 16, shells: [0.3, 0.6, 0.9], interlace: false}
"""
#: What release 0.2.0 recorded for those two.
RECORDS = {
    TOY: {
        "simulation": {
            "cosmology": {
                "Omega_m": 0.307,
                "Omega_b": 0.048,
                "A_s": "2e-9",
                "h": 0.68,
                "n_s": 0.96,
            },
            "box_size": 30,
            "toy": {"particles": "2e4", "z": 0},
        },
        "measurement": {
            "n_mesh": 16,
            "foldings": 1,
            "shells": {"count": 3, "k_max": None},
            "scheme": "CIC",
            "triangles": "none",
        },
        "parameters": {"log_mc": [12, 14], "log_eta": -0.35},
        "nodes": 2,
        "seed": 0,
        "design": 23.65,
    },
    SNAPSHOT: {
        "simulation": {
            "cosmology": {
                "Omega_m": 0.307,
                "Omega_b": 0.048,
                "sigma8": 0.9,
                "h": 0.68,
                "n_s": 0.96,
            },
            "box_size": 30,
            "snapshots": {
                "0": {
                    "z": 0.5,
                    "content": "1660e770ec1c5b2e5a6dcdba38926a606619d4de2a9b3078d2dbe6bc5b2a4f7f",
                    "particles": {},
                    "haloes": {
                        "columns": {"x": 1, "y": 2, "z": 3, "mass": "4"},
                        "mass_unit": 10000000000.0,
                    },
                }
            },
        },
        "measurement": {"n_mesh": 16, "shells": [0.3, 0.6, 0.9], "interlace": False},
        "parameters": {"sigma8": [0.8, 0.9], "a": 0.7, "Omega_m": [0.3, 0.31]},
        "nodes": 5,
        "seed": 3,
        "design": 235.2607143,
    },
}


@pytest.mark.parametrize("text", RECORDS, ids=["toy", "snapshot"])
def test_a_folder_of_the_last_release_resumes(tmp_path, text):
    np.save(tmp_path / "box.npy", np.arange(30.0).reshape(10, 3))
    (tmp_path / "haloes.txt").write_text("1 2 3 100\n")
    (config := tmp_path / "run.yaml").write_text(text)
    (nodes := tmp_path / "run" / "nodes").mkdir(parents=True)
    header = {"format": "bcm-likelihood task result", "version": 1, "settings": RECORDS[text]}
    np.savez(nodes / "settings.npz", header=np.bytes_(json.dumps(header)))
    Results(nodes, campaign_from(read_yaml(config), tmp_path)[1])
    config.write_text(text.replace("n_mesh: 16", "n_mesh: 18"))
    with pytest.raises(InputError, match="n_mesh was 16 and is 18"):
        Results(nodes, campaign_from(read_yaml(config), tmp_path)[1])


def test_every_setting_reaches_the_campaign(tmp_path):
    usual = yaml.safe_load(TOY) | {"measurement": {"n_mesh": 16, "shells": {"count": 3}}}

    def described(settings):
        campaign, _ = campaign_from(settings, tmp_path)
        estimator = campaign.estimator(1.0)
        parts = [(x.factor, x._power, x._bins.tolist()) for x in estimator._parts]
        nodes = {name: x.tolist() for name, x in campaign.nodes.items()}
        return nodes, campaign.painting, campaign.tolerance, estimator._memory_gb, parts

    shells = {"count": 2, "spacing": "log", "k_min": 0.2, "k_max": 1.0}
    measurement = {"n_mesh": 18, "foldings": [1, 2], "triangles": "squeezed", "scheme": "ngp"}
    measurement |= {"interlace": False, "deconvolve": False}
    measurement |= {"shells": [0.2, 0.6], "power_shells": {"count": 2}}
    top = {"nodes": 3, "seed": 1, "parameters": None, "tolerance": 0.1, "memory_gb": 3}
    top["simulation"] = usual["simulation"] | {"box_size": 31, "toy": {"particles": 2e4, "z": 1}}
    assert shells.keys() == EvenShells.model_fields.keys()
    assert measurement.keys() == Measurement.model_fields.keys()
    assert top.keys() == CampaignSettings.model_fields.keys() - {"measurement", "output", "baryons"}
    measured = [{name: x} for name, x in measurement.items()]
    measured += [{"shells": {"count": 3, name: x}} for name, x in shells.items()]
    changes = [{name: x} for name, x in top.items()]
    changes += [{"measurement": usual["measurement"] | x} for x in measured]
    before = described(usual)
    assert [change for change in changes if described(usual | change) == before] == []


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("2e4", "20000.5", "toy: particles = 20000.5 should be a multiple of 1"),
        ("nodes: 2", "nodes:", "nodes has no value"),
        ("[12, 14]", "[14, 12]", "log_mc: it must be one number or [low, high]"),
        ("count: 3", "cont: 3", "Did you mean 'count'"),
        ("n_mesh: 16, ", "", "measurement: n_mesh is not set"),
        ("none", "none, power_shells: [0.2, 1]", "only one of shells and power_shells"),
        ("  box_size: 30\n", "", "toy needs box_size"),
    ],
)
def test_wrong_settings_are_named(tmp_path, capsys, old, new, message):
    (tmp_path / "run.yaml").write_text(TOY.replace(old, new))
    assert main(["campaign", str(tmp_path / "run.yaml")]) == 1
    assert message in capsys.readouterr().err
