"""A box whose particles know their haloes, and its baryonification (Arico et al. 2021)."""

from dataclasses import dataclass, replace
from functools import cache, cached_property
from typing import Any, Self

import jax
import numpy as np

from emulator_core._jax.arrays import Array, ArrayLike, Floats
from emulator_core._jax.checks import limits
from emulator_core._jax.execution import run
from emulator_core.baryons.fractions import mass_fractions
from emulator_core.baryons.parameters import BARYON_BOX, Baryons, ProfileConstants
from emulator_core.baryons.profiles import RADII, baryonified_profile, cloud_mass, grown_share
from emulator_core.cosmology.parameters import Cosmology
from emulator_core.errors import InputError
from emulator_core.haloes.nfw import nfw_mass
from measurement.box.catalogue import Catalogue
from measurement.box.flows import LargeScales
from measurement.box.members import Members, are_hosts, find_members, fit_concentrations
from measurement.box.particles import Particles, ParticleSource, wrapped
from measurement.box.radial import Block, matched_radii, radial_shifts
from measurement.box.universe import Moment
from measurement.memory import memory_budget, require_memory

BARYON_LIMITS = limits(BARYON_BOX, "the range of the baryonification")
#: Members are kept out to this many r200c, as far as a rescaling reshapes a halo.
REACH = 3.0
_BYTES_PER_PARTICLE = 300
#: The mass that the particles may give the haloes, over the catalogue's.
_MASS_RATIO = (0.8, 1.25)
_CLOUD_RADII = np.linspace(0, 6, 1201)


@cache
def _cloud_shares() -> Array:
    return run(jax.jit(cloud_mass), _CLOUD_RADII)


@jax.jit
def _baryonification(
    mass: Array,
    c: Array,
    z: ArrayLike,
    cosmic: ArrayLike,
    baryons: Baryons,
    fixed: ProfileConstants,
) -> tuple[ArrayLike, ...]:
    profile = baryonified_profile(mass, c, mass_fractions(mass, z, cosmic, baryons), baryons, fixed)
    before = nfw_mass(RADII, c[:, None])
    kept = matched_radii(before, profile.retained / profile.retained[:, -1:]) / RADII
    staying = grown_share(profile.ejected, baryons, fixed) * (1 - profile.ejected)
    return kept, before, 1 - staying, profile.ejected_width


@dataclass(frozen=True, eq=False)
class HaloBox:
    """Particles with their haloes. `HaloBox.of` searches the neighbours, once for any feedback.

    Attributes:
        particles: All particles.
        haloes: Those that are not inside a larger one, with concentrations.
    """

    particles: Particles
    haloes: Catalogue
    moment: Moment
    members: Members

    @classmethod
    def of(
        cls,
        particles: ParticleSource,
        haloes: Catalogue,
        cosmo: Cosmology,
        z: float,
        *,
        seed: int = 0,
        check_masses: bool = True,
    ) -> Self:
        """Join a gravity-only box and its catalogue.

        Args:
            particles: All of the box's matter, or an even sample of it.
            haloes: Its haloes.
            cosmo: Its cosmology.
            z: Its redshift.
            seed: For the choice of the particles that are ejected.
            check_masses: Whether to refuse a catalogue whose masses the particles do not bear out.
        """
        moment, size = Moment.of(cosmo, z), particles.box_size
        require_room(particles)
        loaded = particles.in_memory()
        haloes = replace(haloes, positions=wrapped(haloes.positions, size))
        if REACH * moment.radius(haloes.masses).max() > size / 2:
            raise InputError(f"A halo of {haloes.masses.max():.3g} Msun/h does not fit in the box")
        haloes = haloes.take(are_hosts(haloes.positions, moment.radius(haloes.masses), size))
        radii = moment.radius(haloes.masses)
        members = find_members(loaded.positions, haloes.positions, REACH * radii, size, seed)
        inside = members.particle[members.distance() < radii[members.halo]]
        share = loaded.masses[inside].sum() / loaded.masses.sum()
        ratio = share * moment.mean_density * size**3 / haloes.masses.sum()
        if check_masses and not _MASS_RATIO[0] < ratio < _MASS_RATIO[1]:
            raise InputError(
                f"The particles within the haloes' r200c have {ratio:.3g} times their mass. The "
                "catalogue must be of this snapshot, with M200c in Msun/h and comoving Mpc/h."
            )
        if haloes.concentrations is None:
            fitted = fit_concentrations(members, radii, moment.concentration(haloes.masses))
            haloes = replace(haloes, concentrations=fitted)
        return cls(loaded, haloes, moment, members)

    @cached_property
    def large_scales(self) -> LargeScales:
        """The long modes of the density."""
        return LargeScales.of(self.particles)

    def baryonified(
        self,
        baryons: Baryons,
        constants: ProfileConstants = ProfileConstants(),  # noqa: B008
    ) -> Particles:
        """The same particles after feedback; the box itself is not changed.

        A particle within r200c moves along its radius, to where the new profile encloses the same
        share of the mass as NFW did. The ejected share of them does so in the Gaussian cloud.
        """
        cosmo, z = self.moment.cosmo, self.moment.z
        now: dict[str, Any] = Baryons.expect(baryons).at(z)
        for limit in BARYON_LIMITS:
            limit.enforce(now[limit.name])
        context = z, cosmo.Omega_b / cosmo.Omega_m, Baryons(**now), constants
        cloud = _cloud_shares()

        def stretch(block: Block, *columns: Floats) -> Floats:
            *tables, ejected, width = run(_baryonification, *columns, *context)
            kept, share = block.read(*tables)
            share *= np.minimum(block.x / RADII[0], 1) ** 2
            in_cloud = width * np.interp(share, cloud, _CLOUD_RADII) / np.maximum(block.x, 1e-30)
            return np.where(block.label < ejected[block.halo], in_cloud, kept)

        columns = self.haloes.masses, self.haloes.concentrations
        radii, size = self.moment.radius(columns[0]), self.particles.box_size
        positions = self.particles.positions.copy()
        for rows, shifts in radial_shifts(self.members, radii, columns, stretch):
            positions[rows] = wrapped(positions.take(rows, axis=0) + shifts, size)
        return Particles(positions, size, self.particles.masses)


def require_room(particles: ParticleSource) -> None:
    """Check every particle, and that there is memory to baryonify them all."""
    count = particles.census.moments[0]
    require_memory(
        f"Baryonifying {count:.3g} particles",
        count * _BYTES_PER_PARTICLE,
        memory_budget(None),
        "Use a random sample of them, as the paper does, or fewer ranks on each machine.",
    )
