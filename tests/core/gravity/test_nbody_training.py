"""The recipe of `nbody`."""

import os
import sys

import numpy as np
import pytest

from bcm_likelihood.cli.main import main
from emulator_core.gravity.nbody import NETWORK_LN_X
from emulator_core.networks.network import Network
from emulator_core.training.nbody_runs import K, Runs
from emulator_core.training.nbody_training import SHARED, consensus, emulator_offsets, target


def test_no_step_is_left_where_an_emulator_ends():
    truth = np.log1p(K**2)
    ln_boost = np.tile(truth + np.array([0.02, -0.005, -0.015])[:, None, None], (3, 1, 1, 1))
    ln_boost[1, 1:] = ln_boost[2, 0] = np.nan
    runs = Runs({}, np.zeros(1), ln_boost, ln_boost)
    np.testing.assert_allclose(
        consensus(runs, emulator_offsets(runs)) - truth[SHARED], 0, atol=1e-12
    )


def test_the_target_vanishes_on_both_sides_of_the_emulators():
    ln_halofit, k = np.log1p(K**2)[None], np.exp(NETWORK_LN_X) / 100
    [ratio] = target(ln_halofit[:, SHARED] + 0.03, ln_halofit, np.log(100))
    np.testing.assert_allclose(ratio[(k > 0.1) & (k < 9)], 0.03, rtol=0.01)
    assert np.abs(ratio[(k < 0.005) | (k > 400)]).max() < 1e-4


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["nbody", "--python", sys.executable + "-absent"], "Cannot run the interpreter"),
        (["halo", "--python", sys.executable], "--python is for nbody"),
        (["nbody", "--jobs", "2"], "--jobs is for linear"),
    ],
)
def test_refusals(tmp_path, capsys, arguments, message):
    assert main(["retrain", *arguments, "-o", str(tmp_path), "--work", str(tmp_path)]) != 0
    assert message in capsys.readouterr().err


@pytest.mark.slow
@pytest.mark.skipif("BCM_NBODY_PYTHON" not in os.environ, reason="needs the N-body emulators")
def test_retraining(tmp_path):
    options = ["--python", os.environ["BCM_NBODY_PYTHON"], "--effort", "0.03"]
    assert main(["retrain", "nbody", "-o", str(tmp_path), "--work", str(tmp_path), *options]) == 0
    assert Network.load(tmp_path / "nbody.npz").accuracy["overlap"]["68%"] < 0.012
