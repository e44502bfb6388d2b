"""A box made in seconds, to try the pipeline on. It is no substitute for a simulation."""

import jax
import numpy as np
from scipy import fft

from emulator_core._jax.arrays import Floats, whole_number
from emulator_core._jax.execution import run
from emulator_core.cosmology.parameters import Cosmology
from emulator_core.errors import InputError
from emulator_core.haloes.nfw import nfw_extent, nfw_mass
from emulator_core.haloes.population import CONCENTRATION_SCATTER
from measurement.box.catalogue import Catalogue
from measurement.box.flows import LargeScales, mesh_size, read_mesh
from measurement.box.particles import Particles, box_side, wrapped
from measurement.box.universe import Moment

_FEWEST_PARTICLES, _MOST_PARTICLES = 10, 10**8
#: In Mpc/h. Shorter modes would shell-cross, and the haloes stand for them.
_SMOOTHING = 2.5


def _nfw_offsets(reach: Floats, rng: np.random.Generator) -> Floats:
    """One point of an NFW profile for each of the cut-offs ``reach``, in scale radii."""
    y = np.append(0, np.geomspace(1e-4, 1e3, 4000))
    enclosed = run(jax.jit(nfw_mass), y, 1.0)
    radius = np.interp(rng.random(len(reach)) * np.interp(reach, y, enclosed), enclosed, y)
    direction = rng.normal(size=(len(reach), 3))
    return direction * (radius / np.linalg.norm(direction, axis=1))[:, None]


def toy_box(
    cosmo: Cosmology,
    z: float,
    box_size: float,
    n_particles: int,
    *,
    seed: int = 0,
    clustered: bool = True,
) -> tuple[Particles, Catalogue]:
    """NFW haloes out to r200m from the mass function, and the rest of the mass spread between them.

    Args:
        cosmo: The cosmology.
        z: The redshift.
        box_size: In Mpc/h.
        n_particles: Their number. Haloes have at least 10.
        seed: The same seed gives the same long modes at any redshift.
        clustered: Whether everything follows a Zel'dovich flow, the haloes with their bias.
    """
    size = box_side(box_size)
    total = whole_number("The number of particles", n_particles, 1000, _MOST_PARTICLES)
    moment, (rng, waves) = Moment.of(cosmo, z), np.random.default_rng(seed).spawn(2)
    population, particle_mass = moment.population, moment.mean_density * size**3 / total
    resolved = population.mass > _FEWEST_PARTICLES * particle_mass
    kind = np.repeat(np.arange(len(resolved)), rng.poisson(population.density * size**3 * resolved))
    if not len(kind):
        raise InputError(f"No halo is resolved at z = {z:g}; use more particles or a smaller box")
    masses = np.asarray(population.mass)[kind]
    scatter = 10 ** (CONCENTRATION_SCATTER * rng.normal(size=len(kind)))
    concentrations = moment.concentration(masses) * scatter
    edge, outer_mass = run(nfw_extent, concentrations, moment.Omega_m)
    counts = (masses * outer_mass / particle_mass + rng.random(len(kind))).astype(int)
    points = size * rng.random((len(kind) + max(total - counts.sum(), 0), 3))

    if clustered:
        n = mesh_size(size)
        field = LargeScales(fft.rfftn(waves.normal(size=(n, n, n))) / (n * size) ** 1.5, size)

        def amplitude(k: Floats) -> Floats:
            return np.sqrt(moment.linear_power(k)) * np.exp(-((k * _SMOOTHING) ** 2) / 2)

        # The best of many tries, with Gumbel noise, is a draw from exp[(b - 1) delta].
        tries, density = size * rng.random((len(kind), 16, 3)), field.density(amplitude)
        delta = read_mesh(density, tries.reshape(-1, 3), size).reshape(len(kind), -1)
        odds = (np.asarray(population.b1)[kind, None] - 1) * delta + rng.gumbel(size=delta.shape)
        points[: len(kind)] = tries[np.arange(len(kind)), odds.argmax(axis=1)]
        points += field.displacements(amplitude, points)

    halo = np.repeat(np.arange(len(kind)), counts)
    scale_radius = moment.radius(masses) / concentrations
    offsets = _nfw_offsets((concentrations * edge)[halo], rng) * scale_radius[halo, None]
    positions = wrapped(np.concatenate([points[halo] + offsets, points[len(kind) :]]), size)
    centres = wrapped(points[: len(kind)], size)
    return Particles(positions, size), Catalogue(centres, masses, concentrations)
