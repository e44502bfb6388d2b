from itertools import combinations_with_replacement

import numpy as np
import pytest
import treecorr
from helpers import BARYONS, COSMO, euclid_sources, worst
from scipy.special import jv
from shear_waves import WAVES, catalogue, expected

from emulator_core import InputError, LensingModel, Row
from emulator_core.datasets.rows import all_rows
from measurement import Galaxies, galaxy_moments
from measurement.galaxies import multipoles, regions, rings
from measurement.galaxies.moments import Estimator
from measurement.galaxies.second_order import map2_weights, ring_edges
from measurement.galaxies.terms import Resolution
from measurement.galaxies.third_order import Sides, binned_kernels, modes


def treecorr_catalogue(given, chosen=slice(None)):
    names = {"ra": "ra", "dec": "dec", "g1": "e1", "g2": "e2", "w": "weights"}
    columns = {theirs: given[ours][chosen] for theirs, ours in names.items()}
    return treecorr.Catalog(**columns, ra_units="deg", dec_units="deg")


def sums_of(galaxies, edges, highest, accuracy=1.0):
    plates = regions.plates(galaxies, np.arange(len(galaxies)), edges[-1])
    return sum(multipoles.triangle_sums(plate, edges, highest, accuracy) for plate in plates)


def distance(values, reference):
    return np.linalg.norm(values - reference) / np.linalg.norm(reference)


@pytest.mark.parametrize("centre", [(0.0, -40.0), (123.0, 89.8)])
def test_multipoles_are_treecorrs_sums_over_every_triangle(centre):
    given = catalogue(400, 70, centre=centre, noise=0.3)
    given["weights"] /= given["weights"].mean()
    bins = {"min_sep": 3, "max_sep": 40, "nbins": 5, "sep_units": "arcmin", "max_n": 10}
    theirs = treecorr.GGGCorrelation(**bins, bin_type="LogMultipole", bin_slop=0, angle_slop=0)
    theirs.process(treecorr_catalogue(given))
    ours = sums_of(Galaxies(**given), np.geomspace(3, 40, 6), 10)[0, ..., 0, :, 0]
    listed = theirs.gam0, theirs.gam1, theirs.gam3, theirs.gam2, theirs.weight
    for component, reference in zip(ours, listed, strict=True):
        # A few pairs lie within 1e-5 of an edge, where a chord and an arc differ.
        assert distance(component, np.moveaxis(reference, 2, 0)[10:]) < 0.02


def test_grids_count_each_pair_once_and_no_galaxy_twice(monkeypatch):
    galaxies = Galaxies(**catalogue(300, 40, n_bins=2, noise=0.3))
    edges = np.concatenate([[0], np.geomspace(4, 45, 7)])
    exact = sums_of(galaxies, edges, 4)
    monkeypatch.setattr(multipoles, "_RESOLUTION", Resolution(1.8, 32, 70))
    monkeypatch.setattr(rings, "_TILE_PIXELS", 250)
    gridded = sums_of(galaxies, edges, 4)
    # However pairs move between the rings, all rings together hold every triangle.
    totals = [x[:, 4, 0].sum(axis=(1, 3)).real for x in (gridded, exact)]
    assert worst(*totals) < 1e-5
    assert 0.01 < distance(gridded[:, :4], exact[:, :4]) < 0.3
    # The errors in direction fall in proportion to the pixels.
    monkeypatch.setattr(multipoles, "_RESOLUTION", Resolution(0.9, 32, 70))
    finer = sums_of(galaxies, edges, 4, accuracy=2)
    whole = [x[:, :4].sum(axis=(3, 5)) for x in (gridded, finer, exact)]
    assert distance(whole[1], whole[2]) < distance(whole[0], whole[2]) / 1.5


def test_shapes_that_correlate_with_nothing_give_no_signal(monkeypatch):
    """With two galaxies sheared, every product of three different ones is zero."""
    given = catalogue(300, 60, noise=0.3)
    given["e1"][2:] = given["e2"][2:] = 0
    edges = np.concatenate([[0], np.geomspace(9, 70, 5)])
    for reach in (500, 3.5, 0.5):
        monkeypatch.setattr(multipoles, "_RESOLUTION", Resolution(reach, 32, 140))
        assert np.abs(sums_of(Galaxies(**given), edges, 4)[:, :4]).max() < 1e-6


def test_the_complete_sums_are_the_whole_integral():
    """The waves' three-point function is known, so that this has no sampling noise."""
    radii = [3, 8]
    sides, count = Sides.complete(radii), 64
    phi = 2 * np.pi * (np.arange(count) + 0.5) / count
    s = sides.edges[:-1, None] + np.diff(sides.edges)[:, None] * (np.arange(20) + 0.5) / 20
    orders = np.arange(-30, 31)[:, None, None]
    gamma = np.zeros((4, count, len(s), len(s)), complex)
    for order in ([0, 1, 2], [0, 2, 1], [1, 0, 2], [1, 2, 0], [2, 0, 1], [2, 1, 0]):
        k, beta = np.abs(WAVES[order]), np.angle(WAVES[order])
        for i, signs in enumerate(np.array([(1, 1, 1), (-1, 1, 1), (1, -1, 1), (1, 1, -1)])):
            # The mean over the triangle's orientation of exp(i k2 s + i k3 t), ring by ring.
            spin, m = 2 * signs.sum(), orders[:, 0, 0]
            left = np.average(jv(spin - orders, k[1] * s), 2, np.broadcast_to(s, (61, *s.shape)))
            right = np.average(jv(orders, k[2] * s), 2, np.broadcast_to(s, (61, *s.shape)))
            phases = 1j**spin * np.exp(1j * (2 * signs @ beta - (spin - m) * beta[1] - m * beta[2]))
            turns = np.exp(1j * np.outer(phi, m - signs[0] - 2 * signs[2]))
            gamma[i] += np.einsum("pm,ms,mt->pst", turns * phases, left, right) * 2.4e-5 / 4
    triples = list(combinations_with_replacement(radii, 3))
    found = [modes((binned_kernels(x, sides, phi) * gamma).sum(axis=(1, 2, 3))) for x in triples]
    truth = expected([Row("map3", (1, 1, 1), x) for x in triples])
    assert worst(np.array(found)[:, 0], truth) < 0.005
    assert np.abs(np.array(found)[:, 2] / truth).max() < 0.005


@pytest.mark.slow
def test_map2_from_rings_is_the_theorys():
    radii = [2.0, 30.0]
    edges = ring_edges(all_rows(1, {"map2": radii, "xi_plus": [0.05, 0.06]}))
    model = LensingModel(euclid_sources(), xi_plus=edges[1:], xi_minus=edges[1:], map2=radii)
    theory = model.predict(COSMO, BARYONS)
    xi = np.array([theory.xi_plus, theory.xi_minus])
    xi = np.column_stack([xi[:, 0], xi])
    assert worst([np.sum(map2_weights(x, edges) * xi) for x in radii], theory.map2) < 0.002


@pytest.fixture(scope="module")
def waves():
    return Galaxies(**catalogue(24_000, 220, n_bins=2))


def test_tomographic_moments_of_known_waves(waves):
    moments = galaxy_moments(waves, [5, 7], xi=[4, 5.5], multipoles=16, patches=1)
    truth = expected(moments.rows)
    assert [len(x) for x in (moments.xi_plus, moments.map2, moments.map3)] == [3, 6, 20]
    assert worst(moments.map2, truth[6:12]) < 0.025
    assert worst(moments.map3, truth[12:]) < 0.04
    # The galaxies' random places scatter xi by 1% of xi+.
    assert np.abs(moments.vector - truth)[:6].max() < 0.03 * truth[0]


def test_a_limited_range_is_what_the_theory_models(waves):
    edges = np.geomspace(8, 22, 6)
    rows = [Row("map3", (2, 1, 1), (8.0, 5.0, 5.0)), Row("map3", (1, 2, 1), (5.0, 8.0, 5.0))]
    measured = Estimator(rows, edges, multipoles=16).measure(waves).vector
    assert worst(measured, expected(rows, edges)) < 0.03
    assert np.abs(measured / expected(rows) - 1).min() > 0.1


def test_xi_on_many_plates_is_treecorrs():
    """The galaxies span 30 degrees, and surround the pole."""
    given = catalogue(5000, 1800, centre=(10, -80), noise=0.05)
    given["e1"] += 0.2 * np.cos(np.radians(given["dec"])) * np.sin(np.radians(given["ra"]))
    edges = np.geomspace(100, 200, 8)
    theirs = treecorr.GGCorrelation(
        min_sep=100, max_sep=200, nbins=7, sep_units="arcmin", bin_slop=0, angle_slop=0
    )
    theirs.process(treecorr_catalogue(given))
    ours = galaxy_moments(Galaxies(**given), xi=edges, patches=3)
    assert np.abs(ours.xi_plus - theirs.xip).max() < 0.25 * np.sqrt(theirs.varxip).max()
    assert np.abs(ours.xi_minus - theirs.xim).max() < 0.25 * np.sqrt(theirs.varxim).max()


def test_patches_weights_and_responses_leave_the_answer_alone():
    given = catalogue(1500, 70, n_bins=2, noise=0.1)
    plain = galaxy_moments(Galaxies(**given), [5], multipoles=10, accuracy=3, patches=1).vector
    response = np.where(given["bins"] == 1, 0.7, 1.2)
    other = given | {"e1": given["e1"] * response, "e2": given["e2"] * response}
    other |= {"weights": given["weights"] * 1e-12 / response, "response": response}
    flagged = {"weights": 0, "e1": -9999}
    other = {name: np.append(x, flagged.get(name, x[0])) for name, x in other.items()}
    scaled = galaxy_moments(Galaxies(**other), [5], multipoles=10, accuracy=3, patches=3).vector
    assert worst(scaled[:3], plain[:3]) < 0.005
    assert distance(scaled[3:], plain[3:]) < 0.005


def test_a_b_mode_fails_the_null_tests():
    def tests(turns):
        galaxies = Galaxies(**catalogue(6000, 260, turns=turns, noise=0.03))
        return galaxy_moments(galaxies, [5], multipoles=10, accuracy=0.5, patches=16).null_tests()

    assert min(test.p_value for test in tests((0, 0, 0)).values()) > 0.01
    one, two = tests((1, 0, 0)), tests((1, 1, 0))
    assert max(one["mx2"].p_value, one["map2_mx"].p_value, two["map_mx2"].p_value) < 0.003
    assert abs(one["map_mx2"].values) < 0.2 * abs(two["map_mx2"].values)
    assert abs(one["map2_mx"].values - expected(one["mx3"].rows) / 3) < 2 * one["map2_mx"].errors


@pytest.mark.slow
def test_p_values_of_pure_noise_are_even():
    estimator = Estimator(all_rows(1, {"map2": [3, 5], "map3": [3, 5]}), None, 10, 0.5)
    noisy = (Galaxies(**catalogue(2500, 260, noise=1.0, seed=seed)) for seed in range(40))
    moments = [estimator.measure(galaxies, 12) for galaxies in noisy]
    mocks = np.array([x.parts.sum(axis=0) for x in moments])
    from_patches = [x.null_tests() for x in moments]
    from_mocks = [x.null_tests(np.delete(mocks, i, 0)) for i, x in enumerate(moments)]
    for tests in (from_patches, from_mocks):
        chances = np.array([test.p_value for x in tests for test in x.values()])
        assert 0.42 < chances.mean() < 0.58
        assert 0.04 < np.mean(chances < 0.1) < 0.17


GOOD = catalogue(2000, 100)


def changed(name, value, place=7):
    column = GOOD[name].astype(float)
    column[place] = value
    return {name: column}


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (changed("e1", np.nan), "e1 must be finite, but is nan for galaxy 8"),
        (changed("e2", -99), "e2 must be an ellipticity"),
        (changed("dec", 91), "dec must be in degrees"),
        (changed("weights", -1), "weights must be 0 or more"),
        (changed("bins", 0), "bins must be a whole number from 1"),
        (changed("bins", 3), "Source bin 2 has no galaxy"),
        ({"e1": GOOD["e1"][1:]}, "e1 needs one number for each of 2000"),
        ({"e1": np.ma.masked_less(GOOD["e1"], 0)}, "masked"),
        ({"response": 0.02}, r"give 1 \+ m"),
        ({x: np.radians(catalogue(2000, 40)[x]) for x in ("ra", "dec")}, "seem to be in radians"),
    ],
)
def test_bad_catalogues_are_refused(change, message):
    with pytest.raises(InputError, match=message):
        Galaxies(**GOOD | change)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"radii": [40]}, "span 99.* arcmin, and map2 at .* needs 200"),
        ({"radii": [0.1], "map3": False}, "no pairs for"),
        ({"radii": [0.5], "map3_range": [0.1, 0.15, 0.2]}, "no triangles for"),
        ({"xi": [1, 2], "map3_range": [1, 2]}, "no effect without map3"),
        ({}, "Choose 1 to"),
    ],
)
def test_scales_that_the_catalogue_cannot_give_are_refused(arguments, message):
    with pytest.raises(InputError, match=message):
        galaxy_moments(Galaxies(**GOOD), **arguments)


@pytest.mark.parametrize("shift", [1e-15, 1e-5, 1e-3])
def test_nearly_equal_edges_change_nothing(shift):
    def measured(edges, accuracy):
        rows = all_rows(1, {"xi_plus": [5, 10, 30, 40], "xi_minus": edges, "map2": [8]})
        return Estimator(rows, accuracy=accuracy).measure(Galaxies(**GOOD)).vector

    edges = np.array([10, 30, 40])
    exact = measured(edges, 4)
    assert distance(measured(edges * (1 + shift), 4), exact) < 0.001 + 20 * shift
    # On grids other pairs fall in each bin. The galaxies' random places scatter xi by 3%.
    assert distance(measured(edges * (1 + shift), 0.5), exact) < 0.03


def test_too_few_multipoles_are_refused():
    estimator = Estimator([Row("map3", (1, 1, 1), (16, 4, 4))], np.geomspace(5, 50, 9), 10)
    with pytest.raises(InputError, match="needs more than 10 multipoles"):
        estimator.measure(Galaxies(**GOOD))


def test_separations_between_two_fields_are_refused():
    """The rings there are empty, but for the rounding errors of the FFTs."""
    fields = [catalogue(10_000, 20, centre=(ra, 0), noise=0.3) for ra in (0, 1.5)]
    both = Galaxies(**{name: np.concatenate([x[name] for x in fields]) for name in fields[0]})
    with pytest.raises(InputError, match="no pairs for 100%"):
        galaxy_moments(both, xi=[30, 60], patches=1)
