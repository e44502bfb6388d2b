"""Aperture-mass maps and their moments (Eqs. 19-22 of the paper), on HEALPix maps."""

from dataclasses import dataclass
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike, NDArray
from tqdm import tqdm

from emulator_core._io.optional import require
from emulator_core._jax.arrays import Floats, finite_floats, positive_number
from emulator_core.datasets.rows import Row, all_rows
from emulator_core.errors import InputError, refuse_unknown
from emulator_core.statistics.filters import ARCMIN
from measurement.sky.harmonics import Rings, aperture_window
from measurement.sky.maps import Sky
from measurement.sky.moments import moments, require_resolved
from measurement.sky.noise import with_measured_noise
from measurement.sky.patches import equal_area_patches
from measurement.sky.pixels import UNSEEN

#: An aperture's extent is a Gaussian of this many radii.
_EXTENT = 1.5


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


def _with_noise(sky: Sky, radii: Floats, noise: ArrayLike) -> Sky:
    """``sky`` with the noise that it holds, of which ``noise`` is the word "measure" or a guess."""
    if isinstance(noise, str):
        refuse_unknown([noise], ["measure"], "noise")
        return with_measured_noise(sky, radii, None)[0]
    expected = finite_floats("noise", noise)
    if expected.shape not in [(), (len(sky.fields),)] or expected.min() < 0:
        raise InputError("noise must not be negative, with one value or one for each bin")
    return with_measured_noise(sky, radii, np.broadcast_to(expected, len(sky.fields)))[0]


def aperture_moments(
    kappa: ArrayLike,
    radii: ArrayLike,
    *,
    nest: bool = False,
    mask: ArrayLike | None = None,
    weights: ArrayLike | None = None,
    noise: ArrayLike | Literal["measure"] | None = None,
    variance: ArrayLike | None = None,
    patches: int | None = None,
    zeros_are_data: bool = False,
) -> Moments:
    """Map2 and Map3 for all ``radii`` in arcmin, and all combinations of source bins.

    Masks and weights do not bias them: each pair and triplet of pixels is divided by the weight
    that the footprint gives to its shape. Shape noise biases only Map2.

    Args:
        kappa: A HEALPix map, or one for each bin. A complex map is the shear, as HEALPix's Q + iU.
            Pixels that are UNSEEN, masked or exactly zero have no data.
        radii: Each at least 1.6 pixels.
        nest: Whether all maps are NESTED.
        mask: 1 where there are data; one map, or one for each bin.
        weights: Each pixel's count of galaxies or sum of their weights; one map, or one for each
            bin. The maps are then taken to hold shape noise, unless ``noise`` is 0.
        noise: "measure" finds the level of the shape noise from the maps, and removes its bias.
            So does sigma_e^2 / n in arcmin^2 (with sigma_e per component; for each bin or for all),
            which itself is used only where a convergence map's signal hides the level.
        variance: Instead of ``noise``, the known variance of one component in a pixel: a number or
            a map, for all bins or for each.
        patches: Measure that many patches of equal area apart.
        zeros_are_data: Whether pixels that are zero, or that all hold one value, are measurements.

    Raises:
        InputError: For a map in the other order, a radius that the pixels or the footprint cannot
            give, or noise whose level cannot be found.
    """
    sky = Sky.of(kappa, mask, weights, nest=nest, zeros_are_data=zeros_are_data)
    rows = all_rows(len(sky.fields), {"map2": radii, "map3": radii})
    scales = np.atleast_1d(finite_floats("radii", radii))
    require_resolved(scales.min(), sky.nside)
    if variance is not None:
        if noise is not None:
            raise InputError("Give noise or variance, and not both")
        sky = sky.with_variance(variance, nest=nest)
    elif noise is None and weights is not None:
        sky = _with_noise(sky, scales, 0)
    elif noise is not None and not np.all(np.asarray(noise, object) == 0):
        sky = _with_noise(sky, scales, noise)

    labels = None if patches is None else equal_area_patches(sky.nside, patches, sky.seen)
    if labels is None or sky.weights is None:
        values = moments(sky, rows, labels)
    else:
        values = np.empty((labels.max() + 1, len(rows)))
        for patch in tqdm(range(len(values)), "Patches", delay=3):
            part = sky._replace(fields=sky.fields.copy())
            values[patch] = moments(part.weighted(sky.weights.maps * (labels == patch)), rows)
    second = sum(row.statistic == "map2" for row in rows)
    map2, map3 = np.split(values[0] if patches is None else values, [second], axis=-1)
    return Moments(rows, map2, map3, sky.nside)


def aperture_mass(
    kappa: ArrayLike,
    radius: float,
    *,
    nest: bool = False,
    mask: ArrayLike | None = None,
    max_masked: float = 0.1,
) -> NDArray[np.float32]:
    """The map of M_ap, in the shape and order of ``kappa``.

    An aperture that lacks more than the share ``max_masked`` of its data is UNSEEN, and any other
    is divided by the share that it has. That is for looking at: near a mask, the moments of this
    map are biased, and those of `aperture_moments` are not. Zeros count as data here.
    """
    sky = Sky.of(kappa, mask, nest=nest, zeros_are_data=True)
    require_resolved(positive_number("radius", radius), sky.nside)
    if not positive_number("max_masked", max_masked) <= 0.5:
        raise InputError(f"max_masked = {max_masked} is outside (0, 0.5]")
    window, rings = aperture_window(radius, is_shear=sky.is_shear), Rings(sky.nside)
    extent = np.exp(-((_EXTENT * radius * ARCMIN * np.arange(len(window))) ** 2) / 2)
    maps = np.empty_like(sky.fields[:, 0])
    for source, out in enumerate(maps):
        alm = rings.analyse(sky.fields[source], len(window) - 1, refine=True)[0]
        rings.synthesise(alm.filtered(window), out)
        if sky.weights is not None:
            alm = rings.analyse(sky.weights_of(source)[None], len(window) - 1)[0]
            covered = rings.synthesise(alm.filtered(extent))
            out[:] = np.where(covered >= 1 - max_masked, out / np.maximum(covered, 0.5), UNSEEN)
    healpy = require("healpy", "measure")
    return np.reshape(healpy.reorder(maps, r2n=True) if nest else maps, np.shape(kappa))
