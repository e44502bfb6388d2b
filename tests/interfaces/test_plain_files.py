"""Vectors, masks and covariances in text, CosmoLike's among them; and blocks from mocks."""

from dataclasses import replace
from itertools import combinations_with_replacement

import numpy as np
import pytest
from astropy.io import fits
from helpers import BARYONS, COSMO, STRONG

from bcm_likelihood import Likelihood, load_data
from bcm_likelihood.cli.main import main
from emulator_core import DataSet, InputError, Row

EXAMPLE = load_data("euclid_dr1")
VALUES = np.array([3.5e-5, 2.5e-5, 1.5e-5, 4e-3, 2e-3])
COVARIANCE = (np.diag([4.0, 3, 2, 5, 6]) + 0.1 * np.add.outer(range(5), range(5))) * 1e-12
PAIRS = list(combinations_with_replacement(range(5), 2))


def listed(template, pairs=PAIRS, first=0):
    lines = (
        template.format(i=i + first, j=j + first, c=COVARIANCE[i, j], half=COVARIANCE[i, j] / 2)
        for i, j in pairs
    )
    return "\n".join(lines)


@pytest.fixture
def described(tmp_path, monkeypatch):
    """Three values of xi+, followed by two of another probe."""
    monkeypatch.chdir(tmp_path)

    def load(texts=(), **changes):
        default = {"v.txt": "\n".join(f"{i} {x}" for i, x in enumerate(VALUES))}
        for name, text in (default | {"c.txt": listed("{i} {j} {c}")} | dict(texts)).items():
            (tmp_path / name).write_text(text)
        settings = {"sources": {"z0": 0.6, "alpha": 2, "beta": 1.5, "z_max": 3}}
        settings |= {"xi_plus": [2, 4, 8, 16], "values": "v.txt", "value_column": 2, "first_row": 1}
        return load_data(settings | {"covariance": "c.txt", "n_mocks": "analytic"} | changes)

    return load


@pytest.mark.parametrize(
    "text",
    [
        listed("{i} {j} {c}"),
        listed("{j},{i},{c}", first=1),
        listed("{i} {j} {half} {half}"),
        listed("{i} {j} 1e-3 2e-3 0 0 1 1 {half} {half}"),
        listed("{i} {j} {c}", np.ndindex(3, 3)),
        listed("{c}", np.ndindex(5, 5)),
        "\n".join(" ".join(map(str, row)) for row in COVARIANCE),
    ],
)
def test_covariances_as_lists_and_matrices(described, text):
    data = described({"c.txt": text})
    np.testing.assert_allclose(data.values, VALUES[:3], rtol=1e-15)
    np.testing.assert_allclose(data.covariance, COVARIANCE[:3, :3], rtol=1e-15)


@pytest.mark.parametrize("mask", ["0 0.0\n1 1.0\n2 1.0\n3 1.0\n4 0.0", "0\n1\n1", "0 1 1 1 1"])
def test_a_masked_value_may_be_empty(described, mask, caplog):
    vector = "i,value\n0,\n1,2.5e-5\n2,1.5e-5\n3,n/a\n4,2e-3"
    data = described({"m.txt": mask, "v.txt": vector}, mask="m.txt", value_column="Value")
    assert [row.scales for row in data.rows] == [(4, 8), (8, 16)]
    np.testing.assert_allclose(data.values, VALUES[1:3], rtol=1e-15)
    np.testing.assert_allclose(data.covariance, COVARIANCE[1:3, 1:3], rtol=1e-15)
    assert "The mask keeps 2 of 3 rows" in caplog.text


def test_rows_after_another_probe(described):
    data = described(first_row=3)
    np.testing.assert_allclose(data.values, VALUES[2:], rtol=1e-15)
    np.testing.assert_allclose(data.covariance, COVARIANCE[2:, 2:], rtol=1e-15)


@pytest.mark.parametrize("column", [None, 2])
def test_decimal_commas_in_one_column(described, column):
    data = described({"v.txt": "3,5e-05\n2,5e-05\n1,5e-05\n4,0e-03\n2,0e-03"}, value_column=column)
    np.testing.assert_allclose(data.values, VALUES[:3], rtol=1e-15)


def test_a_labelled_table_in_degrees(described):
    table = "kind theta [deg] value\nE 0.1 3.5e-5\nE 0.2 2.5e-5\nE 0.05 1.5e-5"
    unset = dict.fromkeys(["xi_plus", "value_column", "first_row"])
    data = described(
        {"v.txt": table, "c.txt": listed("{i} {j} {c}", np.ndindex(3, 3))},
        **unset | {"statistic": "xi_plus", "columns": "skip theta value", "edges": [2, 4, 8, 16]},
    )
    assert [row.scales for row in data.rows] == [(4, 8), (8, 16), (2, 4)]


@pytest.mark.parametrize(
    ("texts", "changes", "message"),
    [
        ({}, {"first_row": None}, "has 5 values for 3 rows.*set first_row"),
        ({}, {"first_row": 4}, "has 5 values for 3 rows"),
        ({}, {"map3_nside": 1024}, "would have no effect, as there is no Map3"),
        ({"v.txt": "0,3e-5\n1,2e-5\n2,1e-5"}, {}, "one number with a decimal comma, or two"),
        (
            {"v.txt": "0 1.\n2 1.\n1 1.\n3 1.\n4 1."},
            {},
            "line 3: its rows are numbered out of order",
        ),
        ({"v.txt": "0,1.\n1,\n2,1.\n3,1.\n4,1."}, {}, "line 2: '' is not a number"),
        ({"m.txt": "1\n1"}, {"mask": "m.txt"}, "The mask has 2 values, and the data 5"),
        ({"m.txt": "1\n0.5\n1"}, {"mask": "m.txt"}, "must hold 1 for each value to use"),
        ({"m.txt": "0\n0\n0"}, {"mask": "m.txt"}, "The mask leaves no data"),
        (
            {"c.txt": listed("{i} {j} {c}", [PAIRS[0], *PAIRS[2:]])},
            {},
            r"lacks the element \[0, 1\]",
        ),
        ({"c.txt": listed("{i} {j} {c}") + "\n0 1 1e-12"}, {}, r"element \[0, 1\] two values"),
        ({"c.txt": listed("{i} {j} {c}") + "\n1 0 1e-12"}, {}, "not symmetric, by up to 0.25"),
        ({"c.txt": listed("{i} {j} {c}", first=2)}, {}, "lists the elements 2 to 6"),
    ],
)
def test_what_is_ambiguous_or_damaged_is_refused(described, texts, changes, message):
    with pytest.raises(InputError, match=message):
        described(texts, **changes)


def test_a_joint_covariance_follows_the_names_of_its_blocks(tmp_path):
    files = []
    for name, quantity, value in [("xip", "G+R", 2.0), ("xim", "G-R", 1.0)]:
        columns = {"BIN1": 1, "BIN2": 1, "VALUE": value, "ANG": 2 * 2**0.5}
        table = fits.BinTableHDU.from_columns(
            [fits.Column(x, "D", "arcmin", array=[y]) for x, y in columns.items()], name=name
        )
        table.header.update({"2PTDATA": True, "QUANT1": quantity, "QUANT2": quantity})
        table.writeto(tmp_path / f"{name}.fits")
        files.append(tmp_path / f"{name}.fits")
    image = fits.ImageHDU(np.array([[7.0, 0, 0], [0, 1, 0.5], [0, 0.5, 4]]), name="COVMAT")
    for index, name in enumerate(["wtheta", "xim", "xip"]):
        image.header.update({f"NAME_{index}": name, f"STRT_{index}": index})
    image.writeto(tmp_path / "joint.fits")
    settings = {"files": files, "covariance": tmp_path / "joint.fits", "n_mocks": 100}
    data = load_data(
        settings | {"edges": [2, 4], "sources": {"z0": 1, "alpha": 2, "beta": 1, "z_max": 3}}
    )
    assert [row.scales for row in data.rows] == [(2, 4)] * 2
    np.testing.assert_array_equal(data.covariance, [[4, 0.5], [0.5, 1]])


def test_the_vertex_of_a_limited_map3_makes_a_row_of_its_own():
    rows = tuple(Row("map3", (1, 1, 1), x) for x in [(14.0, 7.0, 7.0), (7.0, 7.0, 14.0)])
    with pytest.raises(InputError, match="appears 2 times"):
        DataSet(EXAMPLE.sources, rows, [1, 2], np.eye(2))
    data = DataSet(EXAMPLE.sources, rows, [1, 2], np.eye(2), map3_range=[8, 16, 32])
    assert data.places_in(data.take([1, 0]), "It") == [1, 0]
    with pytest.raises(InputError, match="It lacks Row"):
        data.take([0]).places_in(data.take([1]), "It")


@pytest.mark.parametrize("name", ["mock.sacc", "mock.hdf5"])
def test_a_mock_in_sacc_does_not_get_baryons_twice(tmp_path, capsys, name):
    EXAMPLE.save(path := str(tmp_path / name))
    assert main(["contaminate", path, "--measured", path, path, "-o", str(tmp_path / "x.npz")]) == 1
    assert "already has baryons, from halo" in capsys.readouterr().err


@pytest.mark.slow
def test_the_correction_for_mocks_falls_on_their_block_alone():
    order = np.random.default_rng(0).permutation(55)
    data = replace(EXAMPLE, n_mocks=100, mock_statistics=("map3",)).take(order)
    joint = Likelihood(data, form="hartlap")
    residual = np.asarray(joint.model.predict(COSMO, STRONG).vector) - data.values
    sigma = np.sqrt(np.diag(joint.covariance))

    def chi2(rows):
        correlation = (joint.covariance / np.outer(sigma, sigma))[np.ix_(rows, rows)]
        return (residual / sigma)[rows] @ np.linalg.solve(correlation, (residual / sigma)[rows])

    second, whole = chi2(order < 20), chi2(order >= 0)
    expected = -(second + (whole - second) * (100 - 35 - 2) / 99) / 2
    assert joint.log_likelihood(COSMO, STRONG) == pytest.approx(expected, rel=1e-7)
    assert residual @ joint.precision() @ residual == pytest.approx(-2 * expected, rel=1e-6)
    alone = Likelihood(data, statistics=["xi_kappa", "map2"])
    assert alone.form == "gaussian"
    assert joint.log_likelihood(COSMO, STRONG) < alone.log_likelihood(COSMO, STRONG)
    assert joint.chi2(COSMO, BARYONS) < 0.1


@pytest.mark.slow
def test_files_are_joined_by_an_analytic_correlation(tmp_path):
    whole = EXAMPLE.select(["map2", "map3"], {"map2": [16, None], "map3": [16, None]})
    whole.select("map2").save(tmp_path / "second.npz")
    third = whole.select("map3")
    replace(third, covariance=4 * third.covariance, n_mocks=300).save(tmp_path / "third.fits")
    survey = {"area_deg2": 2146, "galaxies_per_arcmin2": 30, "sigma_e_per_component": 0.3}
    files = [tmp_path / "second.npz", tmp_path / "third.fits"]
    data = load_data({"files": files, "analytic": survey | {"between_files": True}})
    assert (data.n_mocks, data.mock_statistics) == (300, ("map3",))
    scale = np.array([1, 1, 2, 2, 2, 2])
    np.testing.assert_allclose(
        data.covariance, whole.covariance * np.outer(scale, scale), rtol=0.02
    )
    np.testing.assert_array_equal(data.covariance[2:, 2:], 4 * third.covariance)
