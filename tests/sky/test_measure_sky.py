import healpy as hp
import numpy as np
import pytest
import yaml
from helpers import BARYONS, COSMO, ROOT, command, shell, worst
from masked_skies import cap, depth, holes, lognormal_sky, mean_ellipticity, write_takahashi
from scipy.special import j1

from bcm_likelihood import Likelihood
from bcm_likelihood.cli.main import main
from emulator_core import DataSet, LensingModel, Sources
from measurement import aperture_moments
from measurement.sky.correlations import correlations
from measurement.sky.map_files import plane_weights
from measurement.sky.maps import Sky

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


@pytest.mark.slow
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


@pytest.mark.slow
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
    write_takahashi(tmp_path / "mocks/5.mag.dat", MAPS[5:])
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


def measured(folder, settings):
    assert measure(folder, settings) == 0
    return DataSet.load(folder / "set.npz")


@pytest.mark.slow
def test_weighted_shear_in_the_iau_convention(tmp_path):
    counts = np.random.default_rng(0).poisson(9 * depth(32, 0.3))
    seen, shear = cap(32, 20000), lognormal_sky(32, 0)[1]
    shear = shear + mean_ellipticity(counts, np.random.default_rng(1), sigma=0.02)
    header = [("POLCCONV", "IAU"), ("BAD_DATA", -99), ("COORDSYS", "C")]
    columns = np.where(counts > 0, [-shear.real, shear.imag, counts], -99)
    hp.write_map(tmp_path / "gamma_1.fits", columns, extra_header=header)
    hp.write_map(tmp_path / "mask.fits", hp.reorder(1.0 * seen, r2n=True), nest=True, coord="C")
    maps = {
        "file": "gamma_{bin}.fits",
        "field": "shear",
        "shear_signs": [-1, -1],
        "columns": [1, 2],
        "mask": "mask.fits",
        "weights": {"file": "gamma_{bin}.fits", "columns": 3},
        "shape_noise": "present",
    }
    data = measured(tmp_path, SURVEY | {"covariance": "gaussian", "accuracy": 0.5, "maps": maps})
    assert worst(data.values, aperture_moments(shear, [200], weights=counts * seen).vector) < 1e-4
    assert worst(data.notes["area_deg2"], 41252.96 * np.mean(seen & (counts > 0))) < 1e-6
    assert worst(data.notes["noise_arcmin2"], (0.02 * 109.9) ** 2 / 9) < 0.1


def test_the_shear_of_takahashis_maps(tmp_path, capsys):
    for seed in (0, 1):
        kappa, shear = lognormal_sky(32, seed)
        write_takahashi(tmp_path / f"{seed}.mag.dat", [kappa, -shear.real, shear.imag, 0 * kappa])
    mocks = {"file": "{mock}.mag.dat", "shape_noise": "absent"}
    as_shear = mocks | {"field": "shear", "shear_signs": [-1, 1]}
    values = measured(tmp_path, SURVEY | {"mocks": as_shear}).values
    expected = [aperture_moments(lognormal_sky(32, seed)[1], [200]).vector for seed in (0, 1)]
    assert worst(values, np.mean(expected, axis=0)) < 1e-4
    assert measure(tmp_path, SURVEY | {"mocks": as_shear | {"shear_signs": [1, 1]}}) == 1
    assert "multiplied by [-1, 1]" in capsys.readouterr().err


@pytest.mark.slow
@pytest.mark.parametrize(
    ("area", "patches", "n_mocks"),
    [(41253, 2, 199), pytest.param(4700, 19, 400, marks=pytest.mark.slow)],
)
def test_mocks_get_the_datas_footprint_and_noise(tmp_path, area, patches, n_mocks):
    """Whole, noise-free mocks must give the scatter of masked, weighted and noisy data."""
    rng, radii = np.random.default_rng(0), [180, 260]
    counts = rng.poisson(9 * depth(32, 0.3)) * holes(32, 150, 0.15)
    counts *= cap(32, area) if area < 41253 else 1

    def gaussian():
        return hp.smoothing(rng.normal(0, 0.01, len(counts)), sigma=0.02, iter=0)

    def observed():
        return gaussian() + mean_ellipticity(counts, rng, sigma=0.02).real

    (tmp_path / "mocks").mkdir()
    for i in range(100):
        hp.write_map(tmp_path / f"mocks/{i}.fits", gaussian())
    variance = 0.02**2 / np.maximum(counts, 1)
    hp.write_map(tmp_path / "data.fits", [observed(), counts, variance])
    maps = {"file": "data.fits", "columns": 1, "shape_noise": "present"}
    maps |= {x: {"file": "data.fits", "columns": i} for x, i in [("weights", 2), ("variance", 3)]}
    settings = {"sources": SURVEY["sources"], "map2": radii, "map3": radii, "maps": maps}
    data = measured(tmp_path, settings | {"mocks": {"file": "mocks", "patches": patches}})
    options = {"weights": counts, "variance": variance}
    truth = [aperture_moments(observed(), radii, **options).vector for _ in range(300)]
    assert data.n_mocks == n_mocks
    assert worst(np.diag(data.covariance) ** 0.5, np.std(truth, axis=0)) < 0.15


@pytest.mark.slow
def test_xi_kappa_of_a_small_footprint(tmp_path):
    """The mean of the map is removed, whatever it is, and what that takes from xi is put back."""
    kappa, seen = lognormal_sky(64, 0, slope=-2.5)[0], cap(64, 450)
    for offset in (0, 1):
        hp.write_map(tmp_path / f"{offset}.fits", (kappa + offset / 300) * seen)
    settings = {"sources": SURVEY["sources"], "xi_kappa": [120, 180], "accuracy": 0.5}
    data = measured(
        tmp_path, settings | {"mocks": {"file": "{mock}.fits", "shape_noise": "absent"}}
    )
    centred = correlations(Sky.of(kappa, seen), data.rows, None)[0]
    # That is about the variance of the mean over a disc of the same area.
    model, ell = (
        LensingModel(data.sources, rows=data.rows, nside=64, accuracy=0.5),
        np.arange(1, 200),
    )
    x = (ell + 0.5) * np.radians(np.sqrt(450 / np.pi))
    lost = (2 * ell + 1) / np.pi * (j1(x) / x) ** 2 @ model.spectra.c_kappa(ell, COSMO, BARYONS)
    assert worst(1 - centred / data.values, lost / model.predict(COSMO, BARYONS).vector) < 0.15
    assert np.sqrt(data.covariance) < 1e-4 * data.values


@pytest.mark.slow
def test_lognormal_shear_on_footprints_of_their_own(tmp_path):
    """Mocks that cover more than the data are cut to them, and come back as the data's shear."""
    hp.write_map(tmp_path / "data.fits", 1.0 * cap(32, 9000))
    hp.write_map(tmp_path / "wide.fits", 1.0 * cap(32, 20000))
    maps = {"lognormal": 1, "nside": 32, "field": "shear", "mask": "../data.fits"}
    settings = SURVEY | {"xi_plus": [240, 400], "accuracy": 0.5}
    settings["maps"] = maps | {"shape_noise": "add"}
    found = []
    for name, own in [("whole", {}), ("wide", {"mask": "../wide.fits"})]:
        (tmp_path / name).mkdir()
        mocks = {"lognormal": 12, "nside": 32} | own
        found.append(measured(tmp_path / name, settings | {"mocks": mocks}))
    assert worst(found[0].covariance, found[1].covariance) < 1e-3
    assert (
        Likelihood(found[0], statistics=["xi_plus", "map2"], n_parameters=1).chi2(COSMO, BARYONS)
        < 14
    )


def test_shear_with_one_sign_wrong(tmp_path, capsys):
    shear = lognormal_sky(32, 0)[1] * cap(32, 10000)
    hp.write_map(tmp_path / "a.fits", [-shear.real, shear.imag])
    maps = {"file": "a.fits", "field": "shear", "shear_signs": [1, 1], "shape_noise": "absent"}
    assert measure(tmp_path, SURVEY | {"maps": maps}) == 1
    assert "Change one of shear_signs" in capsys.readouterr().err


FITS = {"file": "b.fits", "shape_noise": "add"}
QUIET = FITS | {"shape_noise": "absent"}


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
        (FITS | {"mask": "galactic.fits"}, {}, "COORDSYS differ"),
        (FITS | {"weights": "galactic.fits"}, {}, "COORDSYS differ"),
        (FITS | {"variance": 1e-6, "shape_noise": "present"}, {}, "times that of the noise"),
        (FITS | {"shear_signs": [1, 1]}, {}, "shear_signs would have no effect"),
        (FITS | {"patches": 3}, {}, "Unknown setting 'patches'"),
        (FITS | {"nside": 32}, {}, "either file, or lognormal and nside"),
        ({"lognormal": 1, "nside": 32, "ordering": "ring"}, {}, "ordering would have no effect"),
        (QUIET | {"variance": 1}, {}, "variance would have no effect"),
        (QUIET, {"seed": 1}, "seed would have no effect"),
        (QUIET, {"mocks": FITS}, "both have shape noise"),
        (FITS | {"shape_noise": "present"}, {"mocks": {"file": "b.fits"}}, "seem to hold shape"),
        (FITS, {"area_deg2": 100}, "leave out area_deg2"),
        (FITS, {"max_masked": 0.2}, "Unknown setting 'max_masked'"),
        (FITS, {"mocks": FITS, "covariance": "gaussian"}, "covariance would have no effect"),
        (FITS, {"mocks": FITS, "accuracy": 1}, "accuracy would have no effect"),
        (FITS, {"mocks": FITS}, "more than one mock"),
        (FITS, {"mocks": FITS | {"patches": 1000}}, "too small for scales of 200"),
        (FITS, {"mocks": FITS | {"mask": "half.fits"}}, "neither cover nor match"),
    ],
)
@pytest.mark.filterwarnings("ignore:File may have been truncated")
def test_bad_settings(tmp_path, capsys, maps, change, message):
    np.save(tmp_path / "a.npy", MAPS[0])
    hp.write_map(tmp_path / "b.fits", MAPS[0], coord="C")
    hp.write_map(tmp_path / "galactic.fits", np.ones_like(MAPS[0]), coord="G")
    hp.write_map(tmp_path / "half.fits", 1.0 * cap(32, 20000))
    write_takahashi(tmp_path / "cut.dat", MAPS[:1])
    for whole, cut in [("b.fits", "cut.fits"), ("cut.dat", "cut.dat")]:
        (tmp_path / cut).write_bytes((tmp_path / whole).read_bytes()[:30_000])
    assert measure(tmp_path, SURVEY | {"maps": maps} | change) == 1
    assert message in capsys.readouterr().err
    assert not (tmp_path / "set.npz").exists()
