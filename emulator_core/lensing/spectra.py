"""The convergence power spectrum and bispectrum at any multipoles (Eqs. 14-15 of the paper)."""

from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from emulator_core.arrays import Array
from emulator_core.baryons.parameters import Baryons
from emulator_core.checks import Checks, Limit, check_finite
from emulator_core.cosmology.background import comoving_distance
from emulator_core.cosmology.bihalofit import bihalofit_at, check_large_scales
from emulator_core.cosmology.halofit import halofit
from emulator_core.cosmology.parameters import Cosmology
from emulator_core.datasets.sources import Sources
from emulator_core.errors import InputError
from emulator_core.execution import run_pointwise
from emulator_core.lensing.kernels import Kernels
from emulator_core.lensing.line_of_sight import LineOfSight
from emulator_core.lensing.systematics import Systematics
from emulator_core.matter import tabulate
from emulator_core.numerics import matmul
from emulator_core.responses.base import Response
from emulator_core.responses.shapes import check_shapes
from emulator_core.triangles import check_triangles, descending

_MULTIPOLE = Limit("ell", 0, 1e8, "the range of the angular spectra")
#: A single multipole sees the baryon wiggles along the line of sight, which the statistics smooth.
_REFINEMENT = 5


class AngularSpectra:
    """Limber spectra with k = (ell + 1/2) / chi. ``bins`` count from 1; one bin needs none."""

    def __init__(
        self, sources: Sources, response: Response, accuracy: float, *, hold: bool
    ) -> None:
        self._n_bins, self._response = sources.n_bins, response
        self._kernels = Kernels(sources, response.redshifts, 2 * accuracy, hold=hold)
        self._sight = LineOfSight(self._kernels, _REFINEMENT * accuracy)
        self._jitted = jax.jit(self._trace)

    def c_kappa(
        self,
        ell: Any,
        cosmo: Cosmology,
        baryons: Baryons | None = None,
        systematics: Systematics | None = None,
        *,
        bins: Sequence[int] | None = None,
    ) -> Array:
        """C_ell in sr, with the shape of ``ell``."""
        return self._evaluate({"ell": ell}, cosmo, baryons, systematics, self._indices(bins, 2))

    def b_kappa(
        self,
        ell1: Any,
        ell2: Any,
        ell3: Any,
        cosmo: Cosmology,
        baryons: Baryons | None = None,
        systematics: Systematics | None = None,
        *,
        bins: Sequence[int] | None = None,
    ) -> Array:
        """B_kappa in sr^2; the multipoles broadcast."""
        points = {"ell1": ell1, "ell2": ell2, "ell3": ell3}
        return self._evaluate(points, cosmo, baryons, systematics, self._indices(bins, 3))

    def _indices(self, bins: Sequence[int] | None, order: int) -> Array:
        bins = (1,) * order if bins is None and self._n_bins == 1 else bins
        if bins is None or len(bins) != order or not set(bins) <= set(range(1, self._n_bins + 1)):
            raise InputError(f"bins must be {order} numbers from 1 to {self._n_bins}, not {bins}")
        return np.array([bins], dtype=np.int32) - 1

    def _evaluate(
        self,
        points: dict[str, Any],
        cosmo: Cosmology,
        baryons: Baryons | None,
        systematics: Systematics | None,
        bins: Array,
    ) -> Array:
        context = (
            Cosmology.expect(cosmo),
            None if baryons is None else Baryons.expect(baryons),
            Systematics.for_bins(systematics, self._n_bins),
            bins,
        )
        return run_pointwise(self._jitted, points, *context, block_sizes=(128,))

    def _trace(self, *arguments: Any) -> tuple[Array, Checks]:
        *ells, cosmo, baryons, systematics, bins = arguments
        universe = tabulate(cosmo)
        epochs, checks = universe.checked_at(self._sight.z)
        chi = comoving_distance(self._sight.z, universe.distances)
        geometry = self._kernels.geometry(universe)
        q, kernel_checks = self._kernels(geometry, systematics)
        checks += epochs.check_scale() + kernel_checks
        if baryons is not None:
            point, response_checks = self._response.prepare(
                self._response.held(self._sight.z), cosmo, baryons
            )
            checks += response_checks

        ks = [(ell[:, None] + 0.5) / chi for ell in ells]
        if len(ells) == 1:
            checks += _MULTIPOLE.check(ells[0])
            spectrum = halofit(jnp.log(ks[0]), epochs, cosmo)
            spectrum *= 1 if baryons is None else self._response.at((ks[0],), point)
        else:
            checks += check_triangles(_MULTIPOLE, *ells) + check_large_scales(epochs, cosmo)
            sides = descending(*ks)
            spectrum = bihalofit_at(sides, epochs, cosmo)
            if baryons is not None:
                spectrum *= self._response.at(sides, point)
                checks += check_shapes(self._response.shapes, sides, self._response.name)
        values = matmul(spectrum, self._sight.weights(chi, geometry, q, bins)[0])
        return values, checks + check_finite("the spectrum", values)
