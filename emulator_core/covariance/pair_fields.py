"""The products M_a M_b of two aperture masses, as fields with spectra of their own.

At the multipole q, such a product is

    Int d^2 ell / (2 pi)^2 (u_a kappa)(ell) (u_b kappa)(q - ell).

Its cross spectrum with kappa is that integral over the bispectrum, and the spectra among the
products are such integrals over the trispectrum.
"""

from typing import NamedTuple, Self

import numpy as np
from scipy.interpolate import CubicSpline

from emulator_core.arrays import Floats
from emulator_core.covariance.lenses import Lenses
from emulator_core.lensing.filters import ARCMIN, aperture_filter
from emulator_core.numerics import even_steps, gauss_legendre

_STEP, _NODES_PER_E_FOLD, _ANGLES = 0.15, 4, 8


def _other_sides(q: float, low: float, high: float) -> tuple[Floats, Floats, Floats]:
    """The shorter and the longer of the two sides that add up to ``q``, and their measure."""
    corner, count = np.log(np.clip(q / 2, low, high)), int(_NODES_PER_E_FOLD * np.log(high / low))
    panels = gauss_legendre(np.log(low), corner, count), gauss_legendre(corner, np.log(high), count)
    ln_ell, ln_weights = np.concatenate(panels, axis=1)[..., None]
    ell, (share, share_weights) = np.exp(ln_ell), gauss_legendre(0, 1, _ANGLES)
    narrowest = np.arccos(np.minimum(q / (2 * ell), 1))
    longer = np.sqrt(q**2 + ell**2 - 2 * q * ell * np.cos(narrowest + (np.pi - narrowest) * share))
    measure = 2 * ell**2 * ln_weights * (np.pi - narrowest) * share_weights / (2 * np.pi) ** 2
    return np.broadcast_to(ell, longer.shape).ravel(), longer.ravel(), measure.ravel()


class PairFields(NamedTuple):
    """For every pair of radii, before the source bins' weights are applied.

    Attributes:
        q: The multipoles.
        measure: q dq / (2 pi).
        filters: u as [radius, q].
        halo: Each halo's convergence as [slice, halo, q].
        product: Its M_a M_b as [radius, radius, slice, halo, q].
        cross: The whole field's spectrum of M_a M_b with kappa, as [radius, radius, slice, q].
    """

    q: Floats
    measure: Floats
    filters: Floats
    halo: Floats
    product: Floats
    cross: Floats

    @classmethod
    def of(cls, lenses: Lenses, radii: Floats) -> Self:
        """For ``radii`` in arcmin."""
        low, high = 0.05 / (radii.max() * ARCMIN), 5 / (radii.min() * ARCMIN)
        ln_q = even_steps(np.log(low), np.log(high), _STEP)
        ln_table = even_steps(np.log(low), np.log(2 * high), _STEP)
        profile = CubicSpline(ln_table, lenses.profiles(np.exp(ln_table)), axis=-1)
        products, crosses = [], []
        for q in np.exp(ln_q):
            shorter, longer, measure = _other_sides(q, low, high)
            one_way = aperture_filter(radii, shorter)[:, None] * aperture_filter(radii, longer)
            weights = (one_way + one_way.swapaxes(0, 1)) * measure
            products.append(np.inner(weights, profile(np.log(shorter)) * profile(np.log(longer))))
            sides = np.array([shorter, longer, np.full_like(longer, q)])
            crosses.append(np.inner(weights, lenses.bispectrum(sides)))
        q = np.exp(ln_q)
        return cls(
            q,
            (ln_q[1] - ln_q[0]) * q**2 / (2 * np.pi),
            aperture_filter(radii, q),
            profile(ln_q),
            np.stack(products, axis=-1),
            np.stack(crosses, axis=-1),
        )
