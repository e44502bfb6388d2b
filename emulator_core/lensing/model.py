"""From parameters to a survey's data vector."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from numpy.typing import NDArray

from emulator_core.arrays import Array, Floats, is_traced
from emulator_core.baryons.parameters import Baryons
from emulator_core.checks import Checks, Limit, check_finite
from emulator_core.cosmology.background import comoving_distance
from emulator_core.cosmology.bihalofit import check_large_scales
from emulator_core.cosmology.epochs import check_redshift
from emulator_core.cosmology.parameters import Cosmology
from emulator_core.datasets.rows import STATISTICS, Edges, Row, all_rows, check_rows, side_edges
from emulator_core.datasets.sources import Sources
from emulator_core.errors import InputError
from emulator_core.execution import run_checked
from emulator_core.lensing.kernels import Geometry, Kernels, Tables
from emulator_core.lensing.line_of_sight import LineOfSight
from emulator_core.lensing.options import ModelOptions
from emulator_core.lensing.prediction import Layout, Prediction
from emulator_core.lensing.second_order import SecondOrder
from emulator_core.lensing.spectra import AngularSpectra
from emulator_core.lensing.systematics import Systematics
from emulator_core.lensing.third_order import ThirdOrder
from emulator_core.matter import tabulate
from emulator_core.numerics import matmul
from emulator_core.responses.loading import load_response

#: Beyond this accuracy the integrals change by less than 1e-4.
CONVERGED = 3.0
#: The options of a model that are not part of a data set.
MODEL_OPTIONS = tuple(ModelOptions.model_fields)


class Stage(NamedTuple):
    """An unfinished prediction, which a sampler may keep while later parameters change."""

    cosmo: Cosmology
    geometry: Geometry
    chi: dict[int, Array]  # of the redshift nodes of each order, in Mpc/h
    arrays: dict[int, Array]  # likewise, with those nodes on the last axis
    valid: Array
    response: str | None = None


class _Order(NamedTuple):
    """The rows of second or of third order."""

    integral: SecondOrder | ThirdOrder
    sight: LineOfSight
    bins: NDArray[np.intp]  # the distinct combinations, counted from 0
    place: NDArray[np.intp]  # of each row in the flattened [scales, bins]


def _plan(
    rows: Sequence[Row],
    order: int,
    kernels: Kernels,
    accuracy: float,
    nside: int | None,
    map3_range: Edges | None,
) -> _Order:
    # Limber's integrand is symmetric in the bins and the filter in the radii, each on its own.
    # A limited range sets the first radius apart.
    first = int(map3_range is not None)
    keys = [(row.statistic, (*row.scales[:first], *sorted(row.scales[first:]))) for row in rows]
    scales = {key: index for index, key in enumerate(dict.fromkeys(keys))}
    bins, column = np.unique(np.sort([row.bins for row in rows]) - 1, axis=0, return_inverse=True)
    index = np.array([scales[key] for key in keys]) * len(bins) + column.ravel()
    if order == 2:
        second = SecondOrder(list(scales), accuracy, nside)
        return _Order(second, LineOfSight(kernels, second.refinement), bins, index)
    third = ThirdOrder([radii for _, radii in scales], accuracy, nside, map3_range)
    return _Order(third, LineOfSight(kernels, accuracy), bins, index)


class LensingModel:
    """Weak-lensing statistics on the flat sky in the Limber approximation.

    Everything that depends only on the survey is computed here, once. All scales are in arcmin.

    Args:
        sources: The source bins. Every combination of them is predicted.
        xi_kappa: The edges of the angular bins, over whose area xi_kappa is averaged.
        xi_plus: Likewise for xi+.
        xi_minus: Likewise for xi-.
        map2: The aperture radii of Map2.
        map3: The aperture radii of Map3; all triples are predicted.
        rows: Exactly the values to predict, instead of the five options above.
        nside: For statistics measured on HEALPix maps, applies their pixel window.
        map3_range: For Map3 summed from a shear three-point function, the edges of the bins of the
            two sides at its vertex, whose radius is a row's first. None is the complete integral.
        map3_nside: In place of ``nside`` for Map3.
        options: Those of `ModelOptions`: ``response``, ``accuracy`` and ``beyond_range``. The last
            matters if over 1% of a bin's sources lie past the response's last redshift. Lenses end
            at z = 5 either way.
    """

    #: Of an emulator: the covariance of its own errors, and the range of its parameters.
    error_covariance: Floats | float = 0.0
    limits: tuple[Limit, ...] = ()

    def __init__(
        self,
        sources: Sources,
        *,
        xi_kappa: Any = None,
        xi_plus: Any = None,
        xi_minus: Any = None,
        map2: Any = None,
        map3: Any = None,
        rows: Sequence[Row] | None = None,
        nside: int | None = None,
        map3_range: Any = None,
        map3_nside: int | None = None,
        **options: object,
    ) -> None:
        if not isinstance(sources, Sources):
            raise InputError(f"Expected Sources, not {type(sources).__name__}")
        given = ModelOptions.of(options)
        accuracy = given.accuracy
        scales = dict(zip(STATISTICS, (xi_kappa, xi_plus, xi_minus, map2, map3), strict=True))
        if rows is not None and any(value is not None for value in scales.values()):
            raise InputError("Give either rows or the scales of the statistics, not both")
        self.sources, self.accuracy, self.response = (
            sources,
            accuracy,
            load_response(given.response),
        )
        self.nside, self.map3_range = nside, side_edges(map3_range)
        self.map3_nside = nside if map3_nside is None else map3_nside
        self.rows = all_rows(sources.n_bins, scales) if rows is None else tuple(rows)
        check_rows(self.rows, sources.n_bins)

        self._hold = given.hold
        self._kernels = Kernels(sources, self.response.redshifts, accuracy, hold=self._hold)
        orders = np.array([len(row.bins) for row in self.rows])
        self._orders = {
            order: _plan(
                [row for row in self.rows if len(row.bins) == order],
                order,
                self._kernels,
                accuracy,
                self.map3_nside if order == 3 else nside,
                self.map3_range,
            )
            for order in np.unique(orders).tolist()
        }
        self._layout = Layout(self.rows)
        self._position = np.argsort(np.argsort(orders, kind="stable"))
        self._gravity = jax.jit(self._trace_gravity)
        self._correct = jax.jit(self._trace_correct)
        self._project = jax.jit(self._trace_project)

    @property
    def z_max(self) -> float:
        """The redshift that a `LinearTable` must reach."""
        return self._kernels.top**2

    def survey(self) -> dict[str, Any]:
        """What a data set of these values records: the sources, rows, pixels and range."""
        map3_nside = None if self.map3_nside == self.nside else self.map3_nside
        names = ("sources", "rows", "nside", "map3_range")
        return {name: getattr(self, name) for name in names} | {"map3_nside": map3_nside}

    def describe(self) -> str:
        """The physics and the conventions in one line, for a log."""
        parts = ["Halofit and BiHalofit" if 3 in self._orders else "Halofit"]
        parts.append(f"any baryons from the {self.response.name} response")
        if 2 in self._orders and self.nside:
            parts.append(f"pixels of nside {self.nside}")
        if 3 in self._orders:
            edges = self.map3_range
            extent = f"sides from {edges[0]:.3g} to {edges[-1]:.3g} arcmin" if edges else "complete"
            pixels = f", on pixels of nside {self.map3_nside}" if self.map3_nside else ""
            parts.append(f"Map3: {extent}{pixels}")
        return "; ".join([*parts, f"{self.sources.n_bins} source bin(s)"])

    @cached_property
    def spectra(self) -> AngularSpectra:
        """C_ell and B_kappa of the same sources at any multipoles."""
        return AngularSpectra(self.sources, self.response, self.accuracy, hold=self._hold)

    def slices(
        self, cosmo: Cosmology, systematics: Systematics | None, count: int
    ) -> tuple[Floats, ...]:
        """z, chi and the depth in Mpc/h of ``count`` slices, and the mean kernels [bin, slice]."""
        given = Systematics.for_bins(systematics, self.sources.n_bins)
        (chi, q), _ = run_checked(jax.jit(self._trace_kernels), Cosmology.expect(cosmo), given)
        cells = self._kernels.cells
        ends = np.linspace(0, cells, count + 1).astype(int)
        depths, middles = np.diff(chi[::2])[:cells], ends[1:] + ends[:-1]
        depth, weighted = (np.add.reduceat(x, ends[:-1], axis=-1) for x in (depths, q * depths))
        return self.z_max * (middles / (2 * cells)) ** 2, chi[middles], depth, weighted / depth

    def _trace_kernels(self, cosmo: Cosmology, systematics: Systematics) -> tuple[Any, Checks]:
        geometry = self._kernels.geometry(tabulate(cosmo))
        q, checks = self._kernels(geometry, systematics)
        return (geometry.chi, q), checks

    def require_response(self) -> None:
        """Raise unless the response has all that these statistics need to include baryons."""
        for n, order in self._orders.items():
            self.response.require("S" if n == 2 else "R")
            if n == 3:
                self.response.require_all_shapes()
            if self.response.redshifts.low > order.sight.z[0]:
                raise InputError(f"Lenses start at z = 0, but {self.response.name} does not")

    def predict(
        self,
        cosmo: Cosmology,
        baryons: Baryons | None = None,
        systematics: Systematics | None = None,
    ) -> Prediction:
        """The statistics; ``baryons=None`` is gravity only. Works under jit, grad and vmap."""
        return self.project(self.correct(self.gravity(cosmo), baryons), systematics)

    def gravity(self, cosmo: Cosmology) -> Stage:
        """The first and slowest step of `predict`: Halofit and BiHalofit at all nodes."""
        (geometry, chi, spectra), checks = run_checked(self._gravity, Cosmology.expect(cosmo))
        return Stage(cosmo, geometry, chi, spectra, checks.valid)

    def correct(self, gravity: Stage, baryons: Baryons | None) -> Stage:
        """The second step: apply S and R, and integrate over the multipoles."""
        feedback = None if baryons is None else (gravity.cosmo, Baryons.expect(baryons))
        arrays, checks = run_checked(self._correct, gravity.chi, gravity.arrays, feedback)
        name = None if baryons is None else self.response.name
        return gravity._replace(arrays=arrays, valid=gravity.valid & checks.valid, response=name)

    def project(
        self,
        corrected: Stage,
        systematics: Systematics | None = None,
        sources: Sources | None = None,
    ) -> Prediction:
        """The last step: integrate along the line of sight.

        ``sources`` replaces the model's own, for a pipeline that alters n(z) at every step.
        """
        if sources is not None and sources.n_bins != self.sources.n_bins:
            raise InputError(f"n(z) has {sources.n_bins} bins, and the data {self.sources.n_bins}")
        tables = sources and self._kernels.tabulate(sources)
        systematics = Systematics.for_bins(systematics, self.sources.n_bins)
        vector, checks = run_checked(self._project, *corrected[1:4], systematics, tables)
        valid = corrected.valid & checks.valid
        if is_traced(valid):
            vector = jnp.where(valid, vector, jnp.nan)
        return Prediction(vector, valid, self._layout, corrected.response)

    def _trace_gravity(self, cosmo: Cosmology) -> tuple[Any, Checks]:
        universe = tabulate(cosmo)
        chi, spectra, checks = {}, {}, universe.checks
        for n, order in self._orders.items():
            z = order.sight.z
            epochs, chi[n] = universe.at(z), comoving_distance(z, universe.distances)
            spectra[n] = order.integral.gravity(chi[n], epochs, cosmo)
            checks += check_redshift(z[-1], cosmo) + epochs.check_scale()
            checks += check_large_scales(epochs, cosmo) if n == 3 else Checks.none()
        return (self._kernels.geometry(universe), chi, spectra), checks

    def _trace_correct(
        self,
        chi: dict[int, Array],
        spectra: dict[int, Array],
        feedback: tuple[Cosmology, Baryons] | None,
    ) -> tuple[dict[int, Array], Checks]:
        integrals: dict[int, Array] = {}
        checks = Checks.none()
        if feedback is not None:
            self.require_response()
        for n, order in self._orders.items():
            spectrum = spectra[n]
            if feedback is not None:
                point, in_range = self.response.prepare(
                    self.response.held(order.sight.z), *feedback
                )
                spectrum *= order.integral.correction(chi[n], self.response, point)
                checks += in_range
            integrals[n] = order.integral.integrate(spectrum)
        return integrals, checks

    def _trace_project(
        self,
        geometry: Geometry,
        chi: dict[int, Array],
        integrals: dict[int, Array],
        systematics: Systematics,
        tables: Tables | None,
    ) -> tuple[Array, Checks]:
        q, checks = self._kernels(geometry, systematics, tables)
        parts = []
        for n, order in self._orders.items():
            weights = order.sight.weights(chi[n], geometry, q, order.bins)
            parts.append(matmul(integrals[n], weights.T).ravel()[order.place])
        vector = jnp.concatenate(parts)[self._position]
        return vector, checks + check_finite("the data vector", vector)
