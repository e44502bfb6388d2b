import healpy as hp
import numpy as np
import pytest
import yaml
from helpers import BARYONS, COSMO, ROOT, command, shell, worst

from bcm_likelihood import Likelihood
from bcm_likelihood.cli.main import main
from emulator_core import DataSet, Sources
from measurement import aperture_moments
from measurement.sky.map_files import plane_weights

MAPS = np.random.default_rng(0).lognormal(size=(6, 12 * 32**2)).astype(np.float32) / 100
SURVEY = {
    "sources": {"z0": 0.3, "alpha": 2, "beta": 2, "z_max": 1},
    "galaxies_per_arcmin2": 10,
    "sigma_e_per_component": 0.3,
    "map2": [200],
    "map3": [200],
}


def measure(folder, settings):
    (folder / "sky.yaml").write_text(yaml.safe_dump(settings))
    return main(
        ["measure", "sky", str(folder / "sky.yaml"), "-o", str(folder / "set.npz"), "--force"]
    )


def write_takahashi(path, kappa, piece=10_001):
    """Fortran's sequential records, with a long one split as compilers do at 2 GB."""
    with path.open("wb") as file:
        for record in (np.int32(32).tobytes() + np.int64(len(kappa)).tobytes(), kappa.tobytes()):
            for start in range(0, len(record), piece):
                part = record[start : start + piece]
                head = -len(part) if start + piece < len(record) else len(part)
                file.write(
                    np.int32(head).tobytes()
                    + part
                    + np.int32(-len(part) if start else len(part)).tobytes()
                )


def test_the_example_recovers_its_model(tmp_path):
    settings = yaml.safe_load((ROOT / "yaml_examples/sky.yaml").read_text())
    settings |= {"map2": [100, 160], "map3": [100], "xi_kappa": [120, 240]}
    settings["maps"]["nside"] = settings["mocks"]["nside"] = 64
    assert measure(tmp_path, settings) == 0
    data = DataSet.load(tmp_path / "set.npz")
    assert (data.n_mocks, data.nside) == (12 * 19, 64)
    likelihood = Likelihood(data, statistics=["xi_kappa", "map2"], n_parameters=2)
    assert likelihood.form == "percival"
    assert likelihood.chi2(COSMO, BARYONS) < 14
    assert (data.values[:3] > 10 * np.sqrt(np.diag(data.covariance))[:3]).all()

    del settings["mocks"]
    assert measure(tmp_path, settings) == 0
    analytic = DataSet.load(tmp_path / "set.npz")
    assert analytic.n_mocks is None
    assert (
        worst(np.diag(analytic.covariance)[:3] ** 0.5, np.diag(data.covariance)[:3] ** 0.5) < 0.25
    )


def test_a_folder_of_mocks_over_mpi_and_resumed(tmp_path, capsys):
    (tmp_path / "mocks").mkdir()
    for i, kappa in enumerate(MAPS[:4]):
        hp.write_map(tmp_path / f"mocks/{i}.fits", hp.reorder(kappa, r2n=True), nest=True)
    settings = SURVEY | {"mocks": {"file": "mocks", "shape_noise": "absent", "patches": 3}}
    (tmp_path / "sky.yaml").write_text(yaml.safe_dump(settings))
    line = command("bcm"), "measure", "sky", "sky.yaml", "-o", "set.npz"
    result = shell(command("mpirun"), "-n", "2", *line, cwd=tmp_path)
    assert result.returncode == 0, result.stderr

    hp.write_map(tmp_path / "mocks/4.fits", MAPS[4])
    write_takahashi(tmp_path / "mocks/5.mag.dat", MAPS[5])
    assert measure(tmp_path, settings) == 0
    assert "2 of 6 tasks" in capsys.readouterr().err
    vectors = np.concatenate([aperture_moments(x, [200], patches=3).vector for x in MAPS])
    data = DataSet.load(tmp_path / "set.npz")
    assert data.n_mocks == 18
    assert worst(data.values, vectors.mean(axis=0)) < 1e-4
    assert worst(data.covariance, np.cov(vectors.T)) < 1e-3

    assert measure(tmp_path, settings | {"map3": [300]}) == 1
    assert "other settings: rows" in capsys.readouterr().err


def test_planes_are_weighted_by_the_sources(tmp_path):
    z, planes = np.linspace(0, 1, 601), np.array([0.2, 0.5, 1.0])
    nz = z**2 * np.exp(-((z / 0.3) ** 2))
    hats = [np.interp(z, [0, *planes], row) for row in np.eye(4)[1:]]
    weights = np.trapezoid(hats * nz, z) / np.trapezoid(nz, z)
    assert worst(plane_weights(Sources(z, nz), planes)[0], weights) < 1e-4
    for i, kappa in enumerate(MAPS):
        np.save(tmp_path / f"r{i // 3}.zs{i % 3 + 1}.npy", kappa)
    mocks = {"file": "r{mock}.zs{plane}.npy", "planes": planes.tolist(), "ordering": "ring"}
    assert measure(tmp_path, SURVEY | {"mocks": mocks | {"shape_noise": "absent"}}) == 0
    vectors = [aperture_moments(weights @ x, [200]).vector for x in MAPS.reshape(2, 3, -1)]
    assert worst(DataSet.load(tmp_path / "set.npz").values, np.mean(vectors, axis=0)) < 1e-3


def test_shear_with_a_mask_and_another_sign(tmp_path):
    seen = np.arange(MAPS.shape[1]) < 8000
    hp.write_map(tmp_path / "mask.fits", 1.0 * seen)
    hp.write_map(tmp_path / "gamma_1.fits", [MAPS[0], -MAPS[1]])
    maps = {
        "file": "gamma_{bin}.fits",
        "field": "shear",
        "shear_signs": [1, -1],
        "mask": "mask.fits",
    }
    settings = SURVEY | {"covariance": "gaussian", "accuracy": 0.5}
    assert measure(tmp_path, settings | {"maps": maps | {"shape_noise": "present"}}) == 0
    data = DataSet.load(tmp_path / "set.npz")
    expected = aperture_moments(MAPS[0] + 1j * MAPS[1], [200], mask=seen, noise=0.009)
    assert worst(data.values, expected.vector) < 1e-5
    assert worst(data.notes["area_deg2"], 41252.96 * seen.mean()) < 1e-6


@pytest.mark.parametrize(
    ("maps", "change", "message"),
    [
        ({"file": "a.npy", "shape_noise": "add"}, {}, "needs ordering"),
        ({"file": "a.npy", "ordering": "ring"}, {}, "Set shape_noise"),
        ({"file": "b.fits", "shape_noise": "add", "ordering": "nested"}, {}, "it is RING"),
        ({"file": "b.fits", "shape_noise": "add", "field": "shear"}, {}, "Set shear_signs"),
        ({"file": "b.fits", "shape_noise": "add", "columns": [1, 1]}, {}, "has 2 float32 map"),
        ({"file": "b.fits", "shape_noise": "add"}, {"sources": None}, "sources"),
        ({"file": "b.fits", "shape_noise": "add"}, {"xi_kappa": [20, 200]}, "cannot resolve"),
        ({"file": "cut.fits", "shape_noise": "add"}, {}, "Cannot read"),
        ({"file": "cut.dat", "shape_noise": "add"}, {}, "truncated"),
        ({"file": "z{plane}.npy", "shape_noise": "add", "planes": [0.2]}, {}, "beyond z = 0.2"),
    ],
)
@pytest.mark.filterwarnings("ignore:File may have been truncated")
def test_bad_settings(tmp_path, capsys, maps, change, message):
    np.save(tmp_path / "a.npy", MAPS[0])
    hp.write_map(tmp_path / "b.fits", MAPS[0])
    write_takahashi(tmp_path / "cut.dat", MAPS[0])
    for whole, cut in [("b.fits", "cut.fits"), ("cut.dat", "cut.dat")]:
        (tmp_path / cut).write_bytes((tmp_path / whole).read_bytes()[:30_000])
    assert measure(tmp_path, SURVEY | {"maps": maps} | change) == 1
    assert message in capsys.readouterr().err
    assert not (tmp_path / "set.npz").exists()
