"""The table reader, and the files that are read with it."""

import numpy as np
import pytest
from helpers import BARYONS, COSMO, gaussian_sources
from hypothesis import given, settings
from hypothesis import strategies as st

from emulator_core import DataSet, InputError, Sources, load_response
from emulator_core._io.text import read_text_table
from emulator_core.baryons.networks.samples import Samples
from emulator_core.datasets.rows import all_rows
from measurement import Catalogue


@pytest.fixture
def saved(tmp_path):
    def save(text, name="table.txt"):
        (tmp_path / name).write_text(text)
        return tmp_path / name

    return save


@settings(max_examples=300, deadline=None, derandomize=True, database=None)
@given(
    seed=st.integers(0, 2**32),
    shape=st.tuples(st.integers(1, 6), st.integers(2, 5)),
    marks=st.sampled_from([" .", " ,", "\t.", "\t,", ";.", ";,", ",."]),
    style=st.sampled_from(["{:.17g}", "{:.16E}", '"{:.17g}"', " {:+.17g}"]),
    title=st.sampled_from(["", "Counts of DR1", "2024 data release, all of the fields and more"]),
    header=st.sampled_from([None, "", "# ", "%"]),
    has_text=st.booleans(),
    between=st.sampled_from(["\n", "\r\n", "\n\n", " # a note\n", "\n# 1 2 3\n"]),
)
def test_every_layout_gives_the_same_numbers(
    tmp_path_factory, seed, shape, marks, style, title, header, has_text, between
):
    values = np.random.default_rng(seed).normal(size=shape) * 10.0 ** np.arange(-3, shape[1] - 3)
    names = [f"c{i}" for i in range(shape[1])] + (["kind"] if has_text else [])
    rows = [[style.format(x).replace(".", marks[1]) for x in row] for row in values]
    lines = [marks[0].join([*row, "host"][: len(names)]) for row in rows]
    above = [title] if header is None else [title, header + marks[0].join(names), "# comment"]
    path = tmp_path_factory.getbasetemp() / "layout.txt"
    path.write_bytes("\n".join([*above, between.join(lines)]).encode())
    table = read_text_table(path, names.__contains__, least_columns=2)
    assert table.width == len(names)
    np.testing.assert_allclose([table.column(i) for i in range(shape[1])], values.T, rtol=1e-14)
    assert header is None or table.names == tuple(names)


@pytest.mark.parametrize("separator", [" ", ",", ";", "\t"])
@pytest.mark.parametrize("damage", ["oops", "1.2.3", "0.5x", "", "nan", "1.5{}2.5", "#VALUE!"])
@pytest.mark.parametrize("row", range(4))
@pytest.mark.parametrize("column", range(3))
def test_a_damaged_cell_is_refused_with_its_line(saved, separator, damage, row, column):
    cells = [[f"{i}.{j + 1}" for j in range(3)] for i in range(4)]
    cells[row][column] = damage.format(separator)
    path = saved("\n".join(map(separator.join, [["a", "b", "c"], *cells])))
    with pytest.raises(InputError, match=f"line {row + 2}: "):
        read_text_table(path, "abc".__contains__).values()


HISTOGRAM = "".join(f"{0.0001 + 0.05 * i:.4f} {n}\n" for i, n in enumerate([2, 9, 14, 6, 1]))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (HISTOGRAM, "moves the sources by 0.025. Set z_is"),
        ("z nz\n" + HISTOGRAM, "Set z_is"),
        (
            "z nz nz_err\n0.1 1 0.1\n0.3 3 0.2\n0.5 2 0.1",
            "'nz_err' does not look like a source bin",
        ),
        ("z n(z) error of n\n0.1 1 0.1\n0.3 3 0.2\n0.5 2 0.1", "not every column is a source bin"),
        ("z bin1 bin2 both\n0.1 1 0 2\n0.3 3 2 1\n0.5 2 1 7", "'both' does not look like"),
        ("0.1 1 0 1\n0.3 3 2 5\n0.5 2 1 3", "column 4 is the sum of the others"),
        ("0.1 0.3 0.5 0.7\n1 3 2 1", "2 rows and 4 columns"),
        ("0,1,2\n0.1,1,2\n0.3,3,1\n0.5,1,3", "line 1 may be a row, or the header that pandas"),
        ("0.1 1\n0.3 3\n0.5 2\nTotal 6", "line 4: 'Total' is not a number"),
    ],
)
def test_n_of_z_is_not_guessed(saved, text, message):
    with pytest.raises(InputError, match=message):
        Sources.from_file(saved(text))


@pytest.mark.parametrize(
    ("header", "options", "first"),
    [
        ("", {"z_is": "Lower edges"}, 0.0251),
        ("", {"z_is": "centres"}, 0.0001),
        ("# z_min n\n", {}, 0.0251),
        ("Z_MID N\n# counts per bin\n", {}, 0.0001),
    ],
)
def test_the_user_or_the_header_says_what_z_is(saved, header, options, first):
    sources = Sources.from_file(saved(header + HISTOGRAM), **options)
    assert sources.z[0] == pytest.approx(first)
    np.testing.assert_array_equal(sources.nz, [[2, 9, 14, 6, 1]])


def test_what_the_user_says_is_checked_against_the_file(saved):
    with pytest.raises(InputError, match="z_is says centres, and the header says lower edges"):
        Sources.from_file(saved("z_low n\n" + HISTOGRAM), z_is="centres")
    with pytest.raises(InputError, match="is text, so table would have no effect"):
        Sources.from_file(saved(HISTOGRAM), table="nz_source")


def test_the_index_that_pandas_writes_is_no_bin(saved):
    sources = Sources.from_file(saved(",z,nz\n0,0.1,1\n1,0.3,3\n2,0.5,2"))
    np.testing.assert_array_equal([sources.z, *sources.nz], [[0.1, 0.3, 0.5], [1, 3, 2]])


@pytest.mark.filterwarnings("error")
def test_one_file_for_each_bin_with_tails_that_underflow(tmp_path):
    grids, means = [np.linspace(0.01, 5, 200), np.linspace(0, 2, 81)], [0.3, 0.9]
    for z, mean in zip(grids, means, strict=True):
        np.savetxt(tmp_path / str(mean), np.transpose([z, np.exp(-((z - mean) ** 2) / 0.0072)]))
    sources = Sources.from_file([tmp_path / str(mean) for mean in means], z_is="centres")
    found = np.trapezoid(sources.z * sources.nz, sources.z) / np.trapezoid(sources.nz, sources.z)
    np.testing.assert_allclose(found, means, atol=1e-4)


@pytest.mark.parametrize(
    "text",
    [
        "#ID Mvir X Y Z M200c\n#scale factor 1.0\n#a b c d e f\n"
        "1 2e14 10.5 20 30 1.5e14\n2 3e13 4 5 6 2.5e13",
        "x,y,z,m200c,kind\n10.5,20,30,1.5e14,host\n4,5,6,2.5e13,sub halo",
        "x [kpc/h] y [kpc/h] z [kpc/h] mass [1e10 Msun/h]\n10500 2e4 3e4 1.5e4\n4e3 5e3 6e3 2500",
        "x y z m200c\nMpc/h Mpc/h Mpc/h Msun/h\n10.5 20 30 1.5e14\n4 5 6 2.5e13",
    ],
)
def test_halo_catalogues(saved, text):
    haloes = Catalogue.from_file(saved(text))
    np.testing.assert_allclose(haloes.masses, [1.5e14, 2.5e13])
    np.testing.assert_allclose(haloes.positions, [[10.5, 20, 30], [4, 5, 6]])


def test_units_in_a_header_apply_or_are_refused(saved):
    table = "log_mc,z,k [h/Mpc],S,mask,run\n13,0,0.5,0.99,0,a\n13,0,0.7,,1,a\n14,0,0.5,0.98,0,b"
    np.testing.assert_array_equal(Samples.load(saved(table)).values, [0.99, 0.98])
    with pytest.raises(InputError, match="k is in 1/mpc; convert it to h/mpc"):
        Samples.load(saved(table.replace("h/Mpc", "1/Mpc")))
    with pytest.raises(InputError, match="x is in mpc"):
        Catalogue.from_file(saved("x(Mpc) y(Mpc) z(Mpc) m200c\n1.5 2 3 1e14"))


@pytest.mark.parametrize(
    "header", ["", "% z k P Delta2\n", "# z  k [h/Mpc]  P(k) [(Mpc/h)^3]  Delta^2(k)\n"]
)
def test_power_spectra_in_the_librarys_layout(saved, header):
    def table(ratio):
        rows = [(z, k, 400 / k * ratio(z, k)) for z in (1.0, 0.0) for k in (0.1, 1.0)]
        return header + "".join(f"{z} {k} {p} {k**3 * p / 19.7392}\n" for z, k, p in rows)

    hydro = saved(table(lambda z, k: 1 - 0.1 * k / (1 + z)), "hydro.dat")
    gravity = saved(table(lambda *_: 1), "dmo.dat")
    for source in ({"hydro": hydro, "gravity": gravity}, f"{hydro},{gravity}"):
        ratios = load_response(source).power(1.0, [0, 1], COSMO, BARYONS)
        np.testing.assert_allclose(ratios, [0.9, 0.95])
    other = saved("z k P\n0 0.1 5\n0 2 1\n1 0.1 4\n1 2 1", "other.dat")
    with pytest.raises(InputError, match="must have the same wavenumbers"):
        load_response({"hydro": hydro, "gravity": other})


ROWS = all_rows(2, {"xi_plus": [2, 4, 8, 16], "map3": [4, 8]})
DATA = DataSet(gaussian_sources(0.5, 1), ROWS, np.ones(29), np.eye(29))


@pytest.mark.parametrize(
    ("text", "kept"),
    [
        ("Cuts of DR1\ntype bin1 bin2 min max\nxip 1 2 4 999\ngammat 1 1 30 999\nxim 1 1 9 99", 28),
        ("XI+;1;2;3,9;999\nmap3;5,0;null", 12),
        ("[2pt_like]\nfile = x.py\nangle_range_xip_1_1 = 5.0 20.0 ; why\n", 28),
        ("angle_range_xip_1_1 = 5 20\ncut_xip = 1,2 2,2\nangle_range_wtheta_1_1 = 1 2", 22),
    ],
)
def test_cuts(saved, text, kept):
    assert len(DATA.select(None, saved(text)).rows) == kept


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("xip 4 32\nmap_3 8 32", "line 2 .*'map_3'. Did you mean 'map3'"),
        ("map3 8\nxip 4 32", "line 1 .* must look like"),
        ("xip 1 1 4 32\nsee the paper", "line 2"),
        ("xip,1,1,,32", "line 1 .* has an empty cell"),
        ("# type min [deg] max [deg]\nxip 0.1 2", "has angles in deg"),
        ("xip 1 3 4 32", "matches no row"),
        ("xip 1 1 4 32\nxi_plus 1 1 5 32", "line 2 .* differs from that on line 1"),
        (
            "angle_range_xip_1_1 = 4 20\nangle_rnage_xip_1_2 = 4 20",
            "angle_rnage_xip_1_2 is not like",
        ),
        ("angle_range_xpi_1_1 = 4 20", "Unknown statistic"),
        ("angle_range_xip_1_1 = 4 20\n%include more.ini", "includes another file"),
    ],
)
def test_a_line_that_may_be_a_cut_is_not_dropped(saved, text, message):
    with pytest.raises(InputError, match=message):
        DATA.select(None, saved(text))
