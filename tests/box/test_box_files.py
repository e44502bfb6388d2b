import h5py
import hdf5plugin
import numpy as np
import pytest
import snapshot_files as files
from helpers import reference, run_python, worst

from bcm_likelihood.cli.main import main
from bcm_likelihood.settings.box import MeasureBox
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


def test_a_subsampled_type_keeps_its_mass(tmp_path):
    path = files.subsampled_swift(tmp_path, POSITIONS, 50, [0.01, 1])
    gas, matter = (open_particles(path, types=x).census.moments[1] for x in ([0], None))
    assert gas / matter == pytest.approx(0.16)
    files.subsampled_swift(tmp_path, POSITIONS, 50, [0, 1])
    with pytest.raises(InputError, match="no particles of type 0"):
        open_particles(path)
    assert open_particles(path, types=[1]).census.moments[0] == len(POSITIONS)
    with h5py.File(path, "a") as file:
        file["Header"].attrs["OutputType"] = "LineOfSight"
    with pytest.raises(InputError, match="not a snapshot of the whole box"):
        open_particles(path)


def test_blosc_is_read_by_a_program_that_has_not_loaded_it(tmp_path):
    path = files.gadget(tmp_path, POSITIONS, 50, **hdf5plugin.Blosc(cname="zstd"))
    code = f"import measurement; print(measurement.open_particles({str(path)!r}).census.extent)"
    assert float(run_python(code).stdout) == pytest.approx(np.ptp(POSITIONS))


@pytest.mark.parametrize("bits", [32, 64])
def test_integer_coordinates(tmp_path, bits):
    path = files.gadget(tmp_path, POSITIONS, 50, pieces=1)
    with h5py.File(path, "a") as file:
        del file["PartType1/Coordinates"]
        file["PartType1/IntCoordinates"] = (POSITIONS / 50 * 2.0**bits).astype(f"uint{bits}")
    assert np.allclose(open_particles(path).in_memory().positions, POSITIONS, rtol=0, atol=2e-8)
    with h5py.File(path, "a") as file:
        file.create_group("Config").attrs["LONG_Z_BITS"] = 1.0
    with pytest.raises(InputError, match="must be a cube"):
        open_particles(path)


def test_real_gadget_files():
    snapshot = open_particles(reference("snapshots/gadget4_snapshot_004.hdf5"))
    snapshot.require_filled()
    critical_density = 27.7537  # in 1e10 Msun/h per (Mpc/h)^3
    assert snapshot.census.moments[1] / 50**3 / critical_density == pytest.approx(0.3, rel=1e-3)
    with pytest.raises(InputError, match=r"one of 20 files, of which .*264\.0\.hdf5 is missing"):
        Catalogue.from_file(reference("snapshots/fof_subhalo_tab_264.19.hdf5"))


def test_a_catalogue_in_pieces_is_complete_or_refused(tmp_path):
    path = files.eagle(tmp_path, HALOES)
    named = {"position": "FOF/GroupCentreOfPotential", "mass": "FOF/Group_M_Crit200"}
    assert len(Catalogue.from_file(path, columns=named).masses) == 7
    with pytest.raises(InputError, match="its own unit is 1, and length_unit is 0"):
        Catalogue.from_file(path, length_unit=1e-3)
    with h5py.File(path, "a") as file:
        del file["FOF"]
    with pytest.raises(InputError, match="holds 5 of 7 haloes"):
        Catalogue.from_file(path)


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
        (files.eagle(tmp_path, HALOES), {}),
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


def test_every_option_of_measure_box_has_an_effect_or_is_refused(tmp_path, capsys):
    changes = {
        "spacing": "--spacing log",
        "k_min": "--k-min 0.1",
        "k_max": "--k-max 0.6",
        "shells": "--shells 3",
        "edges": "--edges 0.1 0.3 0.5",
        "scheme": "--scheme cic",
        "interlace": "--no-interlace",
        "deconvolve": "--no-deconvolve",
        "n_mesh": "--n-mesh 18",
        "foldings": "--foldings 1 2",
        "triangles": "--triangles equilateral",
        "length_unit": "--length-unit 7",
        "types": "--types 0",
        "box_size": "--box-size 49.9",
        "shot_noise": "--no-shot-noise",
        "n_particles": "--n-particles 1000",
        "memory_gb": "--memory-gb 1e-9",
    }
    assert changes.keys() == MeasureBox.model_fields.keys() - {"files", "output", "force"}
    np.save(tmp_path / "mesh.npy", RNG.lognormal(size=(16, 16, 16)))
    swift = files.swift(tmp_path, POSITIONS, MASSES, 50)
    # B takes seconds to compile for each set of shells, so P alone is measured.
    usual = [
        "--triangles",
        "none",
        "--n-mesh",
        "16",
        "--box-size",
        "50",
        "--shells",
        "2",
        "-o",
        str(tmp_path / "out"),
    ]

    def spectra(path, change=""):
        for old in tmp_path.glob("out_*"):
            old.unlink()
        if main(["measure", "box", str(path), *usual, *change.split()]):
            return None
        return [np.loadtxt(x).tolist() for x in sorted(tmp_path.glob("out_*"))]

    for path, refused in [
        (swift, "edges length_unit box_size n_particles memory_gb"),
        (
            tmp_path / "mesh.npy",
            "edges length_unit types n_mesh foldings interlace deconvolve shot_noise n_particles "
            "memory_gb",
        ),
    ]:
        before = spectra(path)
        results = {name: spectra(path, change) for name, change in changes.items()}
        assert {name for name, x in results.items() if x is None} == set(refused.split())
        assert [name for name, x in results.items() if x == before] == []
    assert "--interlace is for particles" in capsys.readouterr().err


def test_only_different_runs_of_one_redshift_are_averaged(tmp_path, capsys):
    (tmp_path / "later").mkdir()
    first = files.gadget(tmp_path, POSITIONS, 50, z=1.0)
    for second, message in [
        (files.gadget(tmp_path / "later", POSITIONS, 50), "must be at one z"),
        (tmp_path / "snap_004.1.hdf5", "Name one piece"),
    ]:
        assert main(["measure", "box", str(first), str(second), "-o", str(tmp_path / "out")]) == 1
        assert message in capsys.readouterr().err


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
