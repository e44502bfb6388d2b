"""S and R of the baryonification, evaluated in a halo model.

A halo is an NFW profile out to r200m. Baryonification changes only the mass inside r200c, unless
log_theta_out is so large that feedback has `outreach`.
"""

from collections.abc import Mapping
from functools import cache
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from numpy.polynomial.hermite_e import hermegauss
from scipy.special import spherical_jn

from emulator_core._jax.arrays import Array, ArrayLike, Floats
from emulator_core._jax.numerics import lookup_columns, matmul
from emulator_core.baryons.fractions import mass_fractions
from emulator_core.baryons.parameters import BARYON_BOX, Baryons, ProfileConstants
from emulator_core.baryons.profiles import RADII, baryonified_profile, grown_share, outreach
from emulator_core.cosmology.epochs import Epochs, epochs_at
from emulator_core.cosmology.linear import LinearSpectrum, analytic_spectrum
from emulator_core.cosmology.parameters import Cosmology
from emulator_core.gravity.halofit import halofit
from emulator_core.gravity.nonlinear_scale import nonlinear_scale
from emulator_core.haloes.nfw import nfw_extent, nfw_mass
from emulator_core.haloes.population import CONCENTRATION_SCATTER, CRITICAL_DENSITY, Haloes, haloes
from emulator_core.triangles import Sides, second_order_kernels

#: Three are from `calibration`. They absorb errors of the halo model, so they are
#: not meant for moving particles. The starvation was chosen on hydrodynamical ratios that were
#: strengthened to a suppression of 30%.
CALIBRATED = ProfileConstants(ejection=0.507, relaxation=0.044, core=1.395, starvation=1.5)

#: A halo conserves mass, so its own term fades below this k in h/Mpc (as in Mead et al. 2021).
_COMPENSATION_SCALE = 0.05
#: P_gravity / P_Halofit levels off here. It is 1 or less unless Halofit has broken down, which it
#: does for spectra much steeper or flatter than those that it was fitted to.
_LARGEST_SHARE = 1.5
_OUTSKIRTS = np.geomspace(1.0, 4.0, 17)[1:]
_LN_Y = np.linspace(np.log(1e-4), np.log(500.0), 256)


class _Transforms(NamedTuple):
    """The halo model's ingredients at an array of k."""

    volume: Array  # (M / rho) u(k | M), with haloes on the last axis
    linear_bias: Array  # 1 + Int dn (M / rho) b1 [u(k) - u(0)]
    quadratic_bias: Array  # Int dn (M / rho) b2 [u(k) - u(0)]
    linear_power: Array


@cache
def _shell_transforms() -> Floats:
    """The Fourier transforms [k r200c, shell] of uniform shells of unit mass."""
    edges = np.concatenate([[0.0], RADII, _OUTSKIRTS])
    y = np.exp(_LN_Y)[:, None]
    return np.diff(3 * edges**2 * spherical_jn(1, y * edges) / y) / np.diff(edges**3)


def _with_scatter(population: Haloes) -> Haloes:
    """Split each mass bin by the log-normal distribution of its concentration."""
    offsets, shares = hermegauss(3)
    split = Haloes(*(jnp.tile(column, len(offsets)) for column in population))
    bins = len(population.mass)
    return split._replace(
        density=split.density * np.repeat(shares / shares.sum(), bins),
        concentration=split.concentration
        * np.repeat(10 ** (CONCENTRATION_SCATTER * offsets), bins),
    )


def _gravity_only_mass(concentration: Array, Omega_m: Array) -> Array:
    """The enclosed mass [halo, shell] of NFW haloes cut at r200m, where it is Omega_m(z) x^3."""
    edge, _ = nfw_extent(concentration, Omega_m)
    radii = jnp.minimum(np.concatenate([RADII, _OUTSKIRTS]), edge[:, None])
    return nfw_mass(radii, concentration[:, None])


def _transforms(
    k: Array,
    shells: Array,
    cloud: ArrayLike,
    whole: Array,
    population: Haloes,
    epoch: Epochs,
    cosmo: Cosmology,
) -> _Transforms:
    """Transform the masses ``shells[halo, shell]`` and add the ejected gas's ``cloud``.

    Subtracting u(0) = ``whole`` counts the mass outside the population as unchanged.
    """
    ln_y = jnp.log(k)[..., None] + jnp.log(population.radius)
    table = matmul(_shell_transforms(), shells.T)
    u = lookup_columns(table, jnp.maximum(ln_y - _LN_Y[0], 0) / (_LN_Y[1] - _LN_Y[0])) + cloud
    u = jax.lax.optimization_barrier(u)  # Or XLA repeats the look-up wherever it is used.
    volume = population.mass / (CRITICAL_DENSITY * cosmo.Omega_m)
    change = (u - whole) * volume * population.density
    return _Transforms(
        volume=u * volume * (k**4 / (k**4 + _COMPENSATION_SCALE**4))[..., None],
        linear_bias=1 + matmul(change, population.b1),
        quadratic_bias=matmul(change, population.b2),
        linear_power=jnp.exp(epoch.ln_linear_power(jnp.log(k)[..., None]))[..., 0],
    )


def _power(at: _Transforms, population: Haloes) -> jax.Array:
    return matmul(at.volume**2, population.density) + at.linear_bias**2 * at.linear_power


def _bispectrum(sides: Sides, at: _Transforms, population: Haloes) -> jax.Array:
    """The one-, two- and three-halo terms; ``at`` has the sides on its first axis."""
    total = matmul(at.volume.prod(axis=0), population.density)
    biased = at.linear_bias * at.linear_power
    for i, kernel in enumerate(second_order_kernels(sides)):
        pair = matmul(at.volume[i - 1] * at.volume[i - 2], population.density * population.b1)
        coupling = 2 * kernel * at.linear_bias[i] + at.quadratic_bias[i]
        total += pair * biased[i] + coupling * biased[i - 1] * biased[i - 2]
    return total


def halo_spectra(
    k: Array,
    sides: Sides,
    population: Haloes,
    epoch: Epochs,
    cosmo: Cosmology,
    baryons: Baryons,
    constants: ProfileConstants,
) -> tuple[jax.Array, ...]:
    """P without and with baryons, then B without and with them, for any ``population``."""
    fractions = mass_fractions(population.mass, epoch.z[0], cosmo.Omega_b / cosmo.Omega_m, baryons)
    profile = baryonified_profile(
        population.mass, population.concentration, fractions, baryons, constants
    )
    before = jnp.diff(_gravity_only_mass(population.concentration, epoch.Omega_m), prepend=0.0)
    after = before.at[:, : len(RADII)].set(jnp.diff(profile.retained, prepend=0.0))
    whole = before.sum(axis=-1)
    grown = grown_share(profile.ejected, baryons, constants)
    in_cloud = profile.ejected + (1 - grown) * after.sum(axis=-1)
    after *= grown[:, None]

    def both(k: Array) -> tuple[_Transforms, _Transforms]:
        reach = k[..., None] * population.radius * profile.ejected_width
        cloud = in_cloud * jnp.exp(-(reach**2) / 2)
        return (
            _transforms(k, before, 0.0, whole, population, epoch, cosmo),
            _transforms(k, after, cloud, whole, population, epoch, cosmo),
        )

    p_gravity, p_baryons = (_power(at, population) for at in both(k))
    b_gravity, b_baryons = (_bispectrum(sides, at, population) for at in both(jnp.stack(sides)))
    return p_gravity, p_baryons, b_gravity, b_baryons


@jax.jit
def halo_model_response(
    k: Array,
    sides: Sides,
    z: ArrayLike,
    cosmo: Cosmology,
    baryons: Baryons,
    constants: ProfileConstants = CALIBRATED,
    linear: LinearSpectrum | None = None,
) -> tuple[jax.Array, jax.Array]:
    """S at the wavenumbers ``k`` and R at the descending ``sides``, in h/Mpc, at one redshift.

    R is the ratio of the halo model's bispectra. The halo model lacks power between its one-
    and two-halo terms, so S = (P_baryons / P_gravity)^(P_gravity / P_Halofit), which is
    1 + (P_baryons - P_gravity) / P_Halofit to first order and stays positive. Feedback that reaches
    past the haloes acts on the missing power too, so `outreach` takes the exponent to 1. ``cosmo``
    stands for cold matter, and ``linear`` is by default its spectrum without wiggles. The slopes of
    ``baryons`` are not applied. Call this through `run`.
    """
    linear = linear or analytic_spectrum(cosmo)
    epoch = epochs_at(jnp.reshape(z, 1), cosmo, linear)
    population = _with_scatter(haloes(epoch, cosmo))
    p_gravity, p_baryons, b_gravity, b_baryons = halo_spectra(
        k, sides, population, epoch, cosmo, baryons, constants
    )
    p_halofit = halofit(jnp.log(k)[:, None], epoch, nonlinear_scale(linear).at(epoch.z), cosmo)[
        :, 0
    ]
    share = p_gravity / p_halofit
    share /= (1 + (share / _LARGEST_SHARE) ** 12) ** (1 / 12)
    affected = share ** (1 - outreach(baryons.log_theta_out))
    return (p_baryons / p_gravity) ** affected, b_baryons / b_gravity


def split_point(point: Mapping[str, ArrayLike]) -> tuple[Cosmology, Baryons]:
    """The model's arguments from Omega_cold, Omega_b, sigma8_cold and the baryon parameters.

    As in the paper, h and n_s stay those of its simulation, and dark energy is constant.
    """
    cold = {"Omega_m": point["Omega_cold"], "sigma8": point["sigma8_cold"]}
    cosmo = Cosmology(
        **cold, Omega_b=point["Omega_b"], h=0.68, n_s=0.96, num_massive_neutrinos=1, linear=None
    )
    return cosmo, Baryons({name: point[name] for name in BARYON_BOX if name in point})


def halo_model_at(
    point: Mapping[str, ArrayLike], k: Array, sides: Sides
) -> tuple[jax.Array, jax.Array]:
    """`halo_model_response` at the z of ``point``, and the parameters of `split_point`."""
    return halo_model_response(k, sides, point["z"], *split_point(point))
