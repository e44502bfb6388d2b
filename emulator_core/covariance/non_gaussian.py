"""The non-Gaussian and super-sample terms, for a survey much larger than its scales.

The terms are those of Linke et al. (2023, arXiv:2212.04485) for Map3, and of Wielders et al. (2025,
arXiv:2509.20443) for its cross block with second order. Written with the products M_a M_b of
`pair_fields`, their cross spectra G with kappa and their own spectra H, and times the area:

    T, P5, P6:  Sum_haloes n X X', where X is one halo's own statistic
    PB:         Int d^2 q / (2 pi)^2 F u_c (C G + C G), over the three choices of the leg c
    PT + BB:    Int d^2 q / (2 pi)^2 u_c u_c' (C H + G G), over the nine choices of c and c'

G comes from the bispectrum. H is G C^-1 G, the part of the products that follows kappa, plus what
the one-halo trispectrum has beyond its own such part. That is exact for unclustered haloes, has the
response to long modes in the squeezed limit, and keeps the sum positive definite.
"""

from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray
from tqdm import tqdm

from emulator_core.arrays import Floats
from emulator_core.covariance.gaussian import Spectrum, signal_spectra
from emulator_core.covariance.lenses import Lenses
from emulator_core.covariance.pair_fields import PairFields
from emulator_core.datasets.rows import Row
from emulator_core.lensing.filters import ARCMIN, second_order_filters
from emulator_core.lensing.second_order import spectrum_nodes
from emulator_core.numerics import spline_basis

Indices = NDArray[np.intp]

#: dln X / d delta_b of what is not in the one-halo term: for P from Takada & Hu (2013) at a slope
#: of -1.5, and for B the growth term of Chan et al. (2018).
_RESPONSE = {2: 47 / 21 + 0.5, 3: 433 / 126}


class _Values(NamedTuple):
    """The statistics of each halo [row, slice, halo] and of each slice's field [row, slice]."""

    halo: Floats
    whole: Floats

    def response(self, lenses: Lenses, order: int) -> Floats:
        """To each slice's mean density, as [row, slice]."""
        own = self.halo * lenses.number
        return (own * lenses.bias).sum(axis=2) + _RESPONSE[order] * (self.whole - own.sum(axis=2))


class _Second:
    """The rows of second order."""

    def __init__(self, rows: Sequence[Row]) -> None:
        filters = list(dict.fromkeys((row.statistic, row.scales) for row in rows))
        self._ell, measure, values = second_order_filters(filters, accuracy=1)
        self._weights = values * measure
        self._kind = np.array([filters.index((row.statistic, row.scales)) for row in rows])
        self.bins = np.array([row.bins for row in rows]) - 1

    def weights(self, ln_nodes: Floats, offset: float = 0.0) -> Floats:
        """[row, node], to integrate a spline in ln(ell + offset) that is zero outside its nodes."""
        x = np.log(self._ell + offset)
        inside = (ln_nodes[0] <= x) & (x <= ln_nodes[-1])
        return (self._weights[:, inside] @ spline_basis(ln_nodes)(x[inside]))[self._kind]

    def values(self, lenses: Lenses) -> _Values:
        """Int d^2 ell / (2 pi)^2 F times the spectrum."""
        nodes = spectrum_nodes(self._ell, accuracy=1)
        ell, weights = np.exp(nodes) - 0.5, self.weights(nodes, 0.5)
        kernel = lenses.weights[self.bins].prod(axis=1)
        halo = np.inner(weights, lenses.profiles(ell) ** 2) * kernel[..., None]
        return _Values(halo, np.inner(weights, lenses.power(ell)) * kernel)


class _Third(NamedTuple):
    """The rows of Map3. Each is, in three ways, a leg times the pair of its other legs."""

    fields: PairFields
    legs: Indices  # [leg, (bin, radius)]
    pairs: Indices  # [pair, 2], as legs
    leg_of: Indices  # [row, 3]
    pair_of: Indices

    @classmethod
    def of(cls, rows: Sequence[Row], lenses: Lenses) -> Self:
        radii, radius = np.unique([row.scales for row in rows], return_inverse=True)
        both = np.stack([np.array([row.bins for row in rows]) - 1, radius.reshape(-1, 3)], axis=-1)
        legs, leg_of = np.unique(both.reshape(-1, 2), axis=0, return_inverse=True)
        others = np.sort(leg_of.reshape(-1, 3)[:, [[1, 2], [0, 2], [0, 1]]]).reshape(-1, 2)
        pairs, pair_of = np.unique(others, axis=0, return_inverse=True)
        fields = PairFields.of(lenses, radii)
        return cls(fields, legs, pairs, leg_of.reshape(-1, 3), pair_of.reshape(-1, 3))

    def values(self, lenses: Lenses) -> _Values:
        """Int d^2 q / (2 pi)^2 u_c G, averaged over the choices of the leg c."""
        f, (bins, radii) = self.fields, self.legs[self.leg_of].transpose(2, 1, 0)
        halo, whole = (np.inner(f.filters * f.measure, x) for x in (f.product * f.halo, f.cross))
        halo, whole = (sum(x[*np.roll(radii, i, axis=0)] for i in range(3)) for x in (halo, whole))
        kernel = lenses.weights[bins].prod(axis=0) / 3
        return _Values(halo * kernel[..., None], whole * kernel)

    def spectra(self, lenses: Lenses, total: Floats) -> tuple[Floats, Floats]:
        """G[q, pair, bin] and H[q, pair, pair], given C[q, bin, bin] with the noise."""
        f, (bins, radii) = self.fields, self.legs[self.pairs].transpose(2, 1, 0)
        kernel, root = lenses.weights[bins].prod(axis=0), np.sqrt(lenses.number)
        cross = np.einsum("psq,ps,is->qpi", f.cross[*radii], kernel, lenses.weights)
        own = []
        for q, (g, c) in enumerate(zip(cross, total, strict=True)):
            kappa = (lenses.weights[..., None] * f.halo[..., q] * root).reshape(len(c), -1)
            product = (kernel[..., None] * f.product[..., q][*radii] * root).reshape(len(g), -1)
            one_halo, shared = kappa @ kappa.T, product @ kappa.T
            # Where the haloes alone exceed C, their own spectrum takes its place.
            excess, axes = np.linalg.eigh(one_halo - c)
            larger = c + axes * np.maximum(excess, 0) @ axes.T
            rest = product @ product.T - shared @ np.linalg.pinv(larger, hermitian=True) @ shared.T
            own.append(rest + g @ np.linalg.pinv(c, hermitian=True) @ g.T)
        return cross, np.array(own)

    def with_itself(self, total: Floats, cross: Floats, own: Floats) -> Floats:
        """PT + BB."""
        bins, u = self.legs[:, 0], self.fields.filters[self.legs[:, 1]]
        result = np.zeros((len(self.leg_of),) * 2)
        for c in tqdm(range(len(bins)), "Non-Gaussian covariance", delay=3):
            weights = u * u[c] * self.fields.measure
            table = np.tensordot(weights * total[:, bins[c], bins].T, own, 1)
            table += (cross[..., bins].T * weights[:, None]) @ cross[..., bins[c]]
            for row, place in np.argwhere(self.leg_of == c):
                result[row] += table[self.leg_of, self.pair_of[row, place], self.pair_of].sum(
                    axis=1
                )
        return result

    def with_second(self, second: _Second, total: Floats, cross: Floats) -> Floats:
        """PB, as [row of second order, row of Map3]."""
        bins, radii = self.legs[self.leg_of].transpose(2, 0, 1)
        weights, result = (
            second.weights(np.log(self.fields.q)),
            np.zeros((len(second.bins), len(bins))),
        )
        for i, j in np.unique(second.bins, axis=0):
            spectra = sum(
                total[:, bins, a] * cross[:, self.pair_of, b] for a, b in [(i, j), (j, i)]
            )
            rows = (second.bins == (i, j)).all(axis=1)
            result[rows] = weights[rows] @ (spectra * self.fields.filters.T[:, radii]).sum(axis=2)
        return result


def non_gaussian_covariance(
    rows: Sequence[Row], lenses: Lenses, spectrum: Spectrum, area: float, noise: Floats
) -> Floats:
    """What is added to `gaussian_covariance` of the same arguments."""
    two, three = ([i for i, row in enumerate(rows) if len(row.bins) == n] for n in (2, 3))
    result = np.zeros((len(rows), len(rows)))
    halo, response = (
        np.zeros((len(rows), *lenses.number.shape)),
        np.zeros((len(rows), len(lenses.number))),
    )
    second = _Second([rows[i] for i in two]) if two else None
    third = _Third.of([rows[i] for i in three], lenses) if three else None
    for order, index, part in [(2, two, second), (3, three, third)]:
        if part is not None:
            values = part.values(lenses)
            halo[index], response[index] = values.halo, values.response(lenses, order)
    if third is not None:
        total = signal_spectra(spectrum, len(noise), third.fields.q).T + np.diag(noise) * ARCMIN**2
        cross, own = third.spectra(lenses, total)
        result[np.ix_(three, three)] = third.with_itself(total, cross, own)
        if second is not None:
            block = third.with_second(second, total, cross)
            result[np.ix_(two, three)], result[np.ix_(three, two)] = block, block.T
    halo = (halo * np.sqrt(lenses.number)).reshape(len(rows), -1)
    result = (result + halo @ halo.T) / (area * (60 * ARCMIN) ** 2)
    return result + response * lenses.background @ response.T
