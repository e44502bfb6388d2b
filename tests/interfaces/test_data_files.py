from dataclasses import replace

import numpy as np
import pytest
import sacc
from astropy.io import fits
from helpers import BARYONS, COSMO, D3A, TABLE_4, gaussian_sources, reference, worst

from bcm_likelihood import Likelihood, load_data
from bcm_likelihood.cli.main import main
from emulator_core import Baryons, Cosmology, DataSet, InputError, Row, Sources, Systematics
from emulator_core.datasets.rows import all_rows

EXAMPLE = load_data("euclid_dr1")


@pytest.mark.slow
def test_des_shear_with_its_scale_cuts():
    path = reference("des_y3/xipm.fits")
    data, raw = load_data(path), fits.open(path)
    np.testing.assert_array_equal(data.values[200:], raw["xim"].data["VALUE"])
    np.testing.assert_allclose(data.covariance, raw["COVMAT"].data)
    np.testing.assert_array_equal(data.sources.nz[3], raw["nz_source"].data["BIN4"])
    assert data.rows[21].bins == (1, 2)
    assert data.rows[21].scales == pytest.approx((3.14731353, 3.96223298))

    cuts = reference("des_y3/scale_cuts.txt")
    with pytest.raises(InputError, match="noise of one made from mocks"):
        Likelihood(data, scale_cuts=cuts)
    # The noise in this covariance is that of the 500 mocks that the Map3 file names.
    likelihood = Likelihood(data, scale_cuts=cuts, n_mocks=500, form="hartlap")
    assert len(likelihood.data.rows) == 227
    cosmo = Cosmology(**D3A | {"Omega_m": 0.29, "sigma8": 0.8})
    systematics = Systematics(m=[-0.0063, -0.0198, -0.0241, -0.0369], A_ia=0.3)
    assert -2 * likelihood.log_likelihood(cosmo, None, systematics) < 227 + 3 * np.sqrt(2 * 227)


def test_des_map3_must_state_its_range():
    files = {
        "files": reference("des_y3/map3.fits"),
        "sources": {"file": reference("des_y3/xipm.fits")},
    }
    with pytest.raises(InputError, match="Set map3_range to the binning"):
        load_data(files)
    data = load_data(files | {"map3_range": "complete"})
    table = np.loadtxt(reference("des_y3/map3_table.txt"))
    np.testing.assert_array_equal([(*row.bins, row.scales[2]) for row in data.rows], table[:, :4])
    assert worst([data.values, np.diag(data.covariance) ** 0.5], table[:, 4:6].T) < 1e-6
    assert data.n_mocks == 500
    text = {"values": reference("des_y3/map3_table.txt"), "statistic": "map3", "n_mocks": 500}
    text |= {"columns": ["bin1", "bin2", "bin3", "theta", "value", "skip", "skip"]}
    text |= {"sources": files["sources"], "covariance": files["files"]}
    with pytest.raises(InputError, match="does not say which triangles"):
        load_data(text)
    same = load_data(text | {"map3_range": "complete"})
    assert same.rows == data.rows
    np.testing.assert_allclose([same.values, *same.covariance], [data.values, *data.covariance])
    both = {"files": [reference("des_y3/xipm.fits"), files["files"]], "map3_range": "complete"}
    with pytest.raises(InputError, match="covers all 480 values together"):
        load_data(both)


def test_n_of_z_from_fits_and_sacc():
    path = reference("nofz/des_y3_and_kids1000_nz_only.fits")
    with pytest.raises(InputError, match="choose one with the option table"):
        Sources.from_file(path)
    assert Sources.from_file(path, table="NZ_SOURCE_KIDS").n_bins == 5
    path = reference("nofz/firecrown_sacc.fits")
    tracers = sacc.Sacc.load_fits(str(path)).tracers
    np.testing.assert_array_equal(
        Sources.from_file(path).nz, [tracers[f"src{i}"].nz for i in range(4)]
    )
    np.testing.assert_array_equal(
        Sources.from_file(path, tracers=["lens2"]).nz[0], tracers["lens2"].nz
    )


def test_another_codes_sacc_file():
    path = reference("nofz/firecrown_sacc.fits")
    with pytest.raises(InputError, match="Set edges to"):
        load_data(path)
    data, raw = (
        load_data({"files": path, "edges": {"min": 2.5, "max": 250, "bins": 20}}),
        sacc.Sacc.load_fits(str(path)),
    )
    np.testing.assert_array_equal(
        data.select(["xi_minus"]).values, raw.get_mean("galaxy_shear_xi_minus")
    )
    assert len(data.rows) == 227
    assert max(row.scales[1] for row in data.rows) == pytest.approx(250, rel=0.01)


def test_sacc_round_trip(tmp_path):
    rows = all_rows(11, {"xi_kappa": [1, 3], "xi_minus": [1, 2], "map2": [2]})
    rows += (Row("map3", (2, 1, 1), (2.0, 4.0, 4.0)), Row("map3", (1, 1, 2), (2.0, 4.0, 4.0)))
    values = np.arange(1.0, len(rows) + 1)
    sources = gaussian_sources(*np.linspace(0.3, 1.3, 11))
    data = DataSet(sources, rows, values, np.diag(values) + 0.1, n_mocks=900, nside=2048)
    data.save(tmp_path / "set.fits")
    loaded = load_data(tmp_path / "set.fits")
    assert (loaded.rows, loaded.n_mocks, loaded.nside) == (rows, 900, 2048)
    np.testing.assert_array_equal(loaded.values, values)
    np.testing.assert_array_equal(loaded.covariance, data.covariance)
    np.testing.assert_array_equal(loaded.sources.nz, sources.nz)


@pytest.fixture
def plain_files(tmp_path):
    np.savetxt(tmp_path / "nz.txt", np.transpose([EXAMPLE.sources.z, EXAMPLE.sources.nz[0]]))
    np.savetxt(tmp_path / "data.csv", np.transpose([range(55), EXAMPLE.values]), delimiter=",")
    np.savetxt(tmp_path / "cov.txt", EXAMPLE.covariance / 4)
    np.save(tmp_path / "cov.npy", EXAMPLE.covariance * 3 / 4)
    np.save(tmp_path / "small.npy", np.eye(54))

    def load(**changes):
        settings = {
            "values": "data.csv",
            "value_column": 2,
            "sources": "{file: nz.txt, z_is: centres}",
        }
        settings |= {"map3_range": "complete"}
        settings |= {"xi_kappa": "{min: 1, max: 100, bins: 15}", "n_mocks": 570}
        settings |= {name: [2, 4, 8, 16, 32] for name in ("map3", "map2")}
        settings |= {"covariance": "[cov.txt, cov.npy]"} | changes
        (tmp_path / "data.yaml").write_text("".join(f"{x}: {y}\n" for x, y in settings.items()))
        return load_data(tmp_path / "data.yaml")

    return load


def test_text_and_npy_files_with_a_sum_of_covariances(plain_files):
    data = plain_files()
    assert (data.rows, data.n_mocks) == (EXAMPLE.rows, 570)
    np.testing.assert_allclose(data.values, EXAMPLE.values)
    np.testing.assert_allclose(data.covariance, EXAMPLE.covariance, rtol=1e-12)
    more = plain_files(extra_covariance="cov.txt", n_mocks="analytic")
    np.testing.assert_allclose(more.covariance, 1.25 * EXAMPLE.covariance, rtol=1e-12)
    assert more.n_mocks is None


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"covariance": "small.npy"}, r"small.npy has shape \(54, 54\) for 55"),
        ({"covariance": "none.npy"}, "Cannot read .*none.npy"),
        ({"n_mocks": "null"}, "Set n_mocks"),
        ({"value_column": "null"}, "2 columns; set value_column"),
        ({"statistic": "map2", "columns": "[skip, value]"}, "cannot be used together with columns"),
        (
            {"edges": "{min: 1, max: 100, bins: 14}"},
            "a bin from 1 to 1.35936 arcmin, and edges says",
        ),
        ({"map3_range": "null"}, "does not say which triangles"),
        ({"mock_statistics": "xi_plus"}, "Unknown statistic in mock_statistics"),
        ({"sources": "null"}, "values needs sources"),
        ({"covarience": "cov.txt"}, "Did you mean 'covariance'"),
    ],
)
def test_bad_descriptions(plain_files, change, message):
    with pytest.raises(InputError, match=message):
        plain_files(**change)


def test_xi_plus_and_xi_kappa_do_not_count_twice():
    rows = all_rows(1, {"xi_kappa": [1, 2], "xi_plus": [1, 2]})
    with pytest.raises(InputError, match="count twice"):
        Likelihood(DataSet(EXAMPLE.sources, rows, np.ones(2), np.eye(2)))


@pytest.mark.slow
def test_predict_prints_and_saves(tmp_path, capsys):
    (tmp_path / "survey.yaml").write_text("map2: [2, 32]\naccuracy: 1")
    arguments = ["predict", str(tmp_path / "survey.yaml")]
    assert main(arguments) == 0
    *comments, first, second = capsys.readouterr().out.splitlines()
    assert "response: halo" in comments[0]
    assert first.startswith("map2 1,1 2 ")
    printed = [float(line.split()[-1]) for line in (first, second)]
    assert worst(printed, EXAMPLE.values[[15, 19]]) < 1e-3
    for name in ("vector.npy", "vector.fits"):
        assert main([*arguments, "-o", str(tmp_path / name)]) == 0
    assert worst(np.load(tmp_path / "vector.npy"), printed) < 1e-8
    assert worst(sacc.Sacc.load_fits(str(tmp_path / "vector.fits")).mean, printed) < 1e-8


def test_compression_keeps_the_information_and_needs_fewer_mocks():
    parameters = ["Omega_m", "S8", "log_mc", "m_1"]
    full = Likelihood(EXAMPLE)
    settings = {"parameters": parameters, "covariance": "euclid_dr1"}
    short = Likelihood(EXAMPLE, compression=settings, model=full.model)
    assert short.covariance.shape == (4, 4)
    centred = replace(EXAMPLE, values=full.model.predict(COSMO, BARYONS).vector)
    full, short = (Likelihood(centred, compression=x, model=full.model) for x in (None, settings))
    for point in [
        (Cosmology(**D3A | {"Omega_m": 0.308, "sigma8": 0.805}), BARYONS),
        (COSMO, Baryons(**TABLE_4 | {"log_mc": 14.05}), Systematics(m=0.002)),
    ]:
        assert short.chi2(*point) == pytest.approx(full.chi2(*point), rel=2e-3)

    rng = np.random.default_rng(0)
    mocks = rng.normal(size=(30, 55)) @ np.linalg.cholesky(EXAMPLE.covariance).T
    few = replace(EXAMPLE, covariance=np.cov(mocks, rowvar=False), n_mocks=30)
    options = {"n_parameters": 4, "model": full.model}
    assert Likelihood(few, compression=settings, **options).form == "percival"
    with pytest.raises(InputError, match="30 mocks are too few for 55"):
        Likelihood(few, **options)
    with pytest.raises(InputError, match="mocks' own covariance would understate"):
        Likelihood(few, compression={"parameters": parameters}, **options)
