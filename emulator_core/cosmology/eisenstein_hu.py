"""The analytic spectrum without wiggles of Eisenstein & Hu (1998, astro-ph/9709112)."""

import jax
import jax.numpy as jnp
import numpy as np

from emulator_core._jax.arrays import ArrayLike
from emulator_core.cosmology.background import (
    HUBBLE_DISTANCE,
    NEUTRINO_DENSITY,
    PHOTON_DENSITY,
    matter_fraction,
)
from emulator_core.cosmology.parameters import Cosmology

#: In 1/Mpc.
PIVOT = 0.05


def sound_horizon(cosmo: Cosmology) -> jax.Array:
    """The comoving sound horizon at the drag epoch in Mpc/h (their Eq. 6).

    The drag redshift is the fit of Hu & Sugiyama (1996), which is closer to CAMB's. Any dark
    energy at that time speeds up the expansion as matter does.
    """
    expanding = cosmo.Omega_cold / matter_fraction(-np.log(1700.0), cosmo)
    cold, baryon = expanding * cosmo.h**2, cosmo.Omega_b * cosmo.h**2
    b1, b2 = 0.313 * cold**-0.419 * (1 + 0.607 * cold**0.674), 0.238 * cold**0.223
    z_drag = 1345 * cold**0.251 / (1 + 0.659 * cold**0.828) * (1 + b1 * baryon**b2)
    loading = 0.75 * baryon / PHOTON_DENSITY
    drag, equality = loading / (1 + z_drag), loading * (PHOTON_DENSITY + NEUTRINO_DENSITY) / cold
    ratio = (jnp.sqrt(1 + drag) + jnp.sqrt(drag + equality)) / (1 + jnp.sqrt(equality))
    return 2 * HUBBLE_DISTANCE / jnp.sqrt(3 * expanding * loading) * jnp.log(ratio)


def ln_smooth_power(ln_k: ArrayLike, cosmo: Cosmology) -> jax.Array:
    """ln of P / (A_s D^2) in (Mpc/h)^3, for k in h/Mpc and D -> a at early times (Eqs. 28-31).

    P = 2 pi^2 A_s k^-3 (k / k_pivot)^(n_s - 1) [2 (c k / H0)^2 T(k) D / (5 Omega_m)]^2.
    """
    k, matter, share = jnp.exp(ln_k), cosmo.Omega_m * cosmo.h**2, cosmo.Omega_b / cosmo.Omega_m
    alpha = 1 - 0.328 * jnp.log(431 * matter) * share + 0.38 * jnp.log(22.3 * matter) * share**2
    horizon = 44.5 * cosmo.h * jnp.log(9.83 / matter)
    horizon /= jnp.sqrt(1 + 10 * (share * matter) ** 0.75)
    damping = jnp.exp(-jax.nn.softplus(4 * (ln_k + jnp.log(0.43 * horizon))))
    q = k * (2.7255 / 2.7) ** 2 / (cosmo.Omega_m * cosmo.h * (alpha + (1 - alpha) * damping))
    log_term = jnp.log(2 * np.e + 1.8 * q)
    ln_transfer = -jnp.log1p((14.2 + 731 / (1 + 62.5 * q)) * q**2 / log_term)
    return (
        jnp.log(8 * np.pi**2 * HUBBLE_DISTANCE**4 / (25 * cosmo.Omega_m**2))
        + ln_k
        + (cosmo.n_s - 1) * (ln_k + jnp.log(cosmo.h / PIVOT))
        + 2 * ln_transfer
    )
