"""What the figures draw, read back from their lines."""

import numpy as np
import pytest
from getdist import MCSamples
from helpers import BARYONS, COSMO, TABLE_4, gaussian_sources

from bcm_likelihood.plots import responses, vectors
from emulator_core import Baryons, DataSet, Row, load_response
from emulator_core._io.archive import shipped
from emulator_core.baryons.networks.samples import Samples
from emulator_core.networks.network import Network

ROWS = (Row("map2", (1, 1), (4.0,)), Row("map2", (1, 1), (8.0,)), Row("map3", (1, 1, 1), (2, 4, 8)))
DATA = DataSet(gaussian_sources(1.0), ROWS, np.array([6.0, 4, 3]), np.diag([4.0, 1, 0.25]))
MODEL, GRAVITY = np.array([5.0, 5, 2]), np.array([10.0, 8, 4])


def line(axis, label):
    return next(x for x in axis.lines if x.get_label() == label).get_xydata().tolist()


def test_data_and_fit():
    map2, map3, *residuals = vectors.data_and_fit(DATA, MODEL, "").axes
    assert line(map2, "best fit") == [[4, 5], [8, 5]]
    bars = map2.containers[0].lines[2][0].get_segments()
    assert np.array(bars).tolist() == [[[4, 4], [4, 8]], [[8, 3], [8, 5]]]
    assert [x.lines[0].get_ydata().tolist() for x in residuals] == [[0.5, -1], [2]]
    assert [x.get_text() for x in residuals[1].get_xticklabels()] == ["2-4-8"]
    assert "^3" in map3.get_ylabel()


def test_ratios_to_gravity():
    map2, map3 = vectors.baryon_ratios(DATA, MODEL, GRAVITY).axes
    assert line(map2, "data") == [[4, 0.6], [8, 0.5]]
    assert line(map3, "best fit") == [[0, 0.5]]
    band = map2.collections[0].get_paths()[0].vertices[:, 1]
    assert np.unique(band).tolist() == [0.8, 0.875, 1.125, 1.2]
    varied = vectors.parameter_ratios(DATA, GRAVITY, {"log_mc": {13: MODEL, 14: MODEL / 2}})
    assert line(varied.axes[0], "14") == [[4, 0.25], [8, 0.3125]]


def test_biases():
    first, second = vectors.biases({"TNG": {"S8": (0.1, 0.2, 0.5), "h": (1, 2, 3)}}).axes
    assert (first.get_xlabel(), line(first, "best fit")) == ("S8 - truth", [[0.1, 0]])
    assert second.containers[0].lines[2][0].get_segments()[0][:, 0].tolist() == [-1, 5]


def test_a_corner_plot_peaks_where_its_chain_does():
    draws = np.random.default_rng(0).normal([0.8, 14], [0.01, 0.3], (4000, 2))
    figure = vectors.corner(
        {"": MCSamples(samples=draws, names=["S8", "log_mc"])}, ["log_mc", "S8"]
    )
    curves = [axis.lines[0].get_xydata() for axis in figure.axes if axis.lines]
    assert [x[x[:, 1].argmax(), 0] for x in curves] == pytest.approx([14, 0.8], rel=5e-3)


def test_accuracy_shows_the_median_error_in_per_cent():
    k = np.repeat([[0.1, 1, 10]], 3, axis=1)
    held_out = Samples("S", {}, k, np.ones(9), np.arange(9))
    (axis,) = responses.accuracy(held_out, k[0] * np.tile([-1, 0.01, 1], 3)).axes
    np.testing.assert_allclose(axis.lines[0].get_xydata(), [[0.1, 0.1], [1, 1], [10, 10]])


@pytest.mark.slow
def test_dependence_shows_the_response():
    centre = TABLE_4 | {"Omega_cold": COSMO.Omega_m, "Omega_b": COSMO.Omega_b, "sigma8_cold": 0.807}
    axis = responses.dependence(Network.load(shipped("halo/power.npz")), centre).axes[0]
    k, drawn = np.transpose(line(axis, "13"))
    expected = load_response().power(k, 0, COSMO, Baryons(BARYONS.numbers() | {"log_mc": 13}))
    assert axis.get_legend().get_title().get_text() == "log_mc"
    np.testing.assert_allclose(drawn, expected, rtol=1e-5)
