import h5py
import numpy as np
import pytest
import snapshot_files as files
from helpers import worst

from bcm_likelihood.cli.main import main
from emulator_core import InputError
from measurement import BispectrumEstimator, Catalogue, Particles, open_particles, shell_edges

RNG = np.random.default_rng(0)
POSITIONS, MASSES = 50 * RNG.random((4000, 3)) ** 2, RNG.uniform(1, 3, 4000)
HALOES = Catalogue(50 * RNG.random((7, 3)), 10 ** RNG.uniform(12, 14, 7))


def test_snapshots_are_read_in_our_units(tmp_path):
    files.gadget(tmp_path, POSITIONS, 50)
    for name in ("snap_004.1.hdf5", "snap_004.hdf5"):
        gadget = open_particles(tmp_path / name)
        assert (gadget.box_size, gadget.z, len(gadget.files)) == (50, 0, 3)
        assert np.allclose(gadget.in_memory().positions, POSITIONS, atol=1e-9)
    swift = open_particles(files.swift(tmp_path, POSITIONS, MASSES, 50)).in_memory()
    assert worst(swift.box_size, 50) < 1e-9
    assert np.allclose(swift.positions, np.roll(POSITIONS, -10, axis=0), atol=1e-9)
    assert np.array_equal(swift.masses, np.roll(MASSES, -10))
    assert open_particles(tmp_path / "swift.hdf5", types=[5]).census.moments[0] == 10


def test_gadget_units(tmp_path):
    path = files.gadget(tmp_path, POSITIONS, 50, units={})
    with pytest.raises(InputError, match="set length_unit"):
        open_particles(path)
    assert open_particles(path, length_unit=0.001).box_size == 50
    without_h = files.GADGET_UNITS | {"Hubble": 0.07, "UnitVelocity_in_cm_per_s": 1e5}
    assert open_particles(files.gadget(tmp_path, POSITIONS, 50, units=without_h)).box_size == 35
    with pytest.raises(InputError, match="length_unit is 1"):
        open_particles(path, length_unit=1)


def test_damaged_snapshots(tmp_path):
    path, last = files.gadget(tmp_path, POSITIONS, 50), tmp_path / "snap_004.2.hdf5"
    with h5py.File(last, "a") as file:
        del file["PartType1"]
    with pytest.raises(InputError, match="incomplete: it holds 2667 particles"):
        open_particles(path)
    last.write_bytes(path.read_bytes()[:9000])
    with pytest.raises(InputError, match=r"snap_004\.2\.hdf5.*truncated"):
        open_particles(path)
    virtual = files.swift(tmp_path, POSITIONS, MASSES, 50)
    (tmp_path / "swift.0.hdf5").unlink()
    with pytest.raises(InputError, match=r"swift\.0\.hdf5"):
        open_particles(virtual)


def test_catalogues(tmp_path):
    table = np.column_stack([HALOES.masses, HALOES.positions])
    np.savetxt(tmp_path / "a.csv", table, delimiter=";", header="Haloes\nM200c;X;Y;Z [Mpc/h]")
    np.savetxt(tmp_path / "b.txt", table / 1000)
    own = files.write(tmp_path / "c.h5", {}, {"Pos": HALOES.positions, "data/M": HALOES.masses})
    numbered = {"columns": {"mass": 1, "x": 2, "y": 3, "z": 4}, "mass_unit": 1000}
    for path, options in [
        (tmp_path / "a.csv", {}),
        (tmp_path / "b.txt", numbered | {"length_unit": 1000}),
        (own, {"columns": {"mass": "/data/M"}}),
        (files.subfind(tmp_path, HALOES), {}),
        (files.soap(tmp_path, HALOES), {}),
    ]:
        read = Catalogue.from_file(path, **options)
        assert worst(read.positions, HALOES.positions) < 1e-6
        assert worst(read.masses, HALOES.masses) < 1e-3
    with pytest.raises(InputError, match="set columns"):
        Catalogue.from_file(tmp_path / "b.txt")
    with pytest.raises(InputError, match=r"outside .* Msun/h"):
        Catalogue.from_file(tmp_path / "a.csv", mass_unit=1e10)


def measure(folder, *arguments):
    assert main(["measure", "box", *map(str, arguments), "-o", str(folder / "out"), "--force"]) == 0
    return [np.loadtxt(folder / f"out_{x}.txt") for x in ("power", "bispectrum")]


def test_measure_box(tmp_path):
    edges, options = shell_edges(np.pi / 50, np.pi * 32 / 75, 4), ("--shells", 4)
    expected = BispectrumEstimator(50, 32, edges).of_particles(Particles(POSITIONS, 50, MASSES))
    np.save(tmp_path / "x.npy", np.column_stack([POSITIONS, MASSES]))
    swift = files.swift(tmp_path, POSITIONS, MASSES, 50)
    for source in [(swift,), (tmp_path / "x.npy", tmp_path / "x.npy", "--box-size", 50)]:
        power, bispectrum = measure(tmp_path, *source, "--n-mesh", 32, *options)
        assert worst(power[:, 1], expected.power) < 1e-7
        assert worst(bispectrum[:, :4].T, [*expected.k_eff.T, expected.bispectrum]) < 1e-6
    assert (
        "k1[h/Mpc] k2[h/Mpc] k3[h/Mpc] B[(Mpc/h)^6]"
        in (tmp_path / "out_bispectrum.txt").read_text()
    )

    density = RNG.lognormal(size=(32, 32, 32))
    delta = density / density.mean() - 1
    for mesh in (delta, 1e12 * density):
        np.save(tmp_path / "mesh.npy", mesh)
        _, bispectrum = measure(tmp_path, tmp_path / "mesh.npy", "--box-size", 50, *options)
        assert worst(bispectrum[:, 3], BispectrumEstimator(50, 32, edges)(delta).bispectrum) < 1e-6


@pytest.mark.parametrize(
    ("array", "options", "message"),
    [
        (POSITIONS, [], "set box_size"),
        (POSITIONS, ["--box-size", "500"], "span 50"),
        (POSITIONS, ["--box-size", "50", "--n-mesh", "8000"], "GB of memory"),
        (np.where(POSITIONS > 49.9, np.nan, POSITIONS), ["--box-size", "50"], "NaN"),
        (np.full((64, 64, 64), np.inf), ["--box-size", "50"], "infinite value in plane 0"),
        (RNG.normal(3, 2, (64, 64, 64)), ["--box-size", "50"], "neither a density"),
        (None, ["--box-size", "50"], "truncated"),
    ],
)
def test_bad_boxes(tmp_path, capsys, array, options, message):
    path = tmp_path / "box.npy"
    np.save(path, POSITIONS if array is None else array)
    if array is None:
        path.write_bytes(path.read_bytes()[:-100])
    assert main(["measure", "box", str(path), *options, "-o", str(tmp_path / "out")]) == 1
    assert message in capsys.readouterr().err
    assert not list(tmp_path.glob("out*"))
