"""The filter of a Map3 that is summed from a binned shear three-point function.

Surveys bin the function by the two sides s and t at one vertex and the angle between them, and sum
it against the kernels of Jarvis et al. (2004) and Schneider et al. (2005):

    Map3 = Re(<M M M> + <M* M M> + <M M* M> + <M M M*>) / 4

Those kernels are the Fourier transforms of F = u1 u2 u3 exp(-2 i Sum +-beta), where beta is the
direction of each multipole and the sign is negative for M*. So the estimator takes F to real space,
keeps the bins that it has, and returns. In multipoles of the angle psi between ell2 and ell3, as in
Sugiyama et al. (2024, arXiv:2407.01798), both ways are Hankel transforms:

    T_m(s, t) = Int ell2 dell2 ell3 dell3 F_m(ell2, ell3) J_(n - m)(ell2 s) J_m(ell3 t)
    F'_m(ell2, ell3) = Sum_bins s^2 dln s t^2 dln t T_m(s, t) <J_(n - m)(ell2 s)> <J_m(ell3 t)>

Here n = 2 Sum +-1. T is taken at each bin's mean side, and <> averages over its area, as the
measured function does. With bins that are fine and cover all sides, F' is F.
"""

from collections.abc import Iterator, Sequence
from functools import cached_property

import numpy as np
from numpy.typing import NDArray
from scipy import fft, ndimage
from scipy.interpolate import CubicSpline
from scipy.special import jv

from emulator_core._jax.arrays import Floats
from emulator_core._jax.numerics import gauss_legendre
from emulator_core.datasets.rows import mean_separation
from emulator_core.statistics.filters import ARCMIN, aperture_filter

_SIGNS = ((1, 1, 1), (-1, 1, 1), (1, -1, 1), (1, 1, -1))
#: The kernels end at this many radii, and the filters at this radius times ell.
_REACH, _BAND = 10.0, 5.5
#: At a refinement of 1: the highest multipole of psi; the ell s around which a bin's oscillation is
#: faded out, which blurs the function by far less than a bin; and the table's step in ln ell.
_ORDERS, _FADE, _STEP = 24, 40.0, 0.03
_MARGIN = 8


def refinement_for(radii: Sequence[float]) -> float:
    """A small aperture beside a large one gives finer detail."""
    return max(1.0, max(radii) / min(radii) / 2.5)


def multipole_range(radii: Sequence[float], edges: Sequence[float]) -> tuple[float, float]:
    """The longest sides, in multipoles, to which the estimator responds."""
    widest, narrowest = min(edges[-1], _REACH * max(radii)), max(edges[0], min(radii) / 3)
    return 0.4 / (widest * ARCMIN), 1.4 * _FADE * refinement_for(radii) / (narrowest * ARCMIN)


def _vertex_phase(
    second: Floats, third: Floats, psi: Floats
) -> tuple[Floats, NDArray[np.complex128]]:
    """ell1, and exp(2 i beta1) when ell2 lies along the axis."""
    total = second + third * np.exp(1j * psi)
    return np.abs(total), np.exp(2j * np.angle(total))


class RangeFilter:
    """What takes the place of u1 u2 u3 in Eq. 22 of the paper.

    Args:
        radii: In arcmin; the first belongs to the vertex.
        edges: Of the bins of both sides, in arcmin.
        ell_range: The multipoles at which it will be asked.
    """

    def __init__(
        self, radii: Sequence[float], edges: Sequence[float], ell_range: tuple[float, float]
    ) -> None:
        self._radii, self._refinement = radii, refinement_for(radii)
        self._highest = int(_ORDERS * self._refinement)
        kept = int(np.searchsorted(edges, _REACH * max(radii))) + 1
        self._edges = np.array(edges[: max(kept, 2)]) * ARCMIN
        self._sides = mean_separation(self._edges[:-1], self._edges[1:])
        self._steps = _STEP / self._refinement, np.pi / (2 * self._highest + 16)
        # Below a twentieth of the range, the filter no longer changes with a short side.
        low, high = np.log(ell_range[0] / 20), np.log(ell_range[1])
        self._ln_ell = np.arange(low, high + _MARGIN * self._steps[0], self._steps[0])

    def _terms(self) -> Iterator[NDArray[np.complex64]]:
        """The spline over [ell2, ell3, psi] of each of the four terms, less the vertex's phase."""
        psi = np.arange(-_MARGIN, np.pi / self._steps[1] + _MARGIN) * self._steps[1]
        m = np.arange(-self._highest, self._highest + 1)
        # The table is a sum of products, so its spline is that of each factor.
        bessel = ndimage.spline_filter1d(self._bin_averages(), axis=1)
        for signs, kernels in zip(_SIGNS, self._kernels(), strict=True):
            harmonics = bessel[np.abs(2 * sum(signs) - m)] @ kernels @ bessel[np.abs(m)].mT
            # Only the real part counts, so the term with the vertex's M* is conjugated.
            waves = np.exp(-1j * signs[0] * np.outer(m - 2 * signs[2], psi)) / len(_SIGNS)
            parts = ndimage.spline_filter1d(waves, output=np.complex64).view(np.float32)
            yield np.tensordot(harmonics.astype(np.float32), parts, (0, 0)).view(np.complex64)

    @cached_property
    def _table(self) -> NDArray[np.complex64]:
        """Their sum."""
        return np.asarray(sum(self._terms()))

    def _kernels(self) -> Floats:
        """T as [signs, m, s, t]. The sign of a J of negative order cancels on the way back."""
        m, count = np.arange(-self._highest, self._highest + 1), 4 * self._highest
        psi, transforms, ells = 2 * np.pi * np.arange(count) / count, [], []
        for radius in self._radii[1:]:
            top = _BAND / (radius * ARCMIN)
            ell, weights = gauss_legendre(0, top, int(40 + 0.6 * top * self._sides[-1]))
            orders = np.arange(self._highest + 7)[:, None, None]
            scale = ell * weights * aperture_filter(radius, ell)
            transforms.append(jv(orders, np.outer(self._sides, ell)) * scale)
            ells.append(ell)
        multipoles = np.empty((len(_SIGNS), len(m), *map(len, ells)))
        for row, second in enumerate(ells[0]):
            first, phase = _vertex_phase(second, ells[1][:, None], psi)
            for place, (one, _, three) in enumerate(_SIGNS):
                f = aperture_filter(self._radii[0], first) * phase**-one * np.exp(-2j * three * psi)
                multipoles[place, :, row] = fft.ifft(f)[:, m].real.T
        left = transforms[0][np.abs(2 * np.sum(_SIGNS, axis=1)[:, None] - m)]
        return left @ multipoles @ transforms[1][np.abs(m)].mT

    def _bin_averages(self) -> Floats:
        """s^2 dln s <J_k(ell s)> as [k, ell, bin]."""
        fade, ell = _FADE * self._refinement, np.exp(self._ln_ell)[:, None]
        x = np.arange(0, 2.5 * fade * (self._edges[1:] / self._edges[:-1]).max(), 0.1)
        integrals = CubicSpline(x, x * jv(np.arange(self._highest + 7)[:, None], x), axis=1)
        within = integrals.antiderivative()(np.minimum(ell * self._edges, x[-1]))
        averages = 2 * np.diff(within) / np.diff((ell * self._edges) ** 2)
        faded = np.exp(
            -((ell * np.maximum(self._sides, min(self._radii) * ARCMIN / 3) / fade) ** 6)
        )
        return averages * faded * self._sides**2 * np.diff(np.log(self._edges))

    def _look_up(
        self, table: NDArray[np.complex64], first: Floats, second: Floats, third: Floats
    ) -> NDArray[np.complex128]:
        psi = np.arccos(np.clip((first**2 - second**2 - third**2) / (2 * second * third), -1, 1))
        places = [
            np.maximum(np.log(x) - self._ln_ell[0], 0) / self._steps[0] for x in (second, third)
        ]
        places.append(psi / self._steps[1] + _MARGIN)
        values = ndimage.map_coordinates(table, places, prefilter=False, mode="mirror")
        return values * _vertex_phase(second, third, psi)[1]

    def __call__(self, first: Floats, second: Floats, third: Floats) -> Floats:
        """At closed triangles of multipoles, of which ``first`` belongs to the vertex."""
        return self._look_up(self._table, first, second, third).real

    def with_b_modes(self, first: Floats, second: Floats, third: Floats) -> Floats:
        """The filter for E or B modes on each leg, as [E or B, E or B, E or B, *first.shape].

        M takes up E + iB, and M* takes up E - iB. The triangle is the one that turns left.
        """
        result = np.zeros((2, 2, 2, *first.shape))
        for signs, table in zip(_SIGNS, self._terms(), strict=True):
            values = self._look_up(table, first, second, third)
            modes = [[1, 1j * signs[0] * sign] for sign in signs]
            result += np.einsum("a,b,c,...->abc...", *modes, values).real
        return result
