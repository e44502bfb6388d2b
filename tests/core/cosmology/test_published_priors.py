"""The priors of DES and KiDS, with and without w0-wa, run as they are."""

import warnings
from itertools import product

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from helpers import D3A

from bcm_likelihood.inference.priors import limited_quantities, truncation
from emulator_core import (
    Cosmology,
    ExtrapolationWarning,
    InputError,
    LensingModel,
    MatterSpectra,
    OutOfRangeError,
    Sources,
    cosmology_from,
    load_response,
)
from emulator_core.cosmology.linear import parameter_limits
from emulator_core.cosmology.parameters import SPECIES
from emulator_core.cosmology.published_priors import PUBLISHED, as_arguments, draw

pytestmark = pytest.mark.filterwarnings("ignore::emulator_core.ExtrapolationWarning")
SHAPE = {name: value for name, value in D3A.items() if name != "sigma8"}


def corners(box):
    ends = [sorted(set(pair)) for pair in box.values()]
    return [as_arguments(dict(zip(box, corner, strict=True))) for corner in product(*ends)]


def complaint(points, *, tabulated=False):
    limits = parameter_limits(tabulated=tabulated) + load_response().limits
    return truncation(points, limits, lambda x: limited_quantities(cosmology_from(**x)))


@pytest.mark.parametrize("name", PUBLISHED)
def test_no_corner_is_a_truncation_or_warns(name):
    with warnings.catch_warnings(action="error", category=ExtrapolationWarning):
        assert complaint(corners(PUBLISHED[name])) is None
        assert complaint(corners(PUBLISHED[name]), tabulated=True) is None


@pytest.mark.parametrize("amplitude", [{"sigma8": 0.8}, {"A_s": 2e-9}])
def test_dark_energy_that_never_gives_way_is_rejected_point_by_point(amplitude):
    beyond = SHAPE | amplitude | {"w0": -0.5, "wa": 0.5}
    with pytest.raises(OutOfRangeError, match=r"w0 \+ wa = 0 is outside.*give way to matter"):
        MatterSpectra(cosmology_from(**beyond))
    assert complaint([beyond, beyond | {"wa": -1}]) is None
    assert "wa = -4 is outside" in complaint([beyond, beyond | {"wa": -4}])
    with pytest.raises(InputError, match="give way to matter"):
        complaint([beyond, beyond | {"h": 0.6}])


@pytest.mark.parametrize(
    ("change", "quantity"),
    [
        ({"w0": -0.3, "wa": 0.25}, "dark energy's share"),
        ({"Omega_m": 0.1, "Omega_b": 0.07}, "Omega_b /"),
    ],
)
def test_where_the_linear_spectrum_is_poor_it_says_so(change, quantity):
    with pytest.warns(ExtrapolationWarning, match=f"{quantity}.*linear spectrum is accurate"):
        MatterSpectra(Cosmology(**D3A | change))


@pytest.mark.slow
def test_every_statistic_is_finite_with_lenses_to_redshift_5():
    z, edges = np.linspace(0, 5, 251), np.geomspace(1, 100, 5)
    scales = {"xi_plus": edges, "xi_minus": edges, "map2": [2, 16], "map3": [2, 16]}
    model = LensingModel(Sources(z, z**2 * np.exp(-z)), **scales)
    extreme = {"w0": 0.0, "wa": -1e-6}
    for box in PUBLISHED.values():
        allowed = [x for x in corners(box) if x.get("w0", -1) + x.get("wa", 0) < 0]
        for point in [
            *draw(box, 100),
            *allowed,
            *(x | extreme for x in allowed if x.get("w0") == 0),
        ]:
            prediction = model.predict(cosmology_from(**point))
            assert np.isfinite(prediction.vector).all(), point
            assert (prediction.map2 > 0).all(), point
            assert (prediction.map3 > 0).all(), point


@pytest.mark.slow
@pytest.mark.parametrize("name", ["DES, w0-wa", "KiDS"])
def test_spectra_are_smooth_along_lines_through_the_prior(name):
    k, z = np.array([[0.01], [0.3], [3], [100]]), np.array([0, 0.7, 2, 5])
    points = draw(PUBLISHED[name], 12)
    species = {SPECIES: points[0].get(SPECIES, 1)}

    def spectra(t, start, end):
        moved = {x: start[x] + t * (end[x] - start[x]) for x in start if x != SPECIES}
        matter = MatterSpectra(cosmology_from(**moved, **species), gravity="halofit")
        return jnp.log(jnp.stack([matter.power(k, z), matter.bispectrum(k, k, 0.6 * k, z)]))

    @jax.jit
    def along(ts, *ends):
        return jax.lax.map(lambda t: jax.jvp(lambda x: spectra(x, *ends), (t,), (1.0,)), ts)

    ts, step = np.linspace(0, 1, 1001, retstep=True)
    with jax.enable_x64(True):
        for ends in zip(points[::2], points[1::2], strict=True):
            values, slopes = map(np.asarray, along(ts, *ends))
            # A jump, or a wrong derivative, would break the trapezoid rule.
            expected = step * (slopes[1:] + slopes[:-1]) / 2
            np.testing.assert_allclose(np.diff(values, axis=0), expected, rtol=0.02, atol=5e-4)
