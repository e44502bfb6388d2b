"""The multipoles at which P and S are evaluated, and their weights in xi and Map2."""

from collections.abc import Sequence

import jax
import jax.numpy as jnp
import numpy as np

from emulator_core.arrays import Array, Floats
from emulator_core.cosmology.epochs import Epochs
from emulator_core.cosmology.halofit import halofit
from emulator_core.cosmology.parameters import Cosmology
from emulator_core.lensing.filters import Filter, second_order_filters
from emulator_core.lensing.pixel_window import pixel_window
from emulator_core.numerics import even_steps, matmul, spline_basis
from emulator_core.responses.base import Point, Response


def spectrum_nodes(ell: Floats, accuracy: float) -> Floats:
    """ln(ell + 1/2) of nodes between which a spline follows C_ell over the range of ``ell``."""
    return even_steps(np.log(ell[0] + 0.5), np.log(ell[-1] + 0.5), 0.1 / accuracy)


class SecondOrder:
    """All statistics of second order, from one spline through P((ell + 1/2) / chi).

    Attributes:
        refinement: The factor on the number of redshift nodes that these statistics need.
    """

    def __init__(self, filters: Sequence[Filter], accuracy: float, nside: int | None) -> None:
        # Beyond 100 arcmin the acoustic peak crosses the line of sight, and must be resolved.
        widest = max(max(scales) for _, scales in filters)
        self.refinement = accuracy = accuracy * float(np.clip(widest / 100, 1, 4))
        ell, measure, values = second_order_filters(filters, accuracy)
        measure = measure * pixel_window(ell, nside) ** 2
        self._ln_ell = spectrum_nodes(ell, accuracy)
        # (ell + 1/2) C_ell is flatter than C_ell, and so easier to interpolate.
        basis = spline_basis(self._ln_ell)(np.log(ell + 0.5))
        self._weights = (values * measure / (ell + 0.5)) @ basis * np.exp(self._ln_ell)
        self._coarse = even_steps(self._ln_ell[0], self._ln_ell[-1], 0.3 / accuracy)
        self._refine = spline_basis(self._coarse)(self._ln_ell)

    def gravity(self, chi: Array, epochs: Epochs, cosmo: Cosmology) -> jax.Array:
        """Halofit's P[ell, z] in (Mpc/h)^3."""
        return halofit(self._ln_ell[:, None] - jnp.log(chi), epochs, cosmo)

    def correction(self, chi: Array, response: Response, point: Point) -> jax.Array:
        """S[ell, z], which is smoother than P and so is evaluated at fewer multipoles."""
        return matmul(self._refine, response.at((np.exp(self._coarse)[:, None] / chi,), point))

    def integrate(self, spectrum: Array) -> jax.Array:
        """Int dell ell F(ell) P / (2 pi) as [filter, z]."""
        return matmul(self._weights, spectrum)
