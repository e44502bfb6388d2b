"""A known distortion of P and B goes into tables, and must come back from `bcm train`."""

import json
import shutil
from functools import cache
from itertools import combinations_with_replacement

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import yaml
from cobaya import get_model
from cosmosis_runs import COSMOLOGY, runs_fixture, small_data, start  # noqa: F401
from helpers import BARYONS, COSMO, D3A, TABLE_4, gaussian_sources, worst

from bcm_likelihood import Likelihood
from bcm_likelihood.cli.main import main
from emulator_core import Cosmology, InputError, LensingModel, MatterSpectra
from emulator_core.errors import ExtrapolationWarning
from emulator_core.gravity import GRAVITY
from emulator_core.gravity.halofit import Halofit
from emulator_core.gravity.learned import Correction
from emulator_core.gravity.loading import load_gravity
from emulator_core.lensing.vector_emulator import set_up
from emulator_core.training.correction_training import Ratios
from emulator_core.training.simulated_spectra import SimulatedSpectra
from measurement import BispectrumEstimator, toy_box

K = np.geomspace(0.03, 30, 30)
SIDES = np.array(
    [x for x in combinations_with_replacement(np.geomspace(0.03, 30, 22), 3) if x[2] <= x[0] + x[1]]
).T[::-1]
REDSHIFTS, SIGMA8 = [0, 0.3, 0.7, 1.2, 2], [0.72, 0.77, 0.82, 0.87, 0.92]
FAR = Cosmology(**D3A | {"sigma8": 1.0})


def distortion(waves, z, sigma8):
    """Up to 8% in P and 20% in B; it depends on scale, time, amplitude and shape."""
    size = waves[0] ** 2 / (waves[0] ** 2 + 0.25) / (1 + z) * (sigma8 / 0.8) ** 2
    return 1 - 0.08 * size if len(waves) == 1 else 1 + size * (0.08 + 0.12 * waves[2] / waves[0])


class Distorted(Halofit):
    name = "distorted"

    def power(self, ln_k):
        return super().power(ln_k) * distortion([jnp.exp(ln_k)], self.epochs.z, self.cosmo.sigma8)

    def bispectrum(self, shape, ln_sides):
        factor = distortion([jnp.exp(x) for x in ln_sides], self.epochs.z, self.cosmo.sigma8)
        return super().bispectrum(shape, ln_sides) * factor


@cache
def simulated(sigma8, z):
    matter = MatterSpectra(Cosmology(**D3A | {"sigma8": sigma8}), gravity="halofit")
    return (
        matter.power(K, z) * distortion([K], z, sigma8),
        matter.bispectrum(*SIDES, z) * distortion(SIDES, z, sigma8),
    )


def train(*words):
    return main(["train", *map(str, words), "--base", "halofit"])


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """From P as text, and B as arrays with 3% of noise."""
    here = tmp_path_factory.mktemp("Suite")
    sigma8, z = np.array([(x, y) for x in SIGMA8 for y in REDSHIFTS]).T
    power, bispectrum = map(np.array, zip(*map(simulated, sigma8, z), strict=True))
    rows = np.transpose([x.ravel() for x in np.broadcast_arrays(sigma8, z, K[:, None], power.T)])
    np.savetxt(here / "p.txt", rows, header="sigma8 z k[h/Mpc] P[(Mpc/h)^3]")
    noisy = bispectrum * np.random.default_rng(0).normal(1, 0.03, bispectrum.shape)
    sides = dict(zip(("k2", "k1", "k3"), SIDES, strict=True))
    np.savez(
        here / "b.npz", sigma8=sigma8, a=1 / (1 + z), B=noisy, error=0.03 * bispectrum, **sides
    )
    shape = [f"{name}={x}" for name, x in D3A.items() if name != "sigma8"]
    tables = here / "p.txt", here / "b.npz"
    assert train(*tables, "-o", here / "Mine", "--constants", *shape) == 0
    return here / "Mine"


@pytest.mark.slow
def test_the_distortion_comes_back_in_p_and_b(folder):
    ours, base = (MatterSpectra(COSMO, gravity=x) for x in (folder, "halofit"))
    for z in (0.1, 0.5, 1.6):
        assert worst(ours.power(K, z), base.power(K, z) * distortion([K], z, 0.807)) < 3e-3
        truth = base.bispectrum(*SIDES, z) * distortion(SIDES, z, 0.807)
        assert np.std(ours.bispectrum(*SIDES, z) / truth) < 5e-3
    accuracy = Correction.load(folder / "gravity.npz").networks["P"].accuracy
    assert accuracy["held-out simulations"]["95%"] < 5e-3
    assert accuracy["the same without the correction"]["95%"] > 0.05
    assert len(list(folder.glob("*.png"))) == 4

    # It is 1 on large scales, and holds on small ones, for squeezed triangles and at early times.
    def ratio(k, z, shortest=None):
        if shortest is None:
            return ours.power(k, z) / base.power(k, z)
        return ours.bispectrum(k, k, shortest, z) / base.bispectrum(k, k, shortest, z)

    assert worst([ratio(1e-3, 0), ratio(1e-3, 0, 1e-3)], 1) < 1e-4
    assert ratio(1e4, 0) == pytest.approx(ratio(30, 0), abs=5e-3)
    assert ratio(5, 5) == pytest.approx(ratio(5, 2), abs=5e-3)
    assert ratio(1e3, 0, 1e-4) == pytest.approx(ratio(30, 0, 0.03), abs=0.01)
    assert np.abs(np.diff(ratio(np.geomspace(1e-3, 1e3, 500), 0), 2)).max() < 2e-4


@pytest.mark.slow
def test_it_comes_back_in_map2_and_map3_and_their_slopes(folder, monkeypatch):
    list(GRAVITY)
    monkeypatch.setitem(GRAVITY._entries, "distorted", Distorted)
    ours, truth = (
        LensingModel(gaussian_sources(0.8), map2=[2, 16], map3=[4, 16], gravity=x, accuracy=0.5)
        for x in (folder, "distorted")
    )
    expected = truth.predict(COSMO).vector
    assert worst(ours.predict(COSMO).vector, expected) < 4e-3

    def at(model, sigma8):
        return model.predict(Cosmology(**D3A | {"sigma8": sigma8})).vector

    with jax.enable_x64(True):
        slopes = jax.jvp(lambda x: at(ours, x), (0.807,), (1.0,))[1]
    assert worst(slopes, (at(ours, 0.8071) - at(ours, 0.8069)) / 2e-4) < 1e-5
    assert worst(slopes, (at(truth, 0.8071) - at(truth, 0.8069)) / 2e-4) < 0.01

    assert not ours.predict(COSMO).extrapolated
    with pytest.warns(ExtrapolationWarning, match="sigma8 is outside .* simulations behind"):
        assert ours.predict(FAR).extrapolated


@pytest.mark.slow
def test_the_frameworks_agree_and_mark_what_is_extrapolated(folder, runs):
    values = {COSMOLOGY: {"sigma_8": "0.7 0.807 1.1"}}
    pipeline = runs.small(options={"lensing.gravity": folder}, **values)
    lensing = {"data_file": str(runs.folder / "small.npz"), "gravity": str(folder)}
    cobaya = get_model(
        {
            "theory": {f"bcm_likelihood.cobaya.{x}": None for x in ("Gravity", "Feedback")},
            "likelihood": {"bcm_likelihood.cobaya.Lensing": lensing},
            "params": D3A | TABLE_4 | {"sigma8": {"prior": [0.7, 1.1]}},
        }
    )
    expected = Likelihood(small_data(), gravity=folder).log_likelihood(COSMO, BARYONS)
    assert pipeline.output_names()[-1] == "BCM--EXTRAPOLATED"
    for sigma8, mark in [(1.0, 1), (0.807, 0)]:
        like, extra = pipeline.likelihood([sigma8])
        loglike, derived = cobaya.loglike([sigma8])
        assert extra == list(derived) == [mark]
    assert [like, loglike] == pytest.approx([expected] * 2, abs=1e-6)


def rewritten(folder, target, **changes):
    shutil.copytree(folder, target)
    arrays = dict(np.load(target / "gravity.npz"))
    header = json.loads(arrays["header"].item()) | changes.pop("header", {})
    np.savez(target / "gravity.npz", **arrays | changes | {"header": np.bytes_(json.dumps(header))})
    return target


@pytest.mark.slow
def test_a_correction_is_known_by_its_weights_and_its_base(folder, tmp_path):
    def recorded(path):
        return set_up(LensingModel(gaussian_sources(0.8), map2=[8], gravity=path))["gravity"]

    assert recorded(rewritten(folder, tmp_path / "moved")) == recorded(folder)
    assert recorded(rewritten(folder, tmp_path / "new", P_output_mean=[0.1])) != recorded(folder)
    for name, value, message in [
        ("base_fingerprint", "", "has changed"),
        ("version", 2, "upgrade"),
    ]:
        with pytest.raises(InputError, match=message):
            load_gravity(rewritten(folder, tmp_path / name, header={name: value}))
    with pytest.raises(InputError, match=r"nor a folder with the gravity\.npz"):
        load_gravity(tmp_path)


def test_the_base_is_averaged_over_each_bin():
    """Against sums over all modes and triangles of a small box, whose wide bins matter."""
    matter, fundamental = MatterSpectra(COSMO, gravity="halofit"), 0.04
    n = np.stack(np.meshgrid(*[np.arange(-29, 30)] * 3), axis=-1).reshape(-1, 3) * fundamental
    edges, k = np.array([0.25, 0.55, 1.15]), np.linalg.norm(n, axis=1)
    shell = np.searchsorted(edges, k) - 1
    rng = np.random.default_rng(0)
    bins, rows = [(0, 0, 0), (0, 0, 1), (0, 1, 1), (1, 1, 1)], []
    for triple in bins:
        first, second = (rng.choice(n[shell == index], 100_000) for index in triple[:2])
        sides = np.linalg.norm([first, second, first + second], axis=2)
        own = sides[:, np.searchsorted(edges, sides[2]) - 1 == triple[2]]
        rows.append([*own.mean(axis=1), matter.bispectrum(*own, 0).mean()])
    *means, bispectrum = np.transpose(rows * 2)
    columns = D3A | {"z": 0, "B": bispectrum}
    ends = {}
    for name, mean, index in zip(("k1", "k2", "k3"), means, np.transpose(bins * 2), strict=True):
        columns[name] = mean
        ends |= {f"{name}_low": edges[index], f"{name}_high": edges[index + 1]}

    def ratios(given):
        return Ratios.of([SimulatedSpectra.from_columns(given)], "halofit").values

    assert worst(ratios(columns), 1) > 0.05
    assert worst(ratios(columns | ends), 1) < 0.01
    power = [[k[shell == i].mean(), matter.power(k[shell == i], 0).mean()] for i in (0, 1)]
    columns = D3A | {"z": 0, "k_low": np.tile(edges[:2], 4), "k_high": np.tile(edges[1:], 4)}
    columns["k"], columns["P"] = np.transpose(power * 4)
    assert worst(ratios(columns), 1) < 5e-3


def test_errors_from_counts_are_the_scatter_of_gaussian_boxes():
    matter, rng = MatterSpectra(COSMO, gravity="halofit"), np.random.default_rng(0)
    estimator = BispectrumEstimator(100.0, 24, [0.15, 0.25, 0.35, 0.45])
    axis = np.fft.fftfreq(24, 100 / 24 / (2 * np.pi))
    k = np.maximum(np.linalg.norm(np.meshgrid(axis, axis, axis), axis=0), 1e-3)
    amplitude = np.sqrt(matter.power(k, 0) * 24**3 / 100**3)
    fields = np.fft.ifftn(
        np.fft.fftn(rng.normal(size=(150, 24, 24, 24)), axes=(1, 2, 3)) * amplitude, axes=(1, 2, 3)
    )
    boxes = [estimator(field.real) for field in fields]
    sides = dict(zip(("k1", "k2", "k3"), boxes[0].k_eff.T, strict=True))
    model = matter.bispectrum(*sides.values(), 0)
    columns = {"z": 0, "B": model, "n_triangles": 150 * boxes[0].n_triangles, "box_size": 100}
    errors = Ratios.of([SimulatedSpectra.from_columns(D3A | columns | sides)], "halofit").errors
    scatter = np.std([x.bispectrum for x in boxes], axis=0) / np.sqrt(150)
    assert worst(errors * model, scatter) < 0.25


@pytest.mark.slow
def test_a_campaign_at_one_cosmology_trains(tmp_path, capsys):
    settings = {
        "simulation": {"cosmology": D3A, "box_size": 60, "toy": {"particles": 1e5, "z": [0, 0.5]}},
        "baryons": False,
        "measurement": {"n_mesh": 32, "shells": {"count": 7}, "scheme": "cic"},
    }
    (tmp_path / "suite.yaml").write_text(yaml.safe_dump(settings))
    assert main(["campaign", str(tmp_path / "suite.yaml")]) == 0
    tables = [tmp_path / "suite" / f"{x}_table.npz" for x in "pb"]
    assert f"bcm train {tables[0]} {tables[1]}" in capsys.readouterr().out
    assert train(*tables, "-o", tmp_path / "mine", "--steps", 1000) == 0

    # The command that measures one box gives the same ratios.
    np.save(tmp_path / "box.npy", toy_box(COSMO, 0, 60, 100_000)[0].positions)
    options = ["--box-size", "60", "--n-mesh", "32", "--shells", "7", "--scheme", "cic"]
    assert (
        main(["measure", "box", str(tmp_path / "box.npy"), "-o", str(tmp_path / "x"), *options])
        == 0
    )
    alone = SimulatedSpectra.load(tmp_path / "x_bispectrum.txt", D3A | {"z": 0})
    alone, both = (Ratios.of([x], "halofit") for x in (alone, SimulatedSpectra.load(tables[1])))
    assert np.abs(alone.values[-5:] - both.values[both.z == 0][-5:]).max() < 1e-4

    ours = MatterSpectra(COSMO, gravity=tmp_path / "mine")
    power = SimulatedSpectra.load(tables[0]).columns
    assert worst(ours.power(power["k"][-3:], 0.5), power["P"][-3:]) < 0.1
    assert not ours.extrapolated(0)
    assert MatterSpectra(FAR, gravity=tmp_path / "mine").extrapolated(0)

    (tmp_path / "suite.yaml").write_text(yaml.safe_dump(settings | {"nodes": 5}))
    assert main(["campaign", str(tmp_path / "suite.yaml")]) == 1
    assert "nodes has no effect without baryons" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("change", "words", "message"),
    [
        ({"P": lambda p: p / 0.681**3}, [], "times that of halofit"),
        ({"P": lambda p: p * np.nan}, [], "P, where it is not masked"),
        ({"z": None}, [], "it needs z or a"),
        ({"h": None}, [], "lacks h"),
        ({"n_mode": 5}, [], "Did you mean 'n_modes'"),
        ({"n_modes": 5}, [], "at least 8 are needed"),
        ({"k_low": K / 2}, [], "lacks k_high"),
        ({"k_low": K * 2, "k_high": K * 3}, [], "between its _low and its _high"),
        ({}, ["--constants", "h=0.7"], "its column h is not the constant"),
        ({}, ["--constants", "h"], "takes NAME=NUMBER"),
        ({}, ["--base", "host"], "cannot be the base model"),
    ],
)
def test_bad_tables(tmp_path, capsys, change, words, message):
    columns = D3A | {"z": 0, "k": K, "P": simulated(0.807, 0)[0]}
    columns |= {name: x(columns[name]) if callable(x) else x for name, x in change.items()}
    np.savez(tmp_path / "p.npz", **{name: x for name, x in columns.items() if x is not None})
    arguments = [str(tmp_path / "p.npz"), "-o", str(tmp_path / "out"), "--base", "halofit"]
    assert main(["train", *arguments, *words]) == 1
    assert message in capsys.readouterr().err
