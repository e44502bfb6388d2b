"""Aperture-mass maps and their moments (Eqs. 19-22 of the paper), on HEALPix maps."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from tqdm import tqdm

from emulator_core.arrays import Floats, Whole, finite_floats, positive_number
from emulator_core.datasets.rows import Row, all_rows
from emulator_core.errors import InputError
from emulator_core.lensing.filters import ARCMIN, aperture_filter
from emulator_core.optional import require
from measurement.memory import memory_budget
from measurement.pairing import Pairing
from measurement.sky.footprint import MAX_MASKED, Footprint
from measurement.sky.harmonics import Rings
from measurement.sky.maps import Sky, pixel_size
from measurement.sky.patches import equal_area_patches

#: A filter ends at this radius times ell, where it has fallen to 3e-4 of its peak.
_BAND_LIMIT = 4.8
#: In pixels. A smaller filter does not end within the map's 3 nside multipoles.
_SMALLEST_RADIUS = 1.6
_LARGEST_BAND, _PIXELS_PER_PRODUCT = 2e9, 8192


def require_resolved(radius: float, nside: int) -> None:
    """Raise unless pixels of ``nside`` resolve a filter of ``radius`` in arcmin."""
    if not radius >= _SMALLEST_RADIUS * pixel_size(nside):
        raise InputError(
            f"Pixels of {pixel_size(nside):.3g} arcmin (nside {nside}) cannot resolve the radius "
            f"{radius:g} arcmin; the smallest is {_SMALLEST_RADIUS * pixel_size(nside):.3g}"
        )


class _Filtered:
    """The aperture masses of every source bin at ``radii``, ready to be drawn on any rings."""

    def __init__(self, sky: Sky, radii: Floats, max_masked: float) -> None:
        require_resolved(radii.min(), sky.nside)
        self._radii, self._windows = radii, []
        for radius in radii:
            ell = np.arange(int(_BAND_LIMIT / (radius * ARCMIN)) + 1.0)
            window = aperture_filter(radius, ell)
            if sky.is_shear:
                window[2:] *= np.sqrt((ell * (ell + 1))[2:] / ((ell + 2) * (ell - 1))[2:])
                window[:2] = 0
            self._windows.append(window)
        lmax, whole = max(map(len, self._windows)) - 1, Rings(sky.nside)
        self._alms = [whole.analyse(components, lmax) for components in sky.fields]
        self._footprint = None if sky.seen is None else Footprint(sky, lmax, max_masked)

    def white_noise(self) -> Floats:
        """Map2 at each radius for a noise spectrum of 1 arcmin^2."""
        sums = [(2 * np.arange(len(x)) + 1) @ x**2 for x in self._windows]
        return np.array(sums) * ARCMIN**2 / (4 * np.pi)

    def draw(self, rings: Rings, legs: Whole, out: NDArray[np.float32]) -> list[Any] | None:
        """Fill ``out`` for the (bin, radius) indices ``legs``; give each radius's `Apertures`."""
        for (source, radius), row in zip(legs, out, strict=True):
            rings.synthesise(self._alms[source].filtered(self._windows[radius]), row)
        if self._footprint is None:
            return None
        apertures = [self._footprint.apertures(rings, radius) for radius in self._radii]
        for radius, row in zip(legs[:, 1], out, strict=True):
            row *= apertures[radius].gain
        return apertures


def _triple_sums(fields: Sequence[NDArray[Any]], triples: Whole, members: Sequence[Any]) -> Floats:
    """The sums of the products ``triples`` of ``fields`` over each patch's ``members``."""
    pairing = Pairing.of(triples)
    totals = np.zeros((len(members), pairing.pairs.shape[1], len(fields)))
    for total, pixels in zip(totals, members, strict=True):
        for start in range(0, len(pixels), _PIXELS_PER_PRODUCT):
            some = pixels[start : start + _PIXELS_PER_PRODUCT]
            chosen = slice(some.start, some.stop) if isinstance(some, range) else some
            block = np.array([field[chosen] for field in fields], np.float32)
            total += (block[pairing.pairs[0]] * block[pairing.pairs[1]]) @ block.T
    return totals[:, pairing.pair, pairing.third]


def _members(labels: NDArray[np.int16], count: int) -> list[Whole]:
    order = np.argsort(labels, kind="stable")
    return np.split(order, np.cumsum(np.bincount(labels + 1, minlength=count + 1))[:-1])[1:]


def moments(
    sky: Sky,
    rows: Sequence[Row],
    labels: NDArray[np.int16] | None,
    noise: Floats,
    max_masked: float = MAX_MASKED,
) -> Floats:
    """Map2 and Map3 as [patch, row], with the bias of ``noise[bin]`` in arcmin^2 removed.

    The filters see the whole map, and each aperture counts for the patch of its centre. So the
    edges between patches lose nothing and bias nothing.
    """
    radii = np.unique([radius for row in rows for radius in row.scales])
    factors = [
        list(zip(np.array(row.bins) - 1, radii.searchsorted(row.scales * 3), strict=False))
        for row in rows
    ]
    legs = sorted({leg for row in factors for leg in row})
    # Map2's third factor is a field of ones, which comes last.
    triples = np.sort([[*map(legs.index, row), len(legs)][:3] for row in factors])
    radius = np.append(np.array(legs)[:, 1], len(radii))[triples]
    is_variance = (triples[:, 0] == triples[:, 1]) & (triples[:, 2] == len(legs))
    filtered, patches = _Filtered(sky, radii, max_masked), 1 if labels is None else labels.max() + 1
    white = (
        noise[np.array(legs)[triples[:, 0], 0]] * filtered.white_noise()[radius[:, 0]]
    ) * is_variance

    sums, counts = np.zeros((2, patches, len(rows)))
    size = 4.0 * sky.fields.shape[-1] * (len(legs) + 3 * len(radii) * (sky.seen is not None) + 3)
    bands = int(np.ceil(size / min(_LARGEST_BAND, memory_budget(None) / 2)))
    for rings in tqdm(Rings(sky.nside).bands(bands), "Aperture masses", bands, delay=3):
        fields = np.empty((len(legs), rings.size), np.float32)
        apertures, ones = (
            filtered.draw(rings, np.array(legs), fields),
            np.broadcast_to(True, rings.size),
        )
        members = [range(rings.size)] if labels is None else _members(rings.pixels(labels), patches)
        sums += _triple_sums([*fields, ones], triples, members)
        if apertures is None:
            used = noisy = np.array([[len(pixels)] for pixels in members])
        else:
            used = _triple_sums([*(x.gain > 0 for x in apertures), ones], np.sort(radius), members)
            noisy = np.array([[x.noise[p].sum(dtype=float) for x in apertures] for p in members])
            noisy = noisy[:, radius[:, 0]]
        sums -= white * noisy
        counts += used
    for patch, row in np.argwhere(counts == 0)[:1]:
        raise InputError(
            f"Patch {patch + 1} has no aperture of {max(rows[row].scales):g} arcmin that is under "
            f"{max_masked:.0%} masked. Use smaller radii, fewer patches or a higher max_masked."
        )
    return sums / counts


@dataclass(frozen=True, eq=False)
class Moments:
    """Measured values, in the order of a `LensingModel`; with patches, those come first.

    Attributes:
        rows: What each value of ``vector`` is.
        map2: By pairs of source bins, then by radius.
        map3: By triples of bins; for one bin, as `itertools.combinations_with_replacement`.
        nside: Give it to the model or data set, for the pixel window.
    """

    rows: tuple[Row, ...]
    map2: Floats
    map3: Floats
    nside: int

    @property
    def vector(self) -> Floats:
        """Map2, then Map3."""
        return np.concatenate([self.map2, self.map3], axis=-1)


def aperture_moments(
    kappa: Any,
    radii: Any,
    *,
    nest: bool = False,
    mask: Any = None,
    patches: int | None = None,
    noise: Any = 0.0,
    max_masked: float = MAX_MASKED,
) -> Moments:
    """Map2 and Map3 for all ``radii`` in arcmin, and all combinations of source bins.

    Args:
        kappa: A HEALPix map, or one for each bin. A complex map is the shear, as HEALPix's Q + iU.
            UNSEEN and masked pixels have no data.
        radii: Each at least 1.6 pixels.
        nest: Whether the maps and the mask are NESTED.
        mask: 1 where there are data.
        patches: Measure that many patches of equal area apart.
        noise: sigma_e^2 / n in arcmin^2 of the shape noise that the maps hold, for each bin or for
            all, with sigma_e per component. Its bias is removed from Map2; Map3 has none.
        max_masked: Apertures that lack a larger share of their data are left out. The others are
            divided by the share that they have.
    """
    sky = Sky.of(kappa, mask, nest=nest)
    rows, variances = (
        all_rows(len(sky.fields), {"map2": radii, "map3": radii}),
        finite_floats("noise", noise),
    )
    if variances.shape not in [(), (len(sky.fields),)] or variances.min() < 0:
        raise InputError("noise must not be negative, with one value or one for each bin")
    labels = None if patches is None else equal_area_patches(sky.nside, patches, sky.seen)
    values = moments(sky, rows, labels, np.broadcast_to(variances, len(sky.fields)), max_masked)
    second = sum(row.statistic == "map2" for row in rows)
    map2, map3 = np.split(values[0] if patches is None else values, [second], axis=-1)
    return Moments(rows, map2, map3, sky.nside)


def aperture_mass(
    kappa: Any,
    radius: float,
    *,
    nest: bool = False,
    mask: Any = None,
    max_masked: float = MAX_MASKED,
) -> NDArray[np.float32]:
    """The map of M_ap, in the shape and order of ``kappa``; UNSEEN where the aperture is left out.

    The arguments are those of `aperture_moments`.
    """
    sky, healpy = Sky.of(kappa, mask, nest=nest), require("healpy", "measure")
    legs = np.array([(source, 0) for source in range(len(sky.fields))])
    maps = np.empty_like(sky.fields[:, 0])
    radii = np.array([positive_number("radius", radius)])
    for apertures in _Filtered(sky, radii, max_masked).draw(Rings(sky.nside), legs, maps) or ():
        maps[:, apertures.gain == 0] = healpy.UNSEEN
    return np.reshape(healpy.reorder(maps, r2n=True) if nest else maps, np.shape(kappa))
