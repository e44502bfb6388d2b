"""Third moments of the aperture mass, summed from the shear three-point function.

The aperture mass and its B mode are M = Map + i Mx = -Int d^2x gamma x*^2 exp(-|x|^2 / 2R^2) /
(4 pi R^4). So <M M M>, and the three moments with one M*, are integrals of the function's four
components against kernels (Jarvis et al. 2004; Schneider et al. 2005).
"""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from itertools import product
from typing import Self

import numpy as np
from numpy.typing import NDArray
from scipy import fft, ndimage

from emulator_core._jax.arrays import Floats
from emulator_core.datasets.rows import Row, mean_separation
from emulator_core.errors import InputError
from measurement.galaxies.catalogue import Complexes
from measurement.galaxies.multipoles import at_angles

#: In units of the largest radius, the side at which the complete integral ends.
_REACH = 7.0
#: Its bins have this width in ln s, and even widths below this many of the smallest radius.
_STEP, _KNEE = 0.17, 1.5
#: With fewer triangles than this for each multipole, their number is taken as even in angle.
_FEW_TRIANGLES = 25
#: An angle has no triangles if it has less than this share of the mean.
_EMPTY = 0.02
#: The share of a kernel that may fall where there are no triangles, or past the multipoles.
_MOST_MISSING = 0.01
_KERNEL_BYTES = 3e8
#: -1 for the aperture that is conjugated, in each component.
_SIGNS = np.array([(1, 1, 1), (-1, 1, 1), (1, -1, 1), (1, 1, -1)])


@dataclass(frozen=True)
class Sides:
    """The bins of the two sides, in arcmin.

    Attributes:
        edges: Of the bins.
        centres: Where the kernels are taken.
        measure: [bin, centre]: turns a kernel's values into what stands for Int s ds T.
    """

    edges: Floats
    centres: Floats
    measure: Floats

    @classmethod
    def of_range(cls, given: Sequence[float] | Floats) -> Self:
        """The sums that surveys make, and that the theory models for a ``map3_range``."""
        edges = np.array(given)
        centres = mean_separation(edges[:-1], edges[1:])
        return cls(edges, centres, np.diag(centres**2 * np.diff(np.log(edges))))

    @classmethod
    def complete(cls, radii: Sequence[float]) -> Self:
        """Bins whose sums are the whole integral. They are even in asinh(s / scale).

        A bin holds the mean of the three-point function, which is smoother than the function and
        would give about 2% too little. Taking a 24th of the kernel's second difference from the
        kernel undoes that, to fourth order in the step.
        """
        scale = _KNEE * min(radii)
        count = int(np.ceil(np.arcsinh(_REACH * max(radii) / scale) / _STEP))
        places = scale * np.sinh(_STEP / 2 * np.arange(2 * count + 1))
        edges = places[::2]
        sharpened = ndimage.convolve1d(np.eye(count), np.array([-1, 26, -1]) / 24, mode="reflect")
        return cls(edges, places[1::2], np.diff(edges**2)[:, None] / 2 * sharpened)


def rearranged(row: Row, order: Sequence[int]) -> Row:
    """``row`` with its apertures in another order."""
    bins, scales = tuple(row.bins[i] for i in order), tuple(row.scales[i] for i in order)
    return Row(row.statistic, bins, scales)


def smallest_first(row: Row) -> Row:
    """``row`` with its smallest radius at the vertex, where the kernel is smoothest."""
    first = int(np.argmin(row.scales))
    order = [first, *(i for i in range(3) if i != first)]
    return rearranged(row, order)


def kernels(radii: Sequence[float], s: Floats, t: Floats, phi: Floats) -> Complexes:
    """T[component, ...], such that a moment is Int s ds t dt dphi T Gamma.

    The product of the three filters is a polynomial times a Gaussian in the apertures' centre. With
    q_k the corners from that Gaussian's middle, and v its variance, the integral over the centre
    turns the polynomial into (q1 q2 q3)*^2 for <M M M>, and for <M* M M> into

        (q1 + v d/dc)^2 (q2* + c)^2 (q3* + c)^2 at c = 0.

    Gamma has the projections of `multipoles`.
    """
    turn = np.exp(1j * phi)
    corners = 0.0, s, t * turn
    precisions = 1 / np.square(radii)
    middle = (precisions[1] * corners[1] + precisions[2] * corners[2]) / precisions.sum()
    q = [corner - middle for corner in corners]
    variance = 2 / precisions.sum()
    polynomials = [(q[0] * q[1] * q[2]).conj() ** 2]
    for k in range(3):
        times, plus = (q[k - 1] * q[k - 2]).conj(), (q[k - 1] + q[k - 2]).conj()
        polynomials.append(
            (q[k] * times) ** 2
            + 4 * variance * q[k] * times * plus
            + variance**2 * (2 * plus**2 + 4 * times)
        )
    gaussian = np.exp(-sum(p * np.abs(x) ** 2 for p, x in zip(precisions, q, strict=True)) / 2)
    scale = -2 * np.pi**2 * variance * np.prod(precisions**2 / (4 * np.pi))
    phases = [turn ** (one + 2 * three) for one, _, three in _SIGNS]
    return scale * gaussian * np.array([x * y for x, y in zip(polynomials, phases, strict=True)])


def modes(moments: Complexes) -> Floats:
    """<Map^3>, <Map^2 Mx>, <Map Mx^2> and <Mx^3> on the last axis, from the four complex moments.

    The mixed ones are averaged over which apertures hold Mx.
    """
    factors = np.zeros((4, 4), complex)
    for is_cross in product((False, True), repeat=3):
        factors[:, sum(is_cross)] += np.where(is_cross, -1j * _SIGNS, 1).prod(axis=1)
    return (moments @ factors).real / (4 * np.array([1, 3, 3, 1]))


def binned_kernels(radii: Sequence[float], sides: Sides, phi: Floats) -> Complexes:
    """`kernels` as [component, phi, s, t], with the measure, for angles even over the circle."""
    values = kernels(radii, sides.centres[:, None], sides.centres, phi[:, None, None])
    return sides.measure @ values @ sides.measure.T * (2 * np.pi / len(phi))


def require_triangles(row: Row, kernel: Complexes, is_empty: NDArray[np.bool_]) -> None:
    """Raise if too much of ``kernel`` lies where the catalogue has no triangles."""
    size = np.abs(kernel).sum(axis=0)
    if (missing := size[is_empty].sum() / size.sum()) > _MOST_MISSING:
        raise InputError(
            f"The catalogue has no triangles for {missing:.0%} of the Map3 of bins {row.bins} and "
            f"radii {row.scales}. It is too small or too sparse for those radii."
        )


def _require_orders(radii: Sequence[float], kernel: Complexes, highest: int) -> None:
    """A large aperture at the vertex, beside two small ones, sees fine detail in phi."""
    sizes = np.abs(fft.fft(kernel, axis=1)).sum(axis=(0, 2, 3))
    if sizes[highest + 1 : -highest].sum() > _MOST_MISSING * sizes.sum():
        raise InputError(
            f"Map3 with the radii {radii}, the first at the vertex, needs more than {highest} "
            "multipoles"
        )


def _inverse_counts(total: Complexes, bins: tuple[int, ...], angles: int) -> Floats:
    """One over the weight of the triangles at [phi, s, t], or 0 where there are none."""
    counts = at_angles(total, bins, angles)[4].real
    mean = counts.mean(axis=0)
    counts = np.where(mean < _FEW_TRIANGLES * (2 * total.shape[2] - 1), mean, counts)
    return np.divide(1, counts, out=np.zeros_like(counts), where=counts > _EMPTY * mean.clip(1))


def third_moments(
    rows: Sequence[Row], sides: Sides, patches: Callable[[], Iterable[Complexes]]
) -> Floats:
    """Each patch's part of the `modes`, as [patch, row, mode]. The parts add up to the moments.

    Args:
        rows: Of Map3. The first bin and radius of each belong to the vertex.
        sides: The bins that were measured.
        patches: Gives the `triangle_sums` of each patch, whenever it is called.
    """
    total: Complexes = np.zeros(1, complex)
    for sums in patches():
        total = total + sums
    highest = total.shape[2] - 1
    angles = 4 * (highest + 1)
    phi = 2 * np.pi * (np.arange(angles) + 0.5) / angles
    inverse = {bins: _inverse_counts(total, bins, angles) for bins in {row.bins for row in rows}}
    triples = sorted({row.scales for row in rows})
    at_once = max(int(_KERNEL_BYTES / (64 * angles * len(sides.centres) ** 2)), 1)
    parts: list[dict[Row, Complexes]] = []
    for start in range(0, len(triples), at_once):
        held = {x: binned_kernels(x, sides, phi) for x in triples[start : start + at_once]}
        for radii, kernel in held.items():
            _require_orders(radii, kernel, highest)
        mine = {bins: [x for x in rows if x.bins == bins and x.scales in held] for bins in inverse}
        for row in (x for x in rows if x.scales in held and not inverse[x.bins].all()):
            require_triangles(row, held[row.scales], inverse[row.bins] == 0)
        for number, sums in enumerate(patches()):
            if not start:
                parts.append({})
            for bins in filter(mine.get, mine):
                gamma = (at_angles(sums, bins, angles)[:4] * inverse[bins]).reshape(4, -1).conj()
                for row in mine[bins]:
                    parts[number][row] = np.vecdot(gamma, held[row.scales].reshape(4, -1))
    return modes(np.array([[part[row] for row in rows] for part in parts]))
