"""The three traced steps from a cosmology to projected statistics.

A statistic is a sum of terms. Each is a spectrum, integrated over multipoles with fixed weights and
along the line of sight with a product of kernels (Eqs. 14-18 of the paper). The first term's
spectrum is P or B times the baryons' S or R; systematics may add others.
"""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import NamedTuple

from emulator_core._jax.arrays import Array
from emulator_core._jax.checks import Checks
from emulator_core._jax.numerics import matmul
from emulator_core.baryons.parameters import Baryons
from emulator_core.baryons.responses.base import Response, Values
from emulator_core.cosmology.background import comoving_distance
from emulator_core.cosmology.host import refuse_second_feedback
from emulator_core.cosmology.parameters import Cosmology
from emulator_core.cosmology.universe import Universe, tabulate
from emulator_core.gravity import Gravity
from emulator_core.lensing.kernels import Geometry, Kernels, Tables
from emulator_core.lensing.line_of_sight import LineOfSight
from emulator_core.lensing.systematics import MATTER, Systematics
from emulator_core.triangles import Waves


class Nodes(ABC):
    """The multipoles, or triangles of them, at which a spectrum is evaluated.

    Attributes:
        order: 2 for P, or 3 for B.
    """

    order: int

    @abstractmethod
    def waves(self, chi: Array) -> Waves:
        """k = (ell + 1/2) / chi in h/Mpc as [node, z], of the one or three descending sides."""

    @abstractmethod
    def integrate(self, spectrum: Array) -> Array:
        """From [node, z] to [value, z]."""

    def gravity(self, chi: Array, gravity: Gravity) -> Array:
        """P or B as [node, z]."""
        return gravity.spectrum(self.waves(chi))

    def correction(self, chi: Array, response: Response, values: Values) -> Array:
        """S or R as [node, z]."""
        return response.at(self.waves(chi), values)


class Integral(NamedTuple):
    """The values of one order, for the combinations ``bins[combination, leg]`` counted from 0."""

    nodes: Nodes
    sight: LineOfSight
    bins: Array


class Arrays(NamedTuple):
    """What one step hands to the next, with an entry of each list for each `Integral`."""

    geometry: Geometry
    chi: list[Array]  # of the redshift nodes, in Mpc/h
    spectra: list[Array]  # with those nodes on the last axis


class Limber(NamedTuple):
    """What the steps depend on, besides the parameters."""

    kernels: Kernels
    gravity: type[Gravity]
    response: Response
    integrals: Sequence[Integral]

    def _gravities(self, universe: Universe) -> list[Gravity]:
        tables = self.gravity.tabulate(universe)
        return [self.gravity(universe, x.sight.z, tables) for x in self.integrals]

    def first(self, cosmo: Cosmology) -> tuple[Arrays, Checks]:
        """The distances, and the gravity-only spectra at all nodes."""
        universe, checks = tabulate(cosmo), Checks.none()
        arrays = Arrays(self.kernels.geometry(universe), [], [])
        for (nodes, sight, _), gravity in zip(
            self.integrals, self._gravities(universe), strict=True
        ):
            arrays.chi.append(comoving_distance(sight.z, universe.distances))
            arrays.spectra.append(nodes.gravity(arrays.chi[-1], gravity))
            checks += gravity.checks(nodes.order)
        return arrays, checks

    def second(
        self, chi: list[Array], spectra: list[Array], feedback: tuple[Cosmology, Baryons] | None
    ) -> tuple[list[Array], Checks]:
        """Apply S and R, and integrate over the multipoles."""
        if feedback is not None:
            refuse_second_feedback(feedback[0])
        results, checks = [], Checks.none()
        for (nodes, sight, _), distances, spectrum in zip(
            self.integrals, chi, spectra, strict=True
        ):
            if feedback is not None:
                values, in_range = self.response.prepare(self.response.held(sight.z), *feedback)
                spectrum = spectrum * nodes.correction(distances, self.response, values)
                checks += in_range
            results.append(nodes.integrate(spectrum))
        return results, checks

    def third(
        self, arrays: Arrays, cosmo: Cosmology, systematics: Systematics, tables: Tables | None
    ) -> tuple[list[Array], Checks]:
        """Integrate along the line of sight and sum the terms, as [value, combination]."""
        kernels, checks = self.kernels(arrays.geometry, systematics, tables)
        others = [term for effect in systematics.effects() for term in effect.terms]
        gravities = self._gravities(tabulate(cosmo)) if others else []
        results: list[Array] = []
        for index, (nodes, sight, bins) in enumerate(self.integrals):
            chi = arrays.chi[index]
            terms = [((MATTER,) * nodes.order, arrays.spectra[index])]
            for fields, spectrum in others:
                if len(fields) == nodes.order:
                    integral = nodes.integrate(spectrum(nodes.waves(chi), gravities[index]))
                    terms.append((fields, integral))
                    checks += sight.check_falling(chi, integral, nodes.order)
            parts = [
                matmul(integral, sight.weights(chi, arrays.geometry, kernels, fields, bins).T)
                for fields, integral in terms
            ]
            results.append(sum(parts[1:], parts[0]))
        return results, checks
