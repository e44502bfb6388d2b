from dataclasses import replace

import numpy as np
import pytest
from helpers import BARYONS, COSMO, STRONG, worst
from nfw_boxes import compare
from scipy.stats import maxwell

from emulator_core import Baryons, InputError
from emulator_core._jax.execution import run
from emulator_core.baryons.fractions import mass_fractions
from emulator_core.baryons.parameters import ProfileConstants
from emulator_core.baryons.profiles import RADII, baryonified_profile
from measurement import Catalogue, HaloBox, Particles, rescaled, toy_box

SIZE, MASS, Z = 60.0, 1e14, 0.5
# r200c from the critical density of flat LCDM, made comoving.
RADIUS = (MASS / (4 / 3 * np.pi * 200 * 2.775366e11 * (0.306 * 1.5**3 + 0.694))) ** (1 / 3) * 1.5


def nfw_halo(centre, c, count, seed=0):
    x = np.linspace(0, 1, 100_000)
    mass = np.log1p(c * x) - c * x / (1 + c * x)
    rng = np.random.default_rng(seed)
    r = np.interp((np.arange(count) + 0.5) / count, mass / mass[-1], x)
    direction = rng.normal(size=(count, 3))
    unit = direction / np.linalg.norm(direction, axis=1, keepdims=True)
    return rng.permutation(centre + RADIUS * r[:, None] * unit) % SIZE


def box_of(positions, centres, concentrations=None, masses=None):
    haloes = Catalogue(centres, masses or [MASS] * len(centres), concentrations)
    return HaloBox.of(Particles(positions, SIZE), haloes, COSMO, Z, check_masses=False)


def radii(positions, centre):
    return np.linalg.norm((positions - centre + SIZE / 2) % SIZE - SIZE / 2, axis=1) / RADIUS


@pytest.mark.slow
@pytest.mark.parametrize(
    "baryons", [BARYONS, STRONG, replace(BARYONS, log_theta_out=-0.8, log_m_inn=10)]
)
def test_stacked_profiles_follow_the_model(baryons):
    centres = np.array([[0.1, 59.9, 0], [30, 30, 30]])  # the first lies across a corner
    haloes = [nfw_halo(centre, 6, 100_000, seed) for seed, centre in enumerate(centres)]
    field = np.array([[10.0, 10, 10], [30, 30, 30 + 1.01 * RADIUS]])
    positions = np.concatenate([*haloes, field])
    box = box_of(positions, centres)
    assert worst(box.haloes.concentrations, 6) < 0.01
    moved = box.baryonified(baryons)
    assert moved.positions.shape == positions.shape
    assert np.array_equal(moved.positions[-2:], field)
    assert np.array_equal(box.particles.positions, positions)

    def model(mass, c, baryons):
        fractions = mass_fractions(mass, Z, 0.0486 / 0.306, baryons)
        return baryonified_profile(mass, c, fractions, baryons, ProfileConstants())

    kept, ejected, width = run(model, np.array([MASS]), np.array([6.0]), baryons)
    edges = np.concatenate([RADII[31::8], width * np.array([1.0, 2.0])])
    expected = np.interp(edges, RADII, kept[0]) + ejected * maxwell.cdf(edges / width)
    r = np.concatenate([radii(moved.positions[i * 10**5 :][: 10**5], centres[i]) for i in (0, 1)])
    shells = np.histogram(r, np.append(0, edges))[0] / len(r)
    assert worst(shells, np.diff(expected, prepend=0)) < 0.02


def test_overlapping_haloes_move_each_particle_once():
    centres = np.array([[20, 20, 20], [20 + 1.2 * RADIUS, 20, 20], [20, 20 + 0.5 * RADIUS, 20]])
    positions = np.concatenate([nfw_halo(centre, 5, 3000, 1) for centre in centres[:2]])
    both = box_of(positions, centres, [5, 5, 5], [MASS, MASS, MASS / 100])
    assert len(both.haloes.masses) == 2  # the third is a subhalo
    moved = both.baryonified(STRONG).positions
    nearest = np.argmin([radii(positions, centre) for centre in centres[:2]], axis=0)
    assert 0 < np.mean(nearest[:3000]) < 0.2
    before, after = ((x - centres[nearest] + 30) % SIZE - 30 for x in (positions, moved))
    within = np.linalg.norm(after, axis=1) < 25
    assert np.abs(np.cross(before, after)[within]).max() < 1e-9
    assert (np.linalg.norm(after - before, axis=1) > 0).all()


def test_every_corner_of_the_prior_keeps_the_particles_finite():
    box = HaloBox.of(*toy_box(COSMO, 0, 30, 30_000), COSMO, 0)
    ends = np.array([(10, 16), (9, 13), (-1, 0.7), (-0.7, 0.2), (-2, 0)])
    for corner in np.ndindex(2, 2, 2, 2, 2):
        values = dict(zip(Baryons.names(), ends[range(5), corner], strict=False))
        positions = box.baryonified(Baryons(**values)).positions
        assert ((positions >= 0) & (positions < 30)).all()
    with pytest.raises(InputError, match="log_eta = 1 is outside"):
        box.baryonified(replace(BARYONS, log_eta=1))


@pytest.mark.slow
def test_particles_give_the_halo_models_response():
    spectra, (s, r), (s_model, r_model) = compare(0, STRONG, 50, 400_000, seeds=1, n_mesh=48)
    assert s.min() < 0.85
    assert worst(s, s_model) < 0.01
    assert np.percentile(np.abs(r / r_model - 1)[spectra.above_noise], 68) < 0.01


def test_a_catalogue_in_other_units_is_refused():
    particles, haloes = toy_box(COSMO, 0, 30, 30_000)
    for wrong in ({"masses": haloes.masses / 0.6}, {"positions": haloes.positions * 1000}):
        with pytest.raises(InputError, match="times their mass"):
            HaloBox.of(particles, replace(haloes, **wrong), COSMO, 0)


def test_rescaled_particles_have_the_rescaled_haloes():
    """Fitting the moved particles anew gives the catalogue's new masses and concentrations."""
    particles, haloes = toy_box(COSMO, 0.8, 25, 400_000, clustered=False)
    target = replace(COSMO, Omega_m=0.24, sigma8=0.72)
    before = HaloBox.of(particles, haloes, COSMO, 0.8)
    box = rescaled(before, target, 0.2)
    large = np.argsort(box.haloes.masses)[-15:]
    assert np.mean(box.haloes.concentrations[large] / before.haloes.concentrations[large]) > 0.95
    again = HaloBox.of(
        box.particles, replace(box.haloes.take(large), concentrations=None), target, 0.2
    )
    inside = again.members.distance() < again.moment.radius(again.haloes.masses)[again.members.halo]
    mass = 2.775366e11 * 0.24 * box.particles.box_size**3 * inside.sum() / len(particles.masses)
    assert worst(mass, again.haloes.masses.sum()) < 0.03
    assert worst(again.haloes.concentrations.mean(), box.haloes.concentrations[large].mean()) < 0.04
