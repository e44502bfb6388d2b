import healpy as hp
import numpy as np
import pytest
from astropy.io import fits
from masked_skies import write_takahashi

from emulator_core import InputError
from measurement.sky.map_files import read_maps, refuse_mixed_frames

MAPS = np.random.default_rng(0).normal(size=(4, 12 * 8**2)).astype(np.float32)
SEEN = np.arange(MAPS.shape[1]) % 7 > 1
UNSEEN = np.float32(hp.UNSEEN)


def written(folder, maps, header=(), name="a.fits", **options):
    hp.write_map(folder / name, maps, extra_header=list(dict(header).items()), **options)
    return folder / name


@pytest.mark.parametrize("bad", [-999.0, 0, 1e20, "NaN"])
def test_bad_data_is_unseen(tmp_path, bad):
    path = written(tmp_path, np.where(SEEN, MAPS[0], float(bad)), {"BAD_DATA": bad})
    assert np.array_equal(read_maps(path).maps, [np.where(SEEN, MAPS[0], UNSEEN)])


def test_null_integers_are_unseen(tmp_path):
    path = written(tmp_path, np.where(SEEN, 3, -1).astype(np.int32), {"TNULL1": -1})
    assert np.array_equal(read_maps(path).maps, [np.where(SEEN, 3, UNSEEN)])


def test_a_partial_nested_map_in_per_cent(tmp_path):
    maps = np.where(SEEN, MAPS[:2], UNSEEN)
    options = {"partial": True, "nest": True, "column_units": ["K", "%"]}
    path = written(tmp_path, hp.reorder(maps, r2n=True), **options)
    assert np.allclose(read_maps(path, columns=[2]).maps, np.where(SEEN, MAPS[1] / 100, UNSEEN))
    assert np.array_equal(read_maps(path, any_unit=True).maps, maps)


@pytest.mark.parametrize("label", ["unknown", "kappa", "N/A", "dimensionless", "1", ""])
def test_a_label_is_no_unit(tmp_path, label):
    assert np.array_equal(read_maps(written(tmp_path, MAPS[0], column_units=label)).maps, MAPS[:1])


def test_the_iau_convention_turns_u(tmp_path):
    maps = np.where(SEEN, [MAPS[0], -MAPS[1]], UNSEEN)
    found = read_maps(written(tmp_path, maps, {"POLCCONV": "IAU"}))
    assert np.array_equal(found.shear([-1, -1]), [np.where(SEEN, -MAPS[0] - 1j * MAPS[1], UNSEEN)])
    with pytest.raises(InputError, match="would turn it back"):
        found.shear([1, -1])


def test_frames(tmp_path):
    headers = [{"COORDSYS": "C"}, {"COORDSYS": "Equatorial"}, {}, {"COORDSYS": "GALACTIC"}]
    paths = [written(tmp_path, MAPS[0], x, f"{i}.fits") for i, x in enumerate(headers)]
    refuse_mixed_frames({path: read_maps(path).frame for path in paths[:3]})
    with pytest.raises(InputError, match=r"1\.fits is equatorial, and .*3\.fits is galactic"):
        refuse_mixed_frames({path: read_maps(path).frame for path in paths})


@pytest.mark.parametrize(
    ("key", "value", "message"),
    [
        ("TUNIT1", "K_CMB", "in K_CMB"),
        ("PIXTYPE", "HEALSPARSE", "PIXTYPE 'HEALSPARSE'"),
        ("ORDERING", "NUNIQ", "ordering 'nuniq'"),
        ("POLCCONV", "other", "POLCCONV"),
        ("COORDSYS", "X", "COORDSYS"),
        ("NSIDE", 16, "nside"),
    ],
)
def test_headers_that_are_refused(tmp_path, key, value, message):
    path = written(tmp_path, MAPS[0])
    fits.setval(path, key, value=value, ext=1)
    with pytest.raises(InputError, match=message):
        read_maps(path)


def test_takahashis_columns(tmp_path):
    path = tmp_path / "sky.mag.dat"
    write_takahashi(path, MAPS)
    assert np.array_equal(read_maps(path).maps, MAPS[:1])
    assert np.array_equal(read_maps(path, columns=[3, 2]).maps, MAPS[[2, 1]])
    with pytest.raises(InputError, match="truncated"):
        read_maps(path, columns=[5])
