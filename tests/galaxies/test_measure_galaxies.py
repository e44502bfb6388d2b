import h5py
import numpy as np
import pandas as pd
import pytest
import treecorr
import yaml
from astropy.table import Table
from helpers import command, shell, worst
from shear_waves import catalogue
from test_galaxy_estimator import treecorr_catalogue

from bcm_likelihood import Likelihood
from bcm_likelihood.cli.main import main
from emulator_core import DataSet, InputError
from emulator_core.datasets.rows import all_rows
from measurement import Galaxies, galaxy_moments
from measurement.galaxies import files
from measurement.galaxies.from_treecorr import from_correlation
from measurement.galaxies.moments import Estimator

STATED = {"units": "degrees", "signs": [1, 1], "weights": "weights"}
SURVEY = {"sources": {"z0": 0.6, "alpha": 2, "beta": 1.5, "z_max": 2.5}, "accuracy": 1}
DISC = {"area_deg2": 2, "galaxies_per_arcmin2": 1, "sigma_e_per_component": 0.3}


def write(path, columns):
    if path.suffix == ".parquet":
        pd.DataFrame(columns).to_parquet(path)
    elif path.suffix == ".hdf5":
        with h5py.File(path, "w") as file:
            file.create_group("shear").update(columns)
    else:
        Table(columns).write(
            path, overwrite=True, **{".h5": {"path": "shear"}}.get(path.suffix, {})
        )
    return path


def measure(folder, settings, output="set.npz"):
    (folder / "run.yaml").write_text(yaml.safe_dump(SURVEY | settings))
    line = ["measure", "galaxies", str(folder / "run.yaml"), "-o", str(folder / output)]
    return main([*line, "--force"])


@pytest.mark.filterwarnings("ignore:File may have been truncated")
@pytest.mark.parametrize("suffix", [".fits", ".hdf5", ".h5", ".parquet"])
def test_files_are_read_in_chunks_and_converted(tmp_path, monkeypatch, suffix):
    monkeypatch.setattr(files, "_CHUNK", 70)
    given = catalogue(600, 100, n_bins=3)
    is_kept = given["bins"] < 3
    columns = {
        "alpha": np.radians(given["ra"]),
        "dec": np.radians(given["dec"]),
        "e1": np.where(is_kept, 0.8 * given["e1"], np.nan),
        "e2": -0.8 * given["e2"],
        "w": given["weights"],
        "z": np.array([5, 0, -1])[given["bins"] - 1],
        "r11": np.full(600, 0.7),
        "r22": np.full(600, 0.9),
    }
    halves = [{name: x[part] for name, x in columns.items()} for part in np.s_[:250, 250:]]
    paths = [write(tmp_path / f"{i}{suffix}", half) for i, half in enumerate(halves)]
    settings = {"ra": "alpha", "weights": "w", "bins": "z", "bin_labels": [5, 0]}
    settings |= {"units": "radians", "signs": [1, -1], "table": "shear" if "h" in suffix else None}
    for response in (["r11", "r22"], 0.8, [0.8, 0.8]):
        read = files.read_galaxies(paths, files.Columns.of(settings | {"response": response}))
        assert np.allclose(read.shear, (given["e1"] + 1j * given["e2"])[is_kept], atol=1e-7)
    for name in ("ra", "dec", "weights", "bins"):
        assert np.allclose(getattr(read, name), given[name][is_kept], rtol=1e-7)
    with pytest.raises(InputError, match=f"0{suffix}: e1 must be finite, but is nan in row 3"):
        files.read_galaxies(paths, files.Columns.of(settings | {"bin_labels": [0, -1]}))
    with pytest.raises(InputError, match=r"Unknown column 'r111'\. Did you mean 'r11'"):
        files.read_galaxies(paths, files.Columns.of(settings | {"response": "r111"}))
    paths[0].write_bytes(paths[0].read_bytes()[:9000])
    with pytest.raises(InputError, match="Cannot read"):
        files.read_galaxies(paths, files.Columns.of(settings))


@pytest.mark.parametrize(
    ("of_catalogue", "others", "message"),
    [
        ({"signs": None}, {}, "signs has no value"),
        ({"units": "radians"}, {}, "its positions are in deg, and units says radians"),
        ({"file": "*.parquet"}, {}, "No file matches"),
        ({"bins": "bins"}, {}, "galaxies in 2 source bin(s), and sources has 1"),
        ({"bins": "bins", "bin_labels": [1, 7]}, {}, "Source bin 2 has no galaxy"),
        ({"bins": "e1", "e1": "bins"}, {}, "List the values that are source bins in bin_labels"),
        ({"response": [1.0, 1.1]}, {}, "2 numbers for 1 source bin"),
        ({}, {"map2": [60]}, "needs 300"),
        ({}, {"area_deg2": 3}, "area_deg2 would have no effect"),
        ({}, {"footprint": {"file": "depth.fits"}}, "footprint would have no effect"),
        ({}, {"multipoles": 20}, "multipoles would have no effect"),
        ({}, {"xi_kappa": [1, 2]}, "not xi_kappa"),
        ({}, {"mock_statistics": "map2"}, "mock_statistics needs mocks"),
        ({}, {"mocks": {"file": "data.fits"}}, "needs several mocks"),
    ],
)
def test_mistakes_stop_the_command_before_any_work(tmp_path, capsys, of_catalogue, others, message):
    table = Table(catalogue(600, 100, n_bins=2))
    table["ra"].unit = "deg"
    table.write(tmp_path / "data.fits")
    settings = {"catalogue": STATED | {"file": "data.fits"} | of_catalogue, "map2": [5]}
    assert measure(tmp_path, settings | others) == 1
    assert message in capsys.readouterr().err
    assert not list(tmp_path.glob("set*"))


@pytest.mark.slow
def test_a_catalogue_becomes_a_data_set_and_resumes(tmp_path, capsys):
    given = catalogue(2000, 120, noise=0.1)
    write(tmp_path / "data.parquet", given | {"e2": -given["e2"]})
    settings = {"catalogue": STATED | {"file": "data.parquet", "signs": [1, -1]}, "patches": 8}
    settings |= {"map2": [5], "map3": [5], "multipoles": 10, "covariance": "gaussian"}
    assert measure(tmp_path, settings) == 0
    assert "mx3 (parity): p = " in capsys.readouterr().out
    data = DataSet.load(tmp_path / "set.npz")
    direct = galaxy_moments(Galaxies(**given), [5], multipoles=10, patches=8)
    assert worst(data.values, direct.vector) < 1e-3
    assert data.notes["p_values"].keys() == {"map_mx", "mx2", "map2_mx", "map_mx2", "mx3"}
    table = pd.read_csv(tmp_path / "set_null_tests.csv", index_col="mode")
    assert worst(table.value["mx2"], direct.null_tests()["mx2"].values) < 1e-3
    assert (tmp_path / "set_null_tests.png").stat().st_size > 10_000

    (tmp_path / "set_work/patches/patch 3.npz").unlink()
    assert measure(tmp_path, settings, "set.fits") == 0
    assert "1 of 8 tasks" in capsys.readouterr().err
    assert np.array_equal(Likelihood.from_file(tmp_path / "set.fits").data.values, data.values)

    write(tmp_path / "data.parquet", given)
    assert measure(tmp_path, settings) == 1
    assert "other settings: catalogue" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("signs", "statistic", "words"),
    [
        ([1, 1], {"map3": [5]}, None),
        ([1, -1], {"xi_plus": [4, 12]}, "One wrong factor"),
        ([-1, -1], {"map3": [5]}, "Two wrong factors"),
    ],
)
def test_wrong_signs_are_pointed_out(tmp_path, capsys, signs, statistic, words):
    for seed in range(4):
        write(tmp_path / f"{seed}.parquet", catalogue(2500, 150, seed=seed))
    settings = {"catalogue": STATED | {"file": "0.parquet", "signs": signs}, "grid_accuracy": 0.5}
    settings |= {"mocks": {"file": "?.parquet"}, "patches": 10, **statistic}
    assert measure(tmp_path, settings) == 0
    printed = capsys.readouterr().out
    assert words in printed if words else "wrong factor" not in printed
    assert "mx2 (B mode): p = " in printed
    assert len(DataSet.load(tmp_path / "set.npz").rows) == 1


@pytest.mark.slow
def test_ranks_share_the_patches_and_the_mocks(tmp_path, capsys):
    sets = [catalogue(1500, 120, noise=0.1, seed=seed) for seed in range(11)]
    for name, given in zip(["data", *(f"mock{i}" for i in range(10))], sets, strict=True):
        write(tmp_path / f"{name}.fits", given)
    settings = {"catalogue": STATED | {"file": "data.fits"}, "mocks": {"file": "mock*.fits"}}
    settings |= {"map2": [5], "map3": [7, 5], "multipoles": 10, "patches": 4}
    settings |= {"map3_range": {"min": 4, "max": 30, "bins": 8}}
    (tmp_path / "run.yaml").write_text(yaml.safe_dump(SURVEY | settings))
    line = command("bcm"), "measure", "galaxies", "run.yaml", "-o", "set.npz"
    result = shell(command("mpirun"), "-n", "2", *line, cwd=tmp_path)
    assert result.returncode == 0, result.stderr
    assert result.stdout.count("mx3 (parity): p = ") == 1

    data = DataSet.load(tmp_path / "set.npz")
    assert worst(data.map3_range, np.geomspace(4, 30, 9)) < 1e-12
    assert [row.scales for row in data.rows[1:3]] == [(7, 7, 7), (5, 7, 7)]
    estimator = Estimator(data.rows, data.map3_range, 10)
    vectors = np.array([estimator.measure(Galaxies(**given)).vector for given in sets])
    assert worst(data.values, vectors[0]) < 0.01
    assert worst(data.covariance, np.cov(vectors[1:].T)) < 0.01
    assert data.n_mocks == 10

    write(tmp_path / "mock3.fits", catalogue(700, 120, noise=0.1))
    assert measure(tmp_path, settings) == 1
    assert "mock3.fits has" in capsys.readouterr().err


@pytest.mark.slow
def test_only_some_statistics_take_their_errors_from_mocks(tmp_path):
    for seed in range(7):
        write(tmp_path / f"{seed}.fits", catalogue(1000, 120, noise=0.1, seed=seed))
    settings = {"map2": [5], "map3": [5], "multipoles": 10, "mocks": STATED | {"file": "?.fits"}}
    assert measure(tmp_path, settings, "mocks.npz") == 0
    assert (
        measure(tmp_path, settings | DISC | {"mock_statistics": "map3", "covariance": "gaussian"})
        == 0
    )
    mocked, joined = (DataSet.load(tmp_path / name) for name in ("mocks.npz", "set.npz"))
    assert (joined.n_mocks, joined.mock_statistics) == (7, ("map3",))
    assert joined.covariance[1, 1] == mocked.covariance[1, 1]
    assert joined.covariance[0, 0] != mocked.covariance[0, 0]


THREE = catalogue(1500, 60, n_bins=2, noise=0.01)
THREE["bins"][::3] = 3
SIDES = {"min_sep": 0.1, "max_sep": 0.5, "nbins": 7, "sep_units": "deg"}


@pytest.mark.parametrize("bins", [(2, 3, 1), (1, 2, 2)])
def test_treecorrs_triangles_give_what_we_measure(bins):
    cats = [treecorr_catalogue(THREE, THREE["bins"] == x) for x in dict.fromkeys(bins)]
    theirs = treecorr.GGGCorrelation(
        **SIDES, max_n=12, bin_type="LogMultipole", bin_slop=0, angle_slop=0
    )
    theirs.process(*cats)
    wanted, edges = all_rows(3, {"map3": [4, 7]}), tuple(np.geomspace(6, 30, 8)[1:])
    imported = from_correlation(theirs, bins, wanted, edges)
    assert {row.bins for row in imported.rows} == {bins}
    ours = Estimator(imported.rows, edges, 12).measure(Galaxies(**THREE)).vector
    assert np.abs(imported.vector - ours).max() < 0.003 * np.abs(ours).max()
    by_angle = from_correlation(theirs.toSAS(nphi_bins=60), bins, wanted, edges).vector
    # Of three different bins, TreeCorr keeps only the triangles that turn one way.
    tolerance = 0.003 if bins[1] == bins[2] else 0.1
    assert np.abs(by_angle - ours).max() < tolerance * np.abs(ours).max()


@pytest.mark.slow
def test_treecorrs_files_become_a_data_set(tmp_path, capsys):
    given = catalogue(3000, 100, noise=0.01)
    pairs = treecorr.GGCorrelation(
        min_sep=0.1, max_sep=50, nbins=40, sep_units="arcmin", bin_slop=0.2
    )
    pairs.process(treecorr_catalogue(given))
    pairs.write(str(tmp_path / "gg.fits"))
    pairs.writeMapSq(str(tmp_path / "map2.txt"), R=np.array([5.0, 6.0]))
    triangles = treecorr.GGGCorrelation(
        **SIDES, max_n=10, nphi_bins=30, bin_slop=0.1, angle_slop=0.02
    )
    triangles.process(treecorr_catalogue(given))
    triangles.write(str(tmp_path / "ggg.hdf5"))
    triangles.writeMap3(str(tmp_path / "map3.fits"), R=np.array([0.1]))
    for seed in range(3):
        write(tmp_path / f"{seed}.fits", catalogue(800, 100, noise=0.01, seed=seed))
    common = {"map2": [6], "map3": [6], "mocks": STATED | {"file": "?.fits"}, "multipoles": 10}
    ours = galaxy_moments(Galaxies(**given), [6], map3_range=np.geomspace(6, 30, 8), patches=1)

    listed = [
        {"correlation": "ggg.hdf5", "bins": [1] * 3},
        {"correlation": "gg.fits", "bins": [1, 1]},
    ]
    assert measure(tmp_path, common | {"treecorr": listed}) == 0
    data = DataSet.load(tmp_path / "set.npz")
    assert worst(data.values, ours.vector) < 0.02
    assert worst(data.map3_range, ours.map3_range) < 1e-9
    assert measure(tmp_path, common | {"treecorr": listed, "map2": [9]}) == 1
    assert "gg.fits: Map2 at 9 arcmin needs xi from 0.45 to 63" in capsys.readouterr().err

    tables = [
        {"moments": "map2.txt", "bins": [1, 1], "units": "arcmin", "separations": [0.1, 50]},
        {"moments": "map3.fits", "bins": [1, 1, 1], "units": "degrees"},
    ]
    assert measure(tmp_path, common | {"treecorr": tables}) == 1
    assert "map3.fits: it does not say which triangles" in capsys.readouterr().err
    stated = {"treecorr": tables, "map3_range": {"min": 6, "max": 30, "bins": 7}}
    assert measure(tmp_path, common | stated, "tables.npz") == 0
    assert worst(DataSet.load(tmp_path / "tables.npz").values, ours.vector) < 0.03
