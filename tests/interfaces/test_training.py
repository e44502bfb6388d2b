"""`bcm train` and `bcm import`."""

import os
import pickle
import subprocess
import sys
import time
from itertools import pairwise

import numpy as np
import pytest
from cobaya.input import get_default_info
from helpers import BARYONS, COSMO, TABLE_4, worst

from bcm_likelihood.cli.main import main
from bcm_likelihood.cobaya import Feedback
from emulator_core import Baryons, InputError, OutOfRangeError, load_response
from emulator_core.baryons.networks.samples import Samples

K = np.geomspace(0.05, 10, 20)
COSMOPOWER = os.environ.get("BCM_COSMOPOWER_PYTHON")


def truth(k, log_mc, a):
    return 1 - 0.05 * a * (log_mc - 11) * k**2 / (1 + k**2)


@pytest.fixture
def table(tmp_path):
    rng = np.random.default_rng(0)
    log_mc, a = rng.uniform(12, 15, 240), rng.uniform(0.3, 1, 240)
    values = truth(K, log_mc[:, None], a[:, None]) + rng.normal(0, 1e-3, (240, 20))
    mask = rng.random(values.shape) < 0.05
    values[mask] = np.nan
    np.savez(tmp_path / "s.npz", M_c=log_mc, expfactor=a, k=K, S=values, mask=mask)
    return str(tmp_path / "s.npz")


@pytest.mark.slow
def test_training_s_and_r(table, tmp_path):
    rng = np.random.default_rng(1)
    log_mc, z = np.repeat(rng.uniform([12, 0], [15, 2], (120, 2)), 30, axis=0).T
    k1, k2 = rng.uniform(0.1, 5, (2, len(z)))
    k3 = np.hypot(k1, k2)
    values = np.prod([truth(k, log_mc, 1 / (1 + z)) for k in (k1, k2, k3)], axis=0)
    columns = np.transpose([log_mc, z, k3, k1, k2, values])
    header = "My simulations\nLog_Mc,Z,k1,k2,k3,R"
    np.savetxt(tmp_path / "r.csv", columns, delimiter=",", header=header, comments="")

    folder = tmp_path / "mine"
    assert (
        main(["train", table, str(tmp_path / "r.csv"), "-o", str(folder), "--steps", "4000"]) == 0
    )
    assert {path.name for path in folder.iterdir()} == {
        statistic + ending
        for statistic in ("power", "bispectrum")
        for ending in (".npz", "_accuracy.png", "_dependence.png")
    }
    response = load_response(folder)
    assert worst(response.power(K, 1, COSMO, BARYONS), truth(K, 14, 0.5)) < 2e-3
    expected = truth(np.array([2, 3, 13**0.5]), 14, 0.5).prod()
    assert response.bispectrum(3, 13**0.5, 2, 1, COSMO, BARYONS) == pytest.approx(
        expected, rel=5e-3
    )
    # The table has only right-angled triangles.
    with pytest.raises(OutOfRangeError, match=r"shortest / longest side = 1 is outside \[0, 0\.90"):
        response.bispectrum(2, 2, 2, 1, COSMO, BARYONS)
    network = response.networks["S"]
    assert network.provenance["nodes"] == {"training": 200, "held_out": 40}
    assert 0.9e-3 < network.accuracy["held-out nodes"]["68%"] < 1.5e-3
    defaults = get_default_info(Feedback, input_options={"response": str(folder)})["params"]
    assert list(defaults) == ["log_mc"]
    assert list(defaults["log_mc"]["prior"].values()) == pytest.approx([12, 15], abs=0.1)
    with pytest.raises(InputError, match=r"log_mc = 15\.5 is outside"):
        response.power(1, 1, COSMO, Baryons(**TABLE_4 | {"log_mc": 15.5}))


@pytest.mark.slow
def test_a_killed_run_goes_on_and_gives_the_same_network(table, tmp_path, capsys):
    def command(folder, steps="60000"):
        return ["train", table, "-o", str(tmp_path / folder), "--steps", steps, "--hidden", "8"]

    checkpoint = tmp_path / "killed" / "power.checkpoint.npz"
    with subprocess.Popen(
        [sys.executable, "-m", "bcm_likelihood.cli.main", *command("killed")]
    ) as run:
        while not checkpoint.exists() and run.poll() is None:
            time.sleep(0.02)
        run.kill()
    assert not (tmp_path / "killed" / "power.npz").exists()
    assert main(command("killed", steps="100")) == 1
    assert "another table or other settings" in capsys.readouterr().err
    assert main(command("killed")) == 0
    assert "| 0/60000" not in capsys.readouterr().err
    assert main(command("whole")) == 0
    resumed, whole = (load_response(tmp_path / x).networks["S"] for x in ("killed", "whole"))
    np.testing.assert_array_equal(resumed.layers[0].weight, whole.layers[0].weight)
    assert not checkpoint.exists()


def test_the_split_keeps_nodes_whole():
    columns = {
        "log_mc": np.repeat(np.arange(12), 2),
        "z": [0, 1] * 12,
        "k": K,
        "S": np.ones((24, 20)),
    }
    training, held_out = Samples.from_columns(columns).split(0.25)
    assert (training.values.size, held_out.values.size) == (9 * 40, 3 * 40)
    assert not set(training.point["log_mc"]) & set(held_out.point["log_mc"])


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"S": [1, np.nan, 1]}, "S, where it is not masked, must be finite"),
        ({"S": [1, -1, 1]}, "mask what is not positive"),
        ({"log_Mcc": [1, 2, 3]}, "Did you mean 'log_mc'"),
        ({"a": [1, 1, 1]}, "it needs z or a"),
        ({"k": [1, 2]}, "does not fit"),
        ({"mask": [0, 2, 0]}, "mask must be 1 for bad"),
    ],
)
def test_bad_tables(change, message):
    with pytest.raises(InputError, match=message):
        Samples.from_columns({"z": [0, 1, 2], "k": [1, 2, 3], "S": [1, 1, 1]} | change)


def cosmopower_file(path, names, modes):
    """A random cosmopower_NN file, and its forward pass in NumPy."""
    rng, widths = np.random.default_rng(0), [len(names), 8, 8, len(modes)]
    weights = [rng.normal(size=shape).astype("f4") / 3 for shape in pairwise(widths)]
    biases, alphas, betas = ([rng.normal(size=n) for n in widths[1:end]] for end in (4, 3, 3))
    mean, scale = rng.uniform(1, 5, (2, len(names)))
    output = [np.full(len(modes), -0.1), np.full(len(modes), 0.01)]
    sizes = [len(names), names, len(modes), modes, widths[1:-1], 3, widths]
    content = pickle.dumps([weights, biases, alphas, betas, mean, scale, *output, *sizes])
    path.write_bytes(content)

    def predict(*inputs):
        x = (np.array(inputs) - mean) / scale
        for weight, bias, alpha, beta in zip(weights, biases, alphas, betas, strict=False):
            u = x @ weight + bias
            x = u * (beta + (1 - beta) / (1 + np.exp(-alpha * u)))
        return (x @ weights[-1] + biases[-1]) * output[1] + output[0]

    return predict


def imported(tmp_path, settings):
    (tmp_path / "settings.yaml").write_text(settings)
    files = [str(tmp_path / name) for name in ("net.pkl", "settings.yaml")]
    return main(["import", *files, "-o", str(tmp_path / "mine")])


def test_importing_a_network_that_takes_the_sides(tmp_path):
    predict = cosmopower_file(tmp_path / "net.pkl", ["k1", "k2", "k3", "Mc", "z"], [0])
    settings = (
        "quantity: ln R\nrename: {Mc: log_mc}\nbounds: {Mc: [12, 15], z: [0, 2], k: [1e-2, 9]}"
    )
    assert imported(tmp_path, settings) == 0
    value = load_response(tmp_path / "mine").bispectrum(4, 2, 3, 0.5, COSMO, BARYONS)
    assert value == pytest.approx(np.exp(predict(2, 3, 4, 14, 0.5)[0]), rel=1e-6)


def test_importing_a_network_with_an_output_for_each_k(tmp_path, capsys):
    predict = cosmopower_file(tmp_path / "net.pkl", ["M_c", "expfactor"], K)
    assert imported(tmp_path, "quantity: log10 S\nbounds: {M_c: [12, 15]}") == 1
    assert "Bounds are missing for z" in capsys.readouterr().err
    assert imported(tmp_path, "quantity: log10 S\nbounds: {M_c: [12, 15], a: [0.3, 1]}") == 0
    values = load_response(tmp_path / "mine").power(K, [[0], [1]], COSMO, BARYONS)
    assert worst(values, 10 ** np.array([predict(14, 1), predict(14, 0.5)])) < 1e-6


def test_a_python_without_cosmopower_is_named(table, tmp_path, capsys):
    options = ["--backend", "cosmopower", "--python", sys.executable]
    assert main(["train", table, "-o", str(tmp_path / "mine"), *options]) == 1
    assert "pip install cosmopower==0.2.0" in capsys.readouterr().err


@pytest.mark.skipif(not COSMOPOWER, reason="opt in by setting BCM_COSMOPOWER_PYTHON")
def test_the_real_cosmopower(table, tmp_path):
    options = ["--backend", "cosmopower", "--python", COSMOPOWER, "--epochs", "150"]
    assert main(["train", table, "-o", str(tmp_path / "trained"), *options]) == 0
    values = load_response(tmp_path / "trained").power(K, 1, COSMO, BARYONS)
    assert worst(values, truth(K, 14, 0.5)) < 5e-3

    script = """
import numpy as np
from cosmopower import cosmopower_NN
network = cosmopower_NN(parameters=["log_mc", "z"], modes=np.geomspace(0.1, 5, 6), n_hidden=[8, 8])
inputs = {"log_mc": np.linspace(12, 15, 50), "z": np.linspace(0, 2, 50)}
network.train(inputs, np.random.uniform(0.8, 1, (50, 6)), "net", max_epochs=[2] * 5)
np.save("expected.npy", network.predictions_np({"log_mc": [14.0], "z": [1.0]})[0])
"""
    subprocess.run([COSMOPOWER, "-c", script], cwd=tmp_path, check=True)
    assert imported(tmp_path, "quantity: S\nbounds: {log_mc: [12, 15], z: [0, 2]}") == 0
    values = load_response(tmp_path / "mine").power(np.geomspace(0.1, 5, 6), 1, COSMO, BARYONS)
    assert worst(values, np.load(tmp_path / "expected.npy")) < 1e-6
