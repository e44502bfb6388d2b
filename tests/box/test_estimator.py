from itertools import combinations_with_replacement, pairwise, product

import numpy as np
import pytest
from helpers import worst
from scipy import fft

from emulator_core import InputError
from measurement import BispectrumEstimator, BoxSpectra, Painting, Particles, shell_edges
from measurement.box import counts

BOX = 100.0
KF = 2 * np.pi / BOX


def skewed(n, seed=0):
    g = np.random.default_rng(seed).normal(size=(n, n, n))
    return g + 0.5 * g**2


def direct_sum(modes_at, reach, edges):
    """{bin: (count, mean sides, mean product)} over all triples, for edges in fundamentals."""
    n = np.array(list(product(range(-reach, reach + 1), repeat=3)))
    n = n[((n**2).sum(axis=1) >= max(edges[0] ** 2, 1)) & ((n**2).sum(axis=1) < edges[-1] ** 2)]
    first, second = (x.ravel() for x in np.indices((len(n), len(n))))
    place = np.full((4 * reach + 1,) * 3, -1)
    place[tuple(n.T)] = np.arange(len(n))
    third = place[tuple(-(n[first] + n[second]).T)]
    triples = np.array([first, second, third])[:, third >= 0]
    length, delta = np.linalg.norm(n, axis=1), modes_at(n)
    shell = np.digitize((n**2).sum(axis=1), np.square(edges)) - 1
    found = {}
    for key in combinations_with_replacement(range(len(edges) - 1), 3):
        mine = triples[:, (key == shell[triples].T).all(axis=1)]
        if mine.size:
            found[key] = mine.shape[1], length[mine].mean(axis=1), delta[mine].prod(axis=0).mean()
    power = [np.mean(np.abs(delta[shell == i]) ** 2) for i in range(len(edges) - 1)]
    return found, np.array(power)


@pytest.mark.parametrize(
    ("n", "edges", "precision"),
    [
        (15, [0, 2, 3, 4, 5], None),  # modes on every edge, and the last at the aliasing limit
        (16, [0.5, 1.2, 1.6, 3.3, 5.3], None),
        (16, [0.5, 2.5, 4, 5.3], "single"),
    ],
)
def test_equals_the_direct_sum(n, edges, precision):
    delta = skewed(n)
    kept, modes = delta.copy(), np.fft.fftn(delta) / n**3
    expected, power = direct_sum(lambda m: modes[tuple(m.T)], 5, edges)
    b = BispectrumEstimator(BOX, n, KF * np.array(edges), precision=precision)(delta)
    count, sides, mean = zip(*expected.values(), strict=True)
    assert list(map(tuple, b.bins)) == list(expected)
    assert b.n_triangles.tolist() == list(count)
    assert worst(b.k_eff, KF * np.array(sides)) < 1e-10
    assert worst(b.bispectrum, BOX**6 * np.real(mean)) < (1e-5 if precision else 1e-9)
    assert worst(b.power, BOX**3 * power) < 1e-6
    assert np.array_equal(delta, kept)


def test_equals_a_float64_fft_estimator_on_128_cubed():
    n, edges = 128, np.linspace(0.5, 128 / 3, 9)
    length = np.sqrt(sum(x**2 for x in np.ix_(*[fft.fftfreq(n, 1 / n)] * 2, np.arange(65))))
    steep = fft.irfftn(fft.rfftn(np.random.default_rng(1).normal(size=(n,) * 3)) / (1 + length))
    delta = np.expm1(steep / steep.std())
    masks = [(low <= length) & (length < high) for low, high in pairwise(edges)]
    fields, ones = ([fft.irfftn(x * m).ravel() for m in masks] for x in (fft.rfftn(delta), n**3))
    estimator = BispectrumEstimator(BOX, n, KF * edges)
    b = estimator(delta)
    sums, number = (np.array([(x[i] * x[j]) @ x[k] for i, j, k in b.bins]) for x in (fields, ones))
    assert worst(b.n_triangles, number / n**3) < 1e-9
    assert worst(b.bispectrum, BOX**6 * sums / number) < 2e-4

    misses = counts._counted.cache_info().misses
    tight = BispectrumEstimator(2 * BOX, n, KF * edges / 2, memory_gb=0.035)(delta)
    assert worst(tight.bispectrum, 64 * b.bispectrum) < 2e-4
    assert counts._counted.cache_info().misses == misses


def test_kinds_of_triangles_and_shells():
    edges, delta = shell_edges(KF / 2, 5.3 * KF, 4, "log", narrowest=KF), skewed(16)
    assert np.diff(edges).min() >= KF * 0.999
    every = BispectrumEstimator(BOX, 16, edges)(delta)
    value = dict(zip(map(tuple, every.bins), every.bispectrum, strict=True))
    wanted = {
        "equilateral": [(i, i, i) for i in range(4)],
        "squeezed": [(0, i, i) for i in (1, 2, 3)],
    }
    for kind, bins in wanted.items():
        b = BispectrumEstimator(BOX, 16, edges, triangles=kind)(delta)
        assert list(map(tuple, b.bins)) == bins
        assert worst(b.bispectrum, [value[x] for x in bins]) < 1e-9
    only = BispectrumEstimator(BOX, 16, [KF, 8 * KF], triangles="none")(delta)
    assert only.bispectrum.size == 0
    assert worst(only.power, 1.5 * (BOX / 16) ** 3) < 0.1


def clumps(count, width=1.0):
    rng = np.random.default_rng(0)
    centres = BOX * rng.random((12, 3))
    positions = centres[rng.integers(12, size=count)] + rng.normal(0, width, (count, 3))
    return positions, rng.uniform(0.2, 1, count) * (1 + 3 * (positions[:, 0] > BOX / 2))


@pytest.mark.parametrize("folding", [1, 3])
def test_particles_equal_a_sum_over_distinct_triples(folding):
    """The shot noise is exactly what a particle contributes with itself, whatever the masses."""
    (positions, m), edges = clumps(300), [0.9, 1.1, 1.5, 1.8, 2.1]  # one |n| in each shell

    def weighted(power):
        return lambda n: np.exp(-1j * KF * folding * n @ positions.T) @ m**power / m.sum() ** power

    full, power = direct_sum(weighted(1), 2, edges)
    estimator = BispectrumEstimator(BOX, 32, KF * folding * np.array(edges), foldings=[folding])
    b = estimator.of_particles(Particles(positions, BOX, m))
    raw = np.real([x[2] for x in full.values()])
    assert worst(b.bispectrum + b.bispectrum_noise, BOX**6 * raw) < 1e-3
    assert worst(b.power, BOX**3 * (power - m @ m / m.sum() ** 2)) < 1e-4
    n = np.array(list(product(range(-2, 3), repeat=3)))
    cross = np.real(weighted(1)(n) * weighted(2)(-n))
    pairs = np.array([cross[(n**2).sum(axis=1) == square].mean() for square in (1, 2, 3, 4)])
    noise = pairs[b.bins].sum(axis=1) - 2 * np.sum(m**3) / m.sum() ** 3
    assert worst(b.bispectrum_noise, BOX**6 * noise) < 1e-3


@pytest.mark.parametrize("scheme", ["ngp", "cic", "tsc"])
@pytest.mark.parametrize("interlace", [False, True])
def test_random_particles_have_no_power(scheme, interlace):
    particles = Particles(BOX * np.random.default_rng(0).random((40_000, 3)), BOX)
    estimator = BispectrumEstimator(BOX, 32, KF * np.array([8, 13, 16]), triangles="none")
    for deconvolve in (False, True):
        s = estimator.of_particles(particles, Painting(scheme, interlace, deconvolve))
        assert (np.abs(s.power / s.power_noise) < 3.5 * np.sqrt(2 / s.n_modes)).all()


def test_a_painted_mesh_gives_what_its_particles_do():
    positions, _ = clumps(5000)
    cells, mesh = positions * 32 / BOX, np.zeros((32, 32, 32))
    for corner in product((0, 1), repeat=3):
        cell = np.floor(cells).astype(int) + corner
        np.add.at(mesh, tuple(cell.T % 32), (1 - np.abs(cells - cell)).prod(axis=1))
    estimator = BispectrumEstimator(BOX, 32, KF * np.array([0.9, 1.1, 1.5, 1.8, 2.1]))
    ours = estimator.of_particles(Particles(positions, BOX), Painting("cic", interlace=False))
    theirs = estimator(mesh / mesh.mean() - 1, scheme="cic", n_particles=5000)
    assert worst(ours.bispectrum, theirs.bispectrum) < 1e-9
    total = ours.power[ours.bins].sum(axis=1)
    assert worst(ours.bispectrum_noise, (BOX**3 / 5000) ** 2 + BOX**3 / 5000 * total) < 0.02
    cut = BoxSpectra(**vars(ours) | {"bispectrum": ours.bispectrum_noise * 1.9})
    assert ours.above_noise.any()
    assert not cut.above_noise.any()
    pair = BoxSpectra.mean([ours, cut])
    assert worst(pair.bispectrum, (ours.bispectrum + cut.bispectrum) / 2) < 1e-12


def test_foldings_merge():
    particles, edges = (
        Particles(clumps(20_000, width=0.5)[0], BOX),
        KF * np.array([1, 2, 10, 20, 30, 42]),
    )
    merged = BispectrumEstimator(BOX, 32, edges, foldings=[4, 1, 2]).of_particles(particles)
    fine = BispectrumEstimator(BOX, 128, edges).of_particles(particles)
    assert merged.power_folding.tolist() == [1, 1, 2, 4, 4]
    assert worst(merged.power[2:], fine.power[2:]) < 0.1
    value = dict(zip(map(tuple, fine.bins), fine.bispectrum, strict=True))
    high = merged.bins[:, 0] >= 2
    assert worst(merged.bispectrum[high], [value[tuple(x)] for x in merged.bins[high]]) < 0.15
    assert (0, 4, 4) in value.keys() - map(tuple, merged.bins)
    assert merged.bins.tolist() == sorted(merged.bins.tolist())


@pytest.mark.parametrize(
    ("arguments", "options", "message"),
    [
        ((BOX, 16, [KF, 5.4 * KF]), {}, "would alias"),
        ((512, 858, np.linspace(1, 21, 9)), {"foldings": [1, 2, 4]}, "would alias"),
        ((BOX, 16, [KF, 8.1 * KF]), {"triangles": "none"}, "would alias"),
        ((BOX, 16, [1.1 * KF, 1.3 * KF, 3 * KF]), {}, "holds no mode"),
        ((BOX, 16, [2 * KF, KF]), {}, "must increase"),
        ((BOX, 16.5, [KF, 2 * KF]), {}, "whole number"),
        ((-1, 16, [KF, 2 * KF]), {}, "positive"),
        ((BOX, 16, [KF, 2 * KF]), {"triangles": "equilatral"}, "Did you mean 'equilateral'"),
        ((BOX, 858, [KF, 280 * KF]), {"memory_gb": 1}, "needs .* GB of memory"),
        ((BOX, 8192, [KF, 2700 * KF]), {}, "needs .* GB of memory"),
    ],
)
def test_bad_geometry(arguments, options, message):
    with pytest.raises(InputError, match=message):
        BispectrumEstimator(*arguments, **options)


def test_bad_fields():
    estimator, delta = BispectrumEstimator(BOX, 16, [KF, 5.3 * KF]), skewed(16)
    with pytest.raises(InputError, match="16\\^3 real numbers"):
        estimator(delta[:8])
    delta[15, 3, 7] = np.nan
    with pytest.raises(InputError, match="NaN"):
        estimator(delta)
    positions = clumps(100)[0]
    with pytest.raises(InputError, match="unit of length"):
        estimator.of_particles(Particles(1000 * positions, BOX))
    positions[41, 1] = np.nan
    with pytest.raises(InputError, match="particle 42"):
        estimator.of_particles(Particles(positions, BOX))
