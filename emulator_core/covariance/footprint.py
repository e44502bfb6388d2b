"""What the covariance needs to know of a survey's mask, weights and noise.

An estimator sums w w' kappa kappa' over pairs, or likewise over triplets, and divides by the sum of
the weights. Its variance has, at each point, either the signal with the weight W^2 or the noise
V = W^2 sigma^2. With W and V scaled to a mean of 1, and A for either of W^2 and V,

    <A A'>(theta) / <W W'>(theta)^2

is the factor on the variance that an endless, even survey of the same area would have. The two
copies of a point of the signal lie a distance r apart, which multiplies its xi(r) by

    h(r) = <W W W>(r, r, r) / <W W^2>(r).

That is exact for pure noise, and right to first order in the length of a survey's edge.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.interpolate import PchipInterpolator, RegularGridInterpolator
from scipy.special import j1

from emulator_core._jax.arrays import Floats
from emulator_core.statistics.filters import ARCMIN

#: What is at a point: the indices of the axes called "kind".
SIGNAL, NOISE = 0, 1
#: As a source bin, the mean of all bins' maps.
MEAN = -1


def positive_part(spectra: Floats) -> Floats:
    """The nearest matrices [i, j, ...] that have no negative variance."""
    values, axes = np.linalg.eigh(np.moveaxis(spectra, (0, 1), (-2, -1)))
    return np.moveaxis(axes * np.maximum(values, 0)[..., None, :] @ axes.mT, (-2, -1), (0, 1))


@dataclass(frozen=True, eq=False)
class Counts:
    """Ratios of weighted pair and triplet counts. An axis of bins has `MEAN` last.

    Attributes:
        separations: In arcmin. Every table is constant beyond their ends.
        pairs: <A A'> / <W W'>^2 as [kind, kind, bin, bin, separation].
        triplets: <A A' A''> / <W W' W''>^2 with both sides at a vertex equal to the separation, as
            [kind, kind, kind, bin, bin, bin, separation].
        triangles: The same for the mean maps and any two sides, as [kind, kind, kind, side, side].
        link: h as [bin, bin, separation].
        grain: h^2 / <W^2 W^2>, which falls with holes and uneven weights but not with an edge.
        uptake: The spectra in sr of W^2 and V as a third point sees them, at the multipole
            1.31 / separation. It is [kind, kind, the third point's kind, separation].
        local: The separation in arcmin beyond which most pairs reach out of the survey.
    """

    separations: Floats
    pairs: Floats
    triplets: Floats
    triangles: Floats
    link: Floats
    grain: Floats
    uptake: Floats
    local: float

    @classmethod
    def even(cls, n_bins: int) -> Self:
        """Of a survey without an edge, holes or weights."""
        bins = n_bins + 1
        return cls(
            separations=np.array([1.0, 2.0]),
            pairs=np.ones((2, 2, bins, bins, 2)),
            triplets=np.ones((2, 2, 2, bins, bins, bins, 2)),
            triangles=np.ones((2, 2, 2, 2, 2)),
            link=np.ones((bins, bins, 2)),
            grain=np.ones(2),
            uptake=np.zeros((2, 2, 2, 2)),
            local=np.inf,
        )

    def _held(self, separation: Floats | float) -> Floats:
        return np.log(np.clip(separation, self.separations[0], self.separations[-1]))

    def at(self, table: Floats, separation: Floats | float) -> Floats:
        """``table`` with its last axis replaced by those of ``separation`` in arcmin."""
        return PchipInterpolator(np.log(self.separations), table, axis=-1)(self._held(separation))

    def for_triangles(self, near: Floats, far: Floats) -> Floats:
        """`triangles` as [kind, kind, kind, triangle]; the third point is the ``far`` one."""
        table = np.moveaxis(np.log(self.triangles), (3, 4), (0, 1))
        values = RegularGridInterpolator((np.log(self.separations),) * 2, table)
        return np.moveaxis(np.exp(values((self._held(near), self._held(far)))), 0, -1)

    def for_haloes(self, order: int, separation: Floats) -> Floats:
        """The factor on a term of ``order`` 2 or 3 whose points all lie about ``separation`` apart.

        It is [kind, separation], for the kind of one point; the others are of the signal.
        """
        separation = np.minimum(separation, self.local)
        link = self.at(self.link[MEAN, MEAN], separation)
        if order == 2:
            counts = self.pairs[:, SIGNAL, MEAN, MEAN]
        else:
            counts = self.triplets[:, SIGNAL, SIGNAL, MEAN, MEAN, MEAN]
        return self.at(counts, separation) * np.array([link**order, link ** (order - 1)])


@dataclass(frozen=True, eq=False)
class Footprint:
    """Where a survey has data, with what weight and with how much noise.

    `measurement.footprints` makes one from maps or from galaxies.

    Attributes:
        area: In deg^2.
        noise: sigma_e^2 / n_eff of each source bin in arcmin^2, with sigma_e per component.
        counts: How the pairs and triplets differ from those of an even survey.
        multipoles: Those of ``window``.
        window: The variance of a field's mean over the survey is window @ C(multipoles).
        is_shear: Whether the statistics are measured on the shear, or else on the convergence.
        has_self_pairs: Whether Map3 is a product of maps, and so pairs a pixel with itself.
        is_disc: Whether nothing is known but the area and the noise.
    """

    area: float
    noise: Floats
    counts: Counts
    multipoles: Floats
    window: Floats
    is_shear: bool = True
    has_self_pairs: bool = False
    is_disc: bool = False

    @classmethod
    def disc(cls, area: float, noise: Floats) -> Self:
        """An even, round survey that is much larger than its scales."""
        ln_x, step = np.linspace(np.log(1e-3), np.log(100), 1000, retstep=True)
        x = np.exp(ln_x)
        radius = 60 * ARCMIN * np.sqrt(area / np.pi)
        window = step * (2 * j1(x) / radius) ** 2 / (2 * np.pi)
        return cls(area, noise, Counts.even(len(noise)), x / radius, window, is_disc=True)

    @property
    def steradians(self) -> float:
        """The area."""
        return self.area * (60 * ARCMIN) ** 2
