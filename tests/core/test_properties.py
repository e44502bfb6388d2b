"""What must hold at any point, tried at seeded random ones."""

from dataclasses import replace
from itertools import permutations

import numpy as np
import pytest
from helpers import BARYONS, COSMO, draw, gaussian_sources, worst

from bcm_likelihood import load_data
from emulator_core import Baryons, Cosmology, DataSet, LensingModel, MatterSpectra, Row, Sources
from emulator_core._jax.execution import run
from emulator_core.baryons.fractions import mass_fractions
from emulator_core.baryons.parameters import PAPER_BARYON_BOX
from emulator_core.datasets.rows import all_rows
from emulator_core.networks.network import Layer, Network
from measurement import HaloBox, toy_box

BOX = {"Omega_m": (0.25, 0.35), "Omega_b": (0.04, 0.06), "sigma8": (0.7, 0.9), "h": (0.6, 0.75)}
POINTS = [
    (Cosmology(**cosmo, n_s=0.96), Baryons(**baryons))
    for cosmo, baryons in zip(draw(BOX, 12), draw(PAPER_BARYON_BOX, 12, 1), strict=True)
]
SOURCES = gaussian_sources(0.5, 0.9, 1.2)


def test_the_order_of_the_sides_does_not_matter():
    rng = np.random.default_rng(0)
    for point in POINTS:
        a, b = 10 ** rng.uniform(-2, 1.3, (2, 30))
        sides, z = (a, b, rng.uniform(np.abs(a - b), a + b)), rng.uniform(0, 2, 30)
        first, *others = (MatterSpectra(*point).bispectrum(*x, z) for x in permutations(sides))
        assert worst(others, first) < 1e-12


@pytest.mark.slow
def test_pairs_of_bin_and_radius_permute_and_the_norm_of_nz_does_not_matter():
    pairs = [(1, 3.0), (2, 7.0), (3, 12.0)]
    rows = [Row("map3", *zip(*x, strict=True)) for x in permutations(pairs)]
    rows += [Row("xi_minus", bins, (5.0, 9.0)) for bins in [(1, 3), (3, 1)]]
    model = LensingModel(SOURCES, rows=rows, accuracy=0.5)
    scaled = Sources(SOURCES.z, SOURCES.nz * np.array([[1e-20], [3], [1e12]]))
    for cosmo, baryons in POINTS:
        stage = model.correct(model.gravity(cosmo), baryons)
        values = model.project(stage).vector
        assert worst(values, np.repeat(values[[0, -1]], [6, 2])) < 1e-12
        assert worst(model.project(stage, sources=scaled).vector, values) < 1e-10


def test_the_limit_of_no_feedback():
    """Baryons leave long waves alone, and particles stay where they are if there are none."""
    for cosmo, baryons in POINTS:
        response = MatterSpectra(cosmo, baryons).response
        assert worst(response.power(1e-3, [0, 1, 3], cosmo, baryons), 1) < 1e-4
        assert worst(response.bispectrum(1e-3, 1e-3, 1e-3, [0, 1, 3], cosmo, baryons), 1) < 1e-4
        shares = run(mass_fractions, np.geomspace(1e10, 1e16, 9), 0.5, 1e-9, baryons)
        assert worst(sum(shares), 1e-9) < 1e-6
    box = HaloBox.of(*toy_box(COSMO, 0, 30, 30_000), COSMO, 0)
    bare = replace(box, moment=box.moment._replace(cosmo=replace(COSMO, Omega_b=1e-12)))
    assert np.abs(bare.baryonified(BARYONS).positions - box.particles.positions).max() < 1e-7


@pytest.mark.parametrize("seed", range(4))
def test_files_come_back_whole(tmp_path, seed):
    rng = np.random.default_rng(seed)
    names = ("xi_plus", "xi_minus", "map2", "map3")
    every = all_rows(3, {name: np.sort(10 ** rng.uniform(0, 2, 3)) for name in names})
    rows = [every[i] for i in rng.permutation(len(every))[:40]]
    factor, optional = rng.normal(size=(40, 60)), lambda x: x if rng.random() < 0.6 else None
    extras = {"n_mocks": optional(500), "nside": optional(1024), "map3_range": optional((1.0, 2.5))}
    data = DataSet(SOURCES, rows, rng.normal(size=40), factor @ factor.T, **extras)
    for name in ("set.npz", "set.fits"):
        data.save(tmp_path / name)
        read = load_data(tmp_path / name)
        assert read.rows == data.rows
        assert {name: getattr(read, name) for name in extras} == extras
        for x, y in [(read.values, data.values), (read.covariance, data.covariance)]:
            assert np.array_equal(x, y)
        assert np.array_equal(read.sources.nz, data.sources.nz)

    layer = Layer(*(rng.normal(size=shape).astype(np.float32) for shape in [(2, 3), 3, 3, 3]))
    network = Network("S", ("k", "z"), (layer,), *rng.random((2, 2)), *rng.random((2, 3)))
    network.save(tmp_path / "network.npz")
    point = {"k": 0.3, "z": 1.0}
    assert np.array_equal(Network.load(tmp_path / "network.npz")(point), network(point))
