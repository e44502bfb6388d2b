import json
from dataclasses import replace

import numpy as np
import pytest

from emulator_core import InputError, load_response
from emulator_core._io.archive import shipped
from emulator_core._jax.execution import run
from emulator_core.networks.network import Network
from emulator_core.networks.trainer import Recipe, train


@pytest.fixture(scope="module")
def network():
    x, y = np.random.default_rng(0).uniform(10, 12, (2, 2000))
    recipe = Recipe(hidden=(16, 16), steps=3000, batch=128, tolerance=0.01, rate=0.02)
    return train("test", {"x": x, "y": y}, (np.sin(2 * x) * y)[:, None], recipe)


def test_training_learns_a_function_and_the_file_keeps_it(network, tmp_path):
    replace(network, bounds={"x": (10, 12)}).save(tmp_path / "a.npz")
    loaded = Network.load(tmp_path / "a.npz")
    x = np.linspace(10.1, 11.9, 9)
    np.testing.assert_allclose(
        run(loaded, {"x": x, "y": 11.0})[:, 0], 11 * np.sin(2 * x), atol=0.05
    )
    assert loaded.bounds == {"x": (10, 12)}
    assert [path.name for path in tmp_path.iterdir()] == ["a.npz"]


def with_header(arrays, **changes):
    return arrays | {"header": np.bytes_(json.dumps(json.loads(arrays["header"].item()) | changes))}


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda a: with_header(a, version=99), "format version 99"),
        (lambda a: with_header(a, layers=9), "lacks 'weight_3'"),
        (lambda a: a | {"bias_0": a["bias_0"] * np.nan}, "not all finite"),
        (lambda a: a | {"weight_1": a["weight_1"][1:]}, "weight_1 has shape"),
        (lambda a: a | {"bias_0": np.array([print], dtype=object)}, "allow_pickle"),
    ],
)
def test_spoilt_files_are_refused(network, tmp_path, spoil, message):
    network.save(tmp_path / "a.npz")
    np.savez(tmp_path / "b.npz", **spoil(dict(np.load(tmp_path / "a.npz"))))
    with pytest.raises(InputError, match=message):
        Network.load(tmp_path / "b.npz")


def test_other_files_are_refused(tmp_path):
    (tmp_path / "cut.npz").write_bytes(shipped("halo/power.npz").read_bytes()[:9000])
    with pytest.raises(InputError, match=r"cut\.npz"):
        Network.load(tmp_path / "cut.npz")
    with pytest.raises(InputError, match="it is a bcm-likelihood data set"):
        Network.load(shipped("euclid_dr1.npz"))
    with pytest.raises(InputError, match="'hallo' is neither"):
        load_response("hallo")


@pytest.mark.slow
def test_soap_beats_adam_and_goes_on_from_a_network():
    rng = np.random.default_rng(0)

    def table(low):
        x, y, z = rng.uniform(low, 2, (3, 4000))
        correlated = {"x": x, "near x": x + y / 20, "z": z}
        return correlated, (np.sin(x * y) + z * y)[:, None]

    def error(network):
        inputs, truth = table(0.5)
        return np.median(np.abs(run(network, inputs) - truth))

    adam = Recipe(hidden=(16, 16), steps=1500, batch=128, tolerance=0.01, rate=0.02)
    soap = replace(adam, optimiser="soap")
    good = train("test", *table(0), soap)
    assert error(good) < error(train("test", *table(0), adam)) / 2
    unmoved = train("test", *table(1), replace(adam, steps=10, rate=0), start=good)
    assert error(unmoved) == pytest.approx(error(good), rel=0.1)
    with pytest.raises(InputError, match="other inputs or widths"):
        train("test", *table(0), replace(soap, hidden=(8,)), start=good)


@pytest.mark.slow
def test_a_context_steers_the_network_and_the_file_keeps_it(tmp_path):
    rng = np.random.default_rng(0)
    a, x = rng.uniform(1, 2, (1000, 1)), rng.uniform(0, 2, (1000, 8))
    recipe = Recipe((8, 8), 1500, 32, 0.01, 0.01, optimiser="soap", outlier=0.1, context=(16,))
    train("test", {"a": a, "x": x}, np.sin(a * x)[..., None], recipe).save(tmp_path / "a.npz")
    loaded, a, x = Network.load(tmp_path / "a.npz"), np.array([1.2, 1.8]), x[:9, :1]
    np.testing.assert_allclose(run(loaded, {"a": a, "x": x})[..., 0], np.sin(a * x), atol=0.01)
    with pytest.raises(InputError, match="context_weight_0 has shape"):
        replace(loaded, context=loaded.context[:1])
