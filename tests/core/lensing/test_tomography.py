"""Tomography, baryons and systematics against plain sums over the matter spectra."""

from itertools import combinations_with_replacement

import numpy as np
import pytest
from helpers import COSMO, STRONG, gaussian_sources, worst

from emulator_core import InputError, LensingModel, MatterSpectra, Row, Sources, Systematics

SOURCES = gaussian_sources(0.3, 0.9, width=0.08)
SYSTEMATICS = Systematics(m=[0.03, -0.02], dz=[0.02, -0.03], A_ia=1.5, alpha_ia=-1.0)
MATTER = MatterSpectra(COSMO, STRONG)
ARCMIN = np.radians(1 / 60)


@pytest.fixture(scope="module")
def model():
    return LensingModel(SOURCES, map2=[3, 9], map3=[3, 9])


def plain_kernels(z):
    """chi, dchi/dz and q[bin, z], from the definitions."""
    source_z = np.linspace(1e-3, 1.6, 3000)
    chi, source_chi = MATTER.comoving_distance(z), MATTER.comoving_distance(source_z)
    slope = (MATTER.comoving_distance(z + 1e-5) - chi) / 1e-5
    kernels = []
    for mean, m, dz in zip([0.3, 0.9], SYSTEMATICS.m, SYSTEMATICS.dz, strict=True):

        def n(x, mean=mean, dz=dz):
            return np.maximum(x - dz, 0) ** 2 * np.exp(-(((x - dz - mean) / 0.08) ** 2) / 2)

        total = np.trapezoid(n(source_z), source_z)
        behind = np.trapezoid(n(source_z) * np.maximum(1 - chi[:, None] / source_chi, 0), source_z)
        lensing = 1.5 * 0.306 / 2997.92458**2 * behind * chi * (1 + z)
        amplitude = 1.5 * 0.013877 * 0.306 / MATTER.growth(z) * 1.62 / (1 + z)
        kernels.append((1 + m) * (lensing - amplitude * n(z) / slope) / total)
    return chi, slope, np.array(kernels)


def u(radius, ell):
    return (radius * ARCMIN * ell) ** 2 / 2 * np.exp(-((radius * ARCMIN * ell) ** 2) / 2)


@pytest.mark.slow
def test_against_plain_sums(model):
    z = np.arange(0.02, 1.4, 0.025)
    chi, slope, q = plain_kernels(z)
    step = 0.17
    ell = np.exp(np.arange(np.log(10), np.log(8000), step))
    power = MATTER.power((ell[:, None] + 0.5) / chi, z)
    # The whole plane, unlike the model's ordered triangles.
    angle = (np.arange(24) + 0.5) * np.pi / 24
    a, b, cosine = np.meshgrid(ell, ell[::2] * np.exp(step / 2), np.cos(angle), indexing="ij")
    c = np.sqrt(a**2 + b**2 + 2 * a * b * cosine)
    bispectrum = MATTER.bispectrum(*((x[..., None] + 0.5) / chi for x in (a, b, c)), z)

    expected = []
    for row in model.rows:
        along = 0.025 * slope * q[np.subtract(row.bins, 1)].prod(axis=0)
        if row.statistic == "map2":
            weights = step * ell**2 * u(row.scales[0], ell) ** 2 / (2 * np.pi)
            expected.append(weights @ power @ (along / chi**2))
        else:
            small, middle, large = sorted(row.scales)
            weights = (a * b) ** 2 * u(large, a) * u(middle, b) * u(small, c)
            measure = 2 * step**2 * (2 * np.pi / 24) / (2 * np.pi) ** 3
            expected.append(measure * np.sum(weights * (bispectrum @ (along / chi**4))))
    prediction = model.predict(COSMO, STRONG, SYSTEMATICS)
    assert prediction.response == "halo"
    assert worst(prediction.vector, expected) < 4e-3

    sides = np.array([[300.0], [500.0], [700.0]])
    at_nodes = MATTER.bispectrum(*((sides + 0.5) / chi), z)
    b_kappa = model.spectra.b_kappa(500, 300, 700, COSMO, STRONG, SYSTEMATICS, bins=(1, 2, 2))
    assert worst(b_kappa, np.sum(0.025 * slope * q[0] * q[1] ** 2 * at_nodes / chi**4)) < 2e-3


def test_each_radius_stays_with_its_bin(model):
    keys = {row.key() for row in model.rows if row.statistic == "map3"}
    assert len(keys) == 20
    assert Row("map3", (2, 1, 1), (3.0, 9.0, 9.0)).key() == Row("map3", (1, 1, 2), (9.0, 9.0, 3.0))
    assert Row("map3", (1, 1, 2), (9.0, 9.0, 3.0)) in keys
    assert Row("map3", (1, 1, 2), (3.0, 9.0, 9.0)) in keys


@pytest.mark.slow
def test_rows_in_any_order_and_rescaled_counts(model):
    order = np.random.default_rng(0).permutation(len(model.rows))
    rows = [model.rows[i] for i in order]
    rows = [row._replace(bins=row.bins[::-1], scales=row.scales[::-1]) for row in rows]
    other = LensingModel(Sources(SOURCES.z, SOURCES.nz * [[1e7], [1e-3]]), rows=rows)
    assert worst(other.predict(COSMO).vector, model.predict(COSMO).vector[order]) < 1e-9


def test_one_bin_follows_the_order_of_the_radii():
    model = LensingModel(Sources(1.0, 1.0), map3=[8, 2, 4], map2=[5], xi_kappa=[1, 2])
    assert [row.statistic for row in model.rows[:3]] == ["xi_kappa", "map2", "map3"]
    assert [row.scales for row in model.rows[2:]] == list(
        combinations_with_replacement([8, 2, 4], 3)
    )


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({}, "Choose 1 to"),
        ({"map3": [2, 2]}, "different radii"),
        ({"map2": [6e-4]}, "scales must lie in"),
        ({"map2": [np.nan]}, "must be finite"),
        ({"xi_kappa": [5, 1]}, "must increase"),
        ({"xi_kappa": [5]}, "takes the edges"),
        ({"map2": [2], "accuracy": 100}, "accuracy = 100"),
        ({"rows": [Row("map2", (0, 1), (2.0,))]}, "numbered from 1 to 2"),
    ],
)
def test_bad_surveys(options, message):
    with pytest.raises(InputError, match=message):
        LensingModel(SOURCES, **options)


def test_oversized_surveys_are_refused():
    with pytest.raises(InputError, match="past the limit"):
        LensingModel(Sources([0.5, 1], np.ones((30, 2))), map3=np.arange(1, 31))


def test_sources_past_the_range_are_refused_but_an_empty_tail_is_not():
    z = np.linspace(0, 8, 401)
    near = z**2 * np.exp(-((z / 0.6) ** 1.5))
    assert LensingModel(Sources(z, near), map2=[2]).z_max < 3.5
    with pytest.raises(InputError, match=r"of bin 2 lie beyond z = 5"):
        LensingModel(Sources(z, [near, np.exp(-((z - 5) ** 2))]), map2=[2])


@pytest.mark.slow
def test_bad_systematics(model):
    with pytest.raises(InputError, match="dz has 3 values for 2"):
        model.predict(COSMO, None, Systematics(dz=[0, 0, 0]))
    plane = LensingModel(Sources(0.5, 1), map2=[2])
    with pytest.raises(InputError, match="single source plane"):
        plane.predict(COSMO, None, Systematics(A_ia=1))
    with pytest.raises(InputError, match="pad n"):
        plane.predict(COSMO, None, Systematics(dz=0.2))
