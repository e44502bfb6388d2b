from dataclasses import replace

import numpy as np
import pytest
from helpers import gaussian_sources

from emulator_core import DataSet, InputError
from emulator_core.datasets.rows import all_rows


@pytest.fixture(scope="module")
def data():
    rows = all_rows(2, {"xi_plus": [1, 2, 4, 8], "map2": [2, 4], "map3": [2, 4]})
    values = np.arange(1.0, len(rows) + 1)
    return DataSet(
        gaussian_sources(0.5, 1), rows, values, np.diag(values) + 0.1, 500, 1024, {"a": 1}
    )


def test_round_trip(data, tmp_path):
    data.save(tmp_path / "set.npz")
    loaded = DataSet.load(tmp_path / "set.npz")
    assert (loaded.rows, loaded.n_mocks, loaded.nside, loaded.notes) == (
        data.rows,
        500,
        1024,
        {"a": 1},
    )
    np.testing.assert_array_equal(loaded.values, data.values)
    np.testing.assert_array_equal(loaded.covariance, data.covariance)
    np.testing.assert_array_equal(loaded.sources.nz, data.sources.nz)


def test_cuts_by_statistic_and_bin(data):
    cuts = {"xi_plus": [2, None], "xi_plus 2 1": [None, 4], "map3": [3, 10]}
    part = data.select(["xi_plus", "map3"], cuts)
    assert [(row.bins, row.scales) for row in part.rows[:5]] == [
        ((1, 1), (2, 4)),
        ((1, 1), (4, 8)),
        ((1, 2), (2, 4)),
        ((2, 2), (2, 4)),
        ((2, 2), (4, 8)),
    ]
    assert [row.scales for row in part.rows[5:]] == [(4, 4, 4)] * 4
    np.testing.assert_array_equal(part.values[:5], [2, 3, 5, 8, 9])
    np.testing.assert_array_equal(part.covariance, np.diag(part.values) + 0.1)


@pytest.mark.parametrize(
    ("selection", "message"),
    [
        ((["Map3"], None), "Did you mean 'map3'"),
        ((["xi_kappa"], None), "Unknown statistic for this data set"),
        ((None, {"map3": 4}), "must look like"),
        ((None, {"map2 1 3": [1, 2]}), "matches no row"),
        ((None, {"map2": [9, 2]}), "reversed"),
        ((["map2"], {"map2": [50, None]}), "leaves no data"),
    ],
)
def test_bad_selections(data, selection, message):
    with pytest.raises(InputError, match=message):
        data.select(*selection)


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda d: {"covariance": d.covariance[1:, 1:]}, r"shape \(34, 34\) for 35"),
        (lambda d: {"covariance": np.triu(d.covariance)}, "not symmetric"),
        (lambda d: {"covariance": -d.covariance}, "not positive definite"),
        (lambda d: {"values": d.values * np.nan}, "must be finite"),
        (lambda d: {"rows": (d.rows[1], *d.rows[1:])}, "appears 2 times"),
        (lambda d: {"n_mocks": 2.5}, "whole number"),
    ],
)
def test_bad_data_sets(data, spoil, message):
    with pytest.raises(InputError, match=message):
        replace(data, **spoil(data))
