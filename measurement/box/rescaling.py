"""Making a box stand for another cosmology (Angulo & White 2010, arXiv:0912.4277)."""

from collections.abc import Sequence
from functools import cache
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from scipy.interpolate import CubicSpline
from scipy.optimize import minimize_scalar

from emulator_core._jax.arrays import Array, Floats
from emulator_core._jax.execution import run
from emulator_core.baryons.profiles import RADII
from emulator_core.cosmology.grids import Z_MAX
from emulator_core.cosmology.parameters import Cosmology
from emulator_core.cosmology.variance import top_hat_weights
from emulator_core.errors import InputError
from emulator_core.haloes.nfw import nfw_extent, nfw_mass
from measurement.box.catalogue import Catalogue
from measurement.box.halo_box import REACH, HaloBox
from measurement.box.particles import Particles, wrapped
from measurement.box.radial import matched_radii, radial_shifts
from measurement.box.universe import LN_K, REDSHIFTS, Moment

#: sigma(R) is matched over these radii in Mpc/h, which hold haloes of 4e11 to 1e15 Msun/h.
_MATCHED = np.linspace(np.log(1.0), np.log(15.0), 32)
_LN_LENGTHS = (np.log(0.5), np.log(2.0))
_LN_R = np.linspace(_MATCHED[0] - _LN_LENGTHS[1], _MATCHED[-1] - _LN_LENGTHS[0], 48)
#: The largest rms difference of sigma(R) that is accepted by default.
TOLERANCE = 0.02


class Scaling(NamedTuple):
    """The box at the redshift ``z``, stretched by ``length``, stands for the target.

    ``mismatch`` is the rms of sigma(R / length, z) / sigma_target(R) - 1 over ln R.
    """

    length: float
    z: float
    mismatch: float


@cache
def _variance_weights() -> Floats:
    return top_hat_weights(LN_K, np.exp(_LN_R))


def _ln_sigma(moment: Moment) -> CubicSpline:
    return CubicSpline(_LN_R, np.log(_variance_weights() @ np.exp(moment.ln_power)) / 2)


def match(originals: Sequence[Moment], target: Moment) -> Scaling:
    """The best of the moments ``originals``, and its length factor."""
    wanted = _ln_sigma(target)(_MATCHED)

    def best(original: Moment) -> Scaling:
        if np.array_equal(original.ln_power, target.ln_power):
            return Scaling(1.0, original.z, 0.0)
        have = _ln_sigma(original)
        fit = minimize_scalar(
            lambda ln_s: np.mean(np.expm1(have(_MATCHED - ln_s) - wanted) ** 2), bounds=_LN_LENGTHS
        )
        return Scaling(float(np.exp(fit.x)), original.z, float(np.sqrt(fit.fun)))

    return min(map(best, originals), key=lambda scaling: scaling.mismatch)


def best_scaling(
    original: Cosmology, target: Cosmology, z: float, snapshots: Sequence[float] | None = None
) -> Scaling:
    """How a simulation of ``original`` best stands for ``target`` at the redshift ``z``.

    ``snapshots`` are the redshifts that it has; without them, the ideal one is found.
    """
    wanted = Moment.of(target, z)

    def at(redshifts: Sequence[float]) -> Scaling:
        return match([Moment.of(original, x) for x in redshifts], wanted)

    if snapshots is None:
        fit = minimize_scalar(lambda x: at([x]).mismatch ** 2, bounds=(REDSHIFTS.low, Z_MAX))
        snapshots = [fit.x]
    return at(snapshots)


def require_match(scaling: Scaling, target: Moment, tolerance: float) -> None:
    """Raise if ``scaling`` misses sigma(R) by more than ``tolerance``."""
    if not scaling.mismatch <= tolerance:
        cosmo = target.cosmo
        raise InputError(
            f"The snapshot at z = {scaling.z:.3g} misses sigma(R) by {scaling.mismatch:.1%} rms, "
            f"past the tolerance of {tolerance:.1%}, for Omega_m = {cosmo.Omega_m:.3g}, "
            f"Omega_b = {cosmo.Omega_b:.3g} and sigma8 = {cosmo.sigma8:.3g} at z = {target.z:.3g}. "
            "best_scaling gives the redshift that would serve."
        )


def _kept(concentrations: Array | None, moment: Moment) -> tuple[Array, Array]:
    """The radius and the mass that a halo keeps, in units of r200c and M200c.

    That is the mass within 200 Omega_m^(2/3) times the critical density. The exponent is our fit
    to simulations: M200m (1) corrects P too little, and the virial mass (0.45) too much.
    """
    return run(nfw_extent, concentrations, moment.Omega_m ** (2 / 3))


@jax.jit
def _reshaping(before: Array, after: Array, radius: Array, mass: Array, edge: Array) -> Array:
    """r_after / r_before on `RADII` times `REACH`, for two NFW profiles with one `_kept` mass.

    Their concentrations are ``before`` and ``after``, and ``radius`` and ``mass`` are the ratios of
    their r200c and M200c. From its radius ``edge`` on, the shift fades out.
    """
    x, edge, radius = REACH * RADII, edge[:, None], radius[:, None]
    inner = jnp.minimum(x, edge)
    enclosed = nfw_mass(inner, before[:, None]) / mass[:, None]
    ratio = radius * REACH * matched_radii(enclosed, nfw_mass(x, after[:, None])) / inner
    return 1 + (ratio - 1) * inner / x * jnp.minimum((REACH - x) / (REACH - edge), 1)


def _target_haloes(
    haloes: Catalogue, old: Moment, new: Moment, s: float
) -> tuple[np.ndarray, np.ndarray, Array]:
    """M200c and the concentration in the target, and the `_kept` radius before, in r200c."""
    edge, outer = _kept(haloes.concentrations, old)
    kept_mass = haloes.masses * outer * s**3 * new.mean_density / old.mean_density
    scatter = np.asarray(haloes.concentrations) / old.concentration(haloes.masses)
    masses = kept_mass / outer
    for _ in range(3):
        concentrations = scatter * new.concentration(masses)
        masses = kept_mass / _kept(concentrations, new)[1]
    return masses, concentrations, edge


def rescaled(box: HaloBox, target: Cosmology, z: float, *, tolerance: float = TOLERANCE) -> HaloBox:
    """``box`` as it would be in the cosmology ``target`` at the redshift ``z``.

    1. Lengths are multiplied by the factor s that best matches sigma(R), and masses by s^3 times
       the ratio of Omega_m.
    2. Long modes are brought to the target's linear spectrum by a Zel'dovich displacement, which
       is estimated from the box's own density. A halo moves as a whole.
    3. Each halo keeps its mass within about the virial radius, and its concentration relative to
       the median. Its particles move to the NFW profile that has those in the target.
    """
    old, new = box.moment, Moment.of(target, z)
    scaling = match([old], new)
    require_match(scaling, new, tolerance)
    s, members, count = scaling.length, box.members, len(box.particles.positions)

    def missing_growth(k: Floats) -> Floats:
        power = old.linear_power(k)
        is_linear = np.exp(-(k**3) * power / (2 * np.pi**2))
        return (np.sqrt(new.linear_power(k / s) / (s**3 * power)) - 1) * is_linear

    points = np.concatenate([box.particles.positions, box.haloes.positions])
    flows = box.large_scales.displacements(missing_growth, points)
    radii = old.radius(box.haloes.masses)
    bound = members.distance() < radii[members.halo]
    flows[members.particle[bound]] = flows[count + members.halo[bound]]

    masses, concentrations, edge = _target_haloes(box.haloes, old, new, s)
    mass_ratio = masses / box.haloes.masses * old.mean_density / (s**3 * new.mean_density)
    radius_ratio = new.radius(masses) / (s * radii)
    columns = box.haloes.concentrations, concentrations, radius_ratio, mass_ratio, edge
    for rows, shifts in radial_shifts(
        members, REACH * radii, columns, lambda block, *x: block.read(run(_reshaping, *x))[0]
    ):
        flows[rows] += shifts

    offset = s * (members.offset + flows[members.particle] - flows[count + members.halo])
    size = s * box.particles.box_size
    points = wrapped(s * (points + flows), size)
    return HaloBox(
        Particles(points[:count], size, box.particles.masses),
        Catalogue(points[count:], masses, concentrations),
        new,
        members._replace(offset=offset),
    )
