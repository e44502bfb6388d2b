import subprocess
import time

import numpy as np
import pytest
import snapshot_files as files
import yaml
from helpers import BARYONS, COSMO, D3A, ROOT, TABLE_4, command, shell, worst

from bcm_likelihood.cli.main import main
from emulator_core import load_response
from emulator_core.baryons.networks.samples import Samples
from measurement import BispectrumEstimator, BoxSpectra, HaloBox, Painting, toy_box

EDGES = [0.3, 0.8, 1.3, 2.0]


def tables(folder):
    return [dict(np.load(folder / f"{x}_table.npz")) for x in "sr"]


@pytest.mark.slow
def test_the_example_resumes_after_a_kill_and_trains(tmp_path, capsys):
    settings = yaml.safe_load((ROOT / "yaml_examples/campaign.yaml").read_text())
    settings["nodes"], settings["simulation"]["box_size"] = 24, 40
    settings["simulation"]["toy"] = {"particles": 50_000, "z": [-0.3, 0.05, 0.4, 0.75]}
    settings["parameters"] |= {"a": [0.9, 1], **TABLE_4, "log_mc": [12, 15]}
    settings["measurement"] |= {"n_mesh": 32, "shells": {"count": 6, "spacing": "log"}}
    del settings["measurement"]["power_shells"]
    config, killed = tmp_path / "campaign.yaml", tmp_path / "campaign"
    config.write_text(yaml.safe_dump(settings))

    process = subprocess.Popen([command("bcm"), "campaign", config])
    while len(list(killed.glob("nodes/node_*"))) < 3 and process.poll() is None:
        time.sleep(0.01)
    process.kill()
    process.wait()
    done = {path: path.stat().st_mtime_ns for path in killed.glob("nodes/node_*")}
    assert 3 <= len(done) < 24
    result = shell(command("mpirun"), "-n", "2", command("bcm"), "campaign", config, cwd=tmp_path)
    assert result.returncode == 0, result.stderr
    assert f"{24 - len(done)} of 24 tasks" in result.stderr
    assert done == {path: path.stat().st_mtime_ns for path in done}

    assert main(["campaign", str(config), "-o", str(tmp_path / "whole")]) == 0
    for resumed, whole in zip(tables(killed), tables(tmp_path / "whole"), strict=True):
        assert resumed.pop("header") == whole.pop("header")
        assert all(np.allclose(resumed[name], whole[name], rtol=1e-9, atol=0) for name in whole)

    paths = [str(killed / f"{x}_table.npz") for x in "sr"]
    assert main(["train", *paths, "-o", str(tmp_path / "response"), "--steps", "1500"]) == 0
    k = np.array([1.0, 3.0])
    learned = load_response(tmp_path / "response").power(k, 0.0, COSMO, BARYONS)
    assert worst(learned, load_response().power(k, 0.0, COSMO, BARYONS)) < 0.1

    config.write_text(yaml.safe_dump(settings | {"seed": 1}))
    assert main(["campaign", str(config)]) == 1
    assert "seed was 0 and is 1" in capsys.readouterr().err


@pytest.fixture
def paired(tmp_path):
    boxes, snapshots = [toy_box(COSMO, 0, 30, 20_000, seed=seed) for seed in (0, 1)], []
    for name, (particles, haloes) in zip("ab", boxes, strict=True):
        (tmp_path / name).mkdir()
        (
            files.gadget(tmp_path / name, particles.positions, 30),
            files.subfind(tmp_path / name, haloes),
        )
        snapshots.append({"particles": f"{name}/snap_004.hdf5", "haloes": f"{name}/fof_004.hdf5"})
    return boxes, {
        "simulation": {"cosmology": D3A, "snapshots": snapshots},
        "nodes": 2,
        "parameters": TABLE_4 | {"log_mc": [12, 14]},
        "measurement": {"n_mesh": 32, "shells": EDGES, "scheme": "cic"},
    }


def campaign(folder, settings):
    (folder / "run.yaml").write_text(yaml.safe_dump(settings))
    return main(["campaign", str(folder / "run.yaml")])


def test_paired_snapshots(tmp_path, paired, capsys):
    boxes, settings = paired
    assert campaign(tmp_path, settings) == 0
    estimator, runs = BispectrumEstimator(30, 32, EDGES), []
    for particles, haloes in boxes:
        box = HaloBox.of(particles, type(haloes)(haloes.positions, haloes.masses), COSMO, 0)
        both = particles, box.baryonified(BARYONS)
        runs.append([estimator.of_particles(x, Painting("cic")) for x in both])
    before, after = (BoxSpectra.mean(pair) for pair in zip(*runs, strict=True))
    s, r = tables(tmp_path / "run")
    assert worst(s["S"][s["log_mc"] == 14], after.power / before.power) < 5e-3
    assert np.array_equal(
        r["mask"][r["log_mc"] == 14][0], ~(after.above_noise & before.above_noise)
    )
    assert Samples.load(tmp_path / "run/r_table.npz").symbol == "R"

    files.gadget(tmp_path / "b", boxes[0][0].positions, 30)
    assert campaign(tmp_path, settings) == 1
    assert "snapshots 1 content was" in capsys.readouterr().err


def test_rescaled_nodes_give_tables_of_gravity(tmp_path):
    toy = {"cosmology": D3A, "box_size": 30, "toy": {"particles": 2e4, "z": 0.3}}
    settings = {"simulation": toy, "nodes": 2, "tolerance": 0.1}
    settings["parameters"] = TABLE_4 | {"sigma8": [0.72, 0.807]}
    settings["measurement"] = {"n_mesh": 32, "shells": EDGES, "scheme": "cic"}
    assert campaign(tmp_path, settings) == 0
    power, bispectrum = (dict(np.load(tmp_path / f"run/{x}_table.npz")) for x in "pb")
    same = np.argmax(power["sigma8"])
    box = BispectrumEstimator(30, 32, EDGES).of_particles(
        toy_box(COSMO, 0.3, 30, 20_000)[0], Painting("cic")
    )
    assert worst(power["P"][same], box.power) < 1e-4
    assert worst(bispectrum["B"][same], box.bispectrum) < 1e-3
    # The other box is smaller, and has the same modes.
    assert power["box_size"][1 - same] < 28
    for column in (power["k"], power["k_high"], bispectrum["k1_low"], bispectrum["k3"]):
        assert worst(*column * power["box_size"][:, None]) < 1e-6


def test_bad_campaigns(tmp_path, paired, capsys):
    boxes, settings = paired
    simulation = settings["simulation"]
    for change, message in [
        ({"node": 3}, "Did you mean 'nodes'"),
        ({"parameters": {"log_mc": [9, 14]}}, "log_mc = 9 is outside"),
        ({"parameters": {"a": [0.3, 1]}}, "misses sigma"),
        ({"measurement": {"n_mesh": 16, "shells": EDGES}}, "would alias"),
        ({"simulation": simulation | {"cosmology": D3A | {"Omega_m": 0.25}}}, "Omega_m = 0.306"),
    ]:
        assert campaign(tmp_path, settings | change) == 1
        assert message in capsys.readouterr().err
    files.gadget(tmp_path / "b", np.vstack([boxes[1][0].positions, [np.nan] * 3]), 30)
    assert campaign(tmp_path, settings) == 1
    assert "NaN" in capsys.readouterr().err
    assert not list(tmp_path.glob("run/nodes/node_*"))
