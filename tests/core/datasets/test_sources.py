import numpy as np
import pytest
from helpers import reference

from emulator_core import InputError, Sources

Z, NZ = [0.1, 0.3, 0.5, 0.7], [[0.5, 2.0, 1.5, 0.25], [0.0, 1.0, 3.0, 1.0]]


def rows(template, decimal="."):
    lines = (
        template.format(*(str(x).replace(".", decimal) for x in row))
        for row in zip(Z, *NZ, strict=True)
    )
    return "".join(lines)


@pytest.mark.parametrize(
    "text",
    [
        rows("{} {} {}\n"),
        rows("  {}\t{}\t{}\t\r\n\r\n"),
        "\ufeffz,bin1,bin2\n" + rows("{},{},{}\n") + ",,\n",
        "2024 DR1 source counts\n\n# z n1 n2\n" + rows("{}, {}, {}  # a note\n"),
        "Z;Bin 1;Bin 2\n" + rows("{};{};{}\n", decimal=","),
        rows("{} {} {}\n", decimal=","),
        rows('"{}","{}","{}"\n'),
        "z,Bin_2,Bin_1\n" + rows("{0},{2},{1}\n"),
        "z 1 2\n" + rows("{} {} {}\n"),
        "n1 redshift n2\n" + rows("{1} {0} {2}\n"),
        "Z_LOW Z_MID Z_HIGH BIN1 BIN2\n" + rows("0 {} 9 {} {}\n"),
        "".join(reversed(rows("{}D0 {} {}\n").splitlines(keepends=True))),
    ],
)
def test_files_as_people_save_them(tmp_path, text):
    (tmp_path / "nz.txt").write_bytes(text.encode())
    sources = Sources.from_file(tmp_path / "nz.txt")
    np.testing.assert_array_equal(sources.z, Z)
    np.testing.assert_array_equal(sources.nz, NZ)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "no rows of numbers"),
        ("0.1\n0.2\n", "1 column"),
        ("0.1 1\n0.2 oops\n0.3 1\n", "line 2: 'oops' is not a number"),
        ("0.1,1,1\n0.2,,1\n", "line 2: '' is not a number"),
        ("z,n\nn/a,0.5\n0.2,1\n0.3,0.5\n", "line 2: 'n/a' is not a number"),
        ("0.1,0.5\n#DIV/0!,1\n0.3,0.5\n", "line 2: '#DIV/0!' is not a number"),
        ("z,n\nabout 0.1,0.5\n0.2,1\n", "line 2: 'about 0.1' is not a number"),
        ("z,a,b\n0.1,1,\n0.2,2,\n", "line 2: '' is not a number"),
        ("0.1 1 1\n0.2 1\n", "line 2: 2 columns, not 3"),
        ("0.1 1\n0.2 nan\n0.3 1\n", "must be finite"),
        ("0.1 1\n0.1 2\n0.3 1\n", "z must increase"),
        ("0.1 0\n0.3 0\n", "zero everywhere"),
        ("0.1 0.2 1\n0.2 0.3 3\n0.3 0.4 2\n", "column 2 only rises.*z_column and nz_columns"),
        ("z n\n0.1 1\n0.2 3\n0.3 2\n", "Set z_is"),
    ],
)
def test_bad_and_ambiguous_files(tmp_path, text, message):
    (tmp_path / "nz.txt").write_text(text)
    with pytest.raises(InputError, match=message):
        Sources.from_file(tmp_path / "nz.txt")


def test_options_settle_the_columns(tmp_path):
    (tmp_path / "nz.txt").write_text("1 0.2 1\n2 0.3 3\n3 0.4 2\n")
    sources = Sources.from_file(tmp_path / "nz.txt", z_column=2, nz_columns=[3], z_is="upper edges")
    np.testing.assert_allclose([sources.z, sources.nz[0]], [[0.15, 0.25, 0.35], [1, 3, 2]])


@pytest.mark.parametrize("name", ["Euclid_dndz_fu08_bin1-5.dat", "nofz_FS2_mean.dat", "nz_MR.dat"])
def test_real_files(name):
    z, *nz = np.loadtxt(reference(f"nofz/{name}"), unpack=True)
    sources = Sources.from_file(reference(f"nofz/{name}"))
    np.testing.assert_array_equal([sources.z, *sources.nz], [z, *nz])


@pytest.mark.parametrize("number", range(1, 6))
def test_kids_histograms_ask_for_their_edges(number):
    path = reference(f"nofz/K1000_TOMO{number}_Nz.asc")
    with pytest.raises(InputError, match="Set z_is"):
        Sources.from_file(path)
    assert Sources.from_file(path, z_is="lower edges").z[0] == pytest.approx(0.025)


def test_the_callers_arrays_are_neither_changed_nor_kept():
    z, nz = np.array(Z), np.array(NZ)
    sources = Sources(z, nz)
    nz[:] = 0
    np.testing.assert_array_equal(sources.nz, NZ)
