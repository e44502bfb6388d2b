"""A survey's footprint for the analytic covariance, from its weight maps or from its galaxies.

The pair and triplet counts are averages over some thousands of pixels with data, and over rings of
points around each. So their cost does not grow with the size of the maps.
"""

from collections.abc import Callable
from dataclasses import replace
from itertools import permutations
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from emulator_core._io.optional import require
from emulator_core._jax.arrays import Floats, Whole
from emulator_core.covariance.footprint import MEAN, Counts, Footprint, positive_part
from emulator_core.errors import InputError
from emulator_core.statistics.filters import ARCMIN
from measurement.galaxies.catalogue import Galaxies
from measurement.sky.maps import UNSEEN_BELOW
from measurement.sky.pixels import nside_of, pixel_size

#: Gives the weight W and the noise V = W^2 sigma^2 of RING pixels, as [2, bin, *pixels.shape].
Lookup = Callable[[Whole], Floats]

#: Each ring has two independent sets of this many points, so that their product has no shot noise.
_CENTRES, _ANGLES = 8192, 12
#: Of the rings, in ln theta and in arcmin.
_STEP, _WIDEST = 0.25, 8000.0
#: No count is taken to be a smaller share than this of its value at the nearest separation.
_FLOOR = 1e-3
#: The survey's large-scale window is taken from up to this many pixels, at up to this nside.
_WINDOW_PIXELS, _WINDOW_NSIDE = 2_000_000, 256
#: Galaxies are binned at this nside, and then coarser until each bin has this many in a pixel.
_FINEST_NSIDE, _PER_PIXEL = 2048, 3
_GALAXIES_PER_CHUNK, _PIXELS_PER_CHUNK = 10_000_000, 2_000_000


class _Rings(NamedTuple):
    """The maps W, W^2 and V of each bin and of their mean, around the centres.

    Attributes:
        separations: In arcmin.
        centres: As [map, bin, centre].
        means: Over each ring, as [separation, set, map, bin, centre].
        quadrupoles: Of the mean maps W^2 and V, as [separation, set, map, centre].
        link: h as [separation, bin, bin].
    """

    separations: Floats
    centres: Floats
    means: NDArray[np.float32]
    quadrupoles: NDArray[np.complex128]
    link: Floats


def _spread(pixels: Whole, count: int, rng: np.random.Generator) -> Whole:
    """One at random from each of ``count`` equal runs of ``pixels``."""
    return pixels[((np.arange(count) + rng.random(count)) * (len(pixels) / count)).astype(int)]


def _sample(look: Lookup, nside: int, pixels: Whole, nearest: float) -> _Rings:
    healpy, rng = require("healpy", "measure"), np.random.default_rng(0)
    chosen = _spread(pixels, _CENTRES, rng)
    scale = look(chosen).mean(axis=-1)
    if not scale[0].all():
        raise InputError(f"Source bin {scale[0].argmin() + 1} has next to no area")

    def maps(where: Whole) -> NDArray[np.float32]:
        weights, noise = look(where).astype(np.float32)
        weights = (weights.T / scale[0].astype(np.float32)).T
        # Without noise its pattern has no effect.
        noise = [
            v / np.float32(x) if x else w for v, x, w in zip(noise, scale[1], weights, strict=True)
        ]
        weights, noise = (np.array([*x, np.mean(x, axis=0)]) for x in (weights, noise))
        return np.array([weights, weights**2, noise])

    up = np.array(healpy.pix2vec(nside, chosen))
    east = np.array([-up[1], up[0], np.zeros(_CENTRES)]) / np.hypot(up[0], up[1])
    north = np.cross(up, east, axis=0)
    separations = np.exp(np.arange(np.log(nearest), np.log(max(_WIDEST, 4 * nearest)), _STEP))
    centres = maps(chosen).astype(float)
    means, quadrupoles, link = [], [], []
    for theta in separations * ARCMIN:
        phi = 2 * np.pi * (np.arange(_ANGLES)[:, None] + rng.random((2, 1, _CENTRES))) / _ANGLES
        turn = np.exp(1j * phi)
        outward = east[:, None, None] * turn.real + north[:, None, None] * turn.imag
        points = np.cos(theta) * up[:, None, None] + np.sin(theta) * outward
        around = maps(healpy.vec2pix(nside, *points))  # [map, bin, set, angle, centre]
        means.append(around.mean(axis=3).transpose(2, 0, 1, 3))
        quadrupoles.append((around[1:, MEAN] * turn**2).mean(axis=2).swapaxes(0, 1))
        weighted = (around[0] * centres[0, MEAN]).reshape(len(around[0]), -1)
        beside = np.roll(around[0], _ANGLES // 6, axis=2).reshape(len(weighted), -1)
        same = np.sqrt((weighted * around[0].reshape(len(weighted), -1)).mean(axis=1))
        same = np.maximum(same, _FLOOR**0.5)
        link.append(weighted @ beside.T / beside.shape[1] / np.outer(same, same))
    return _Rings(separations, centres, np.array(means), np.array(quadrupoles), np.array(link))


def _factor(counts: Floats, order: int) -> Floats:
    """<A A ..> / <W W ..>^2, from ``counts`` with ``order`` leading axes of the maps W, W^2, V."""
    floored = np.maximum(counts, _FLOOR)
    return floored[(slice(1, None),) * order] / floored[(0,) * order] ** 2


def _uptake(rings: _Rings, *, shear: bool) -> Floats:
    """`Counts.uptake`, from the variance of the maps W^2 and V in apertures of each radius."""
    patterns = rings.means[:, :, 1:, MEAN]  # [separation, set, kind, centre]
    counts = np.maximum(patterns.mean(axis=1) @ rings.centres[0, MEAN] / _CENTRES, _FLOOR)
    counts = counts[:, None, :, None]
    half_square = (rings.separations / rings.separations[:, None]) ** 2 / 2
    measure = 2 * half_square * np.exp(-half_square) * _STEP
    if shear:
        filtered = np.tensordot(measure * half_square, rings.quadrupoles / counts, 1)
    else:
        relative = patterns / counts
        filtered = np.tensordot(measure * (1 - half_square), relative - relative[0], 1)
    # Both are divided by the triplets' weight, which is that of W^2.
    filtered *= counts / counts[:, :, :1]
    products = np.einsum(
        "kc,sac,sbc->abks", rings.centres[1:, MEAN], filtered[:, 0], filtered[:, 1].conj()
    ).real
    variances = positive_part(products + products.swapaxes(0, 1)) / (2 * _CENTRES)
    return variances * 8 * np.pi * (rings.separations * ARCMIN) ** 2


def _counts(rings: _Rings, pixel: float, *, shear: bool) -> Counts:
    centres, means = rings.centres, rings.means
    pairs = np.einsum("aic,sbjc->abijs", centres, means.mean(axis=1), optimize=True) / _CENTRES
    pairs = (pairs + pairs.transpose(1, 0, 3, 2, 4)) / 2

    flat = centres.reshape(-1, _CENTRES).astype(np.float32)
    sets = means.reshape(len(means), 2, -1, _CENTRES)
    triplets = np.array([(x * sets[:, 0]) @ sets[:, 1].mT for x in flat], float) / _CENTRES
    triplets = triplets.transpose(0, 2, 3, 1)
    triplets = np.mean([triplets.transpose(*axes, 3) for axes in permutations(range(3))], axis=0)
    triplets = triplets.reshape(*centres.shape[:2] * 3, -1).transpose(0, 2, 4, 1, 3, 5, 6)

    near, far = means[:, 0, :, MEAN], means[:, 1, :, MEAN]
    triangles = np.einsum("ac,sbc,tdc->abdst", centres[:, MEAN], near, far, optimize=True)
    triangles = (triangles + triangles.swapaxes(0, 1)) / (2 * _CENTRES)

    link = np.moveaxis(rings.link + rings.link.mT, 0, -1) / 2
    of_weights, of_squares = pairs[0, 0, MEAN, MEAN], pairs[1, 1, MEAN, MEAN]
    inside = of_weights > np.interp(1.5 * pixel, rings.separations, of_weights) / 2
    return Counts(
        separations=rings.separations,
        pairs=_factor(pairs, 2),
        triplets=_factor(triplets, 3),
        triangles=_factor(triangles, 3),
        link=link,
        grain=np.maximum(link[MEAN, MEAN] ** 2, _FLOOR) / np.maximum(of_squares, _FLOOR),
        uptake=_uptake(rings, shear=shear),
        local=float(rings.separations[np.logical_and.accumulate(inside)][-1]),
    )


def _window(look: Lookup, nside: int, pixels: Whole) -> tuple[Floats, Floats]:
    """ell + 1/2, and Sum_m |w_lm|^2 of the pairs' weight W^2 scaled to an integral of 1."""
    healpy, coarse = require("healpy", "measure"), min(nside, _WINDOW_NSIDE)
    chosen = _spread(pixels, min(len(pixels), _WINDOW_PIXELS), np.random.default_rng(0))
    weights = look(chosen)[0]
    squares = (weights / weights.mean(axis=1, keepdims=True)).mean(axis=0) ** 2
    cells = healpy.vec2pix(coarse, *healpy.pix2vec(nside, chosen))
    density = np.bincount(cells, squares, 12 * coarse**2)
    spectrum = healpy.anafast(density / (4 * np.pi * density.mean()), lmax=2 * coarse, iter=0)
    multipoles = np.arange(0.5, len(spectrum), dtype=np.float64)
    return multipoles, 2 * multipoles * spectrum


def _footprint(
    look: Lookup, nside: int, pixels: Whole, sums: Floats, nearest: float, *, shear: bool
) -> Footprint:
    """From the ``pixels`` with data, and the ``sums`` [2, bin] of W and V over them.

    The counts start at the separation ``nearest``, in pixels.
    """
    if not sums[0].all():
        raise InputError(f"Source bin {sums[0].argmin() + 1} has no weight anywhere")
    pixel = pixel_size(nside)
    area = len(pixels) * pixel**2
    counts = _counts(_sample(look, nside, pixels, nearest * pixel), pixel, shear=shear)
    noise = area * sums[1] / sums[0] ** 2
    return Footprint(area / 3600, noise, counts, *_window(look, nside, pixels), is_shear=shear)


def footprint_of_maps(weights: ArrayLike, variances: ArrayLike, *, shear: bool) -> Footprint:
    """The footprint of HEALPix maps in RING order.

    Args:
        weights: What the estimator gives each pixel, and 0 where there are no data. One map for all
            source bins, or [bin, pixel].
        variances: Of the noise in one component of a pixel's value, as [bin, pixel] or [bin, 1].
        shear: Whether the maps are of the shear, or else of the convergence.

    Raises:
        InputError: The shapes do not agree, a value is negative or not finite, or a bin is empty.
    """
    try:
        weight, variance = np.broadcast_arrays(np.atleast_2d(weights), np.atleast_2d(variances))
    except ValueError as error:
        raise InputError(f"The weights and the variances do not match: {error}") from error
    nside = nside_of(weight.shape[1])
    pixels = np.flatnonzero(weight.any(axis=0))

    def look(wanted: Whole) -> Floats:
        w = weight[:, wanted].astype(float)
        return np.array([w, w**2 * np.where(w > 0, variance[:, wanted], 0)])

    sums = np.zeros((2, len(weight)))
    for start in range(0, len(pixels), _PIXELS_PER_CHUNK):
        values = look(pixels[start : start + _PIXELS_PER_CHUNK])
        if not (np.isfinite(values) & (values >= 0)).all():
            raise InputError("The weights and the variances must be finite and not negative")
        sums += values.sum(axis=-1)
    footprint = _footprint(look, nside, pixels, sums, 0.35, shear=shear)
    return replace(footprint, has_self_pairs=True)


def footprint_of_depth(depth: ArrayLike, noise: Floats, *, shear: bool) -> Footprint:
    """The footprint of galaxies of equal weight, from maps of their density.

    Args:
        depth: In RING order, in any unit, and 0 or UNSEEN where there are none. One map for all
            source bins, or [bin, pixel].
        noise: sigma_e^2 / n of each bin in arcmin^2, with n the mean where its map is not 0.
        shear: Whether the statistics are of the shear, or else of the convergence.
    """
    maps = np.atleast_2d(depth)
    if len(maps) not in (1, len(noise)) or maps.dtype.kind == "c":
        raise InputError(
            f"A footprint needs one real map, or one for each of the {len(noise)} source bins, and "
            f"this has {len(maps)}; set columns"
        )
    maps = np.where(maps < UNSEEN_BELOW, 0, maps).astype(np.float32)
    mean = maps.sum(axis=1, dtype=float) / np.maximum(np.count_nonzero(maps, axis=1), 1)
    at_mean = noise * mean / pixel_size(nside_of(maps.shape[1])) ** 2
    variances = at_mean.astype(np.float32)[:, None] / np.where(maps > 0, maps, 1)
    return replace(footprint_of_maps(maps, variances, shear=shear), has_self_pairs=False)


def _summed(keys: Whole, values: Floats) -> tuple[Whole, Floats]:
    """The distinct ``keys``, and the sums of each row of ``values`` over them."""
    distinct, place = np.unique(keys, return_inverse=True)
    return distinct, np.array([np.bincount(place, row) for row in values])


def footprint_of_galaxies(galaxies: Galaxies) -> Footprint:
    """The footprint of a shear catalogue, from the galaxies' own places, weights and shapes."""
    healpy, nside, n_bins = require("healpy", "measure"), _FINEST_NSIDE, galaxies.n_bins
    # For each bin of each NESTED pixel, the sums of W, of V and of galaxies.
    keys, sums = np.zeros(0, np.int64), np.zeros((3, 0))
    for start in range(0, len(galaxies), _GALAXIES_PER_CHUNK):
        some = start + np.flatnonzero(galaxies.weights[start : start + _GALAXIES_PER_CHUNK])
        found = healpy.ang2pix(nside, galaxies.ra[some], galaxies.dec[some], nest=True, lonlat=True)
        weights = galaxies.weights[some].astype(float)
        values = [weights, np.abs(weights * galaxies.shear_of(some)) ** 2 / 2, np.ones(len(some))]
        keys, sums = _summed(
            np.append(keys, found * n_bins + galaxies.bins[some] - 1), np.hstack([sums, values])
        )

    def totals() -> Floats:
        return np.array([np.bincount(keys % n_bins, row, n_bins) for row in sums])

    while nside > 16 and totals()[2].min() < _PER_PIXEL * len(np.unique(keys // n_bins)):
        keys, sums = _summed(keys // (4 * n_bins) * n_bins + keys % n_bins, sums)
        nside //= 2
    pixels, place = np.unique(healpy.nest2ring(nside, keys // n_bins), return_inverse=True)
    table = np.zeros((2, n_bins, len(pixels) + 1))
    table[:, keys % n_bins, place] = sums[:2]

    def look(wanted: Whole) -> Floats:
        index = np.minimum(pixels.searchsorted(wanted), len(pixels) - 1)
        return table[..., np.where(pixels[index] == wanted, index, -1)]

    # A galaxy is no pair with itself, so the counts are taken between different pixels.
    return _footprint(look, nside, pixels, totals()[:2], 1.0, shear=True)
