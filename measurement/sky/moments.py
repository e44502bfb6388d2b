"""Map2 and Map3 of checked maps, from sums over products of aperture masses."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray
from tqdm import tqdm

from emulator_core._jax.arrays import Floats, Whole
from emulator_core.datasets.rows import Row
from emulator_core.errors import InputError
from emulator_core.statistics.filters import ARCMIN
from measurement.memory import memory_budget
from measurement.pairing import Pairing
from measurement.sky.harmonics import Harmonics, Rings, aperture_window, variance_of
from measurement.sky.maps import Sky
from measurement.sky.patches import nearest_patch
from measurement.sky.pixels import pixel_size
from measurement.sky.unmasking import BAND_LIMIT, unmasking
from measurement.sky.weights import Weights

#: In pixels. A smaller filter does not end within the map's 3 nside multipoles.
SMALLEST_RADIUS = 1.6
_LARGEST_BAND, _PIXELS_PER_PRODUCT = 2e9, 4096
_SPHERE = 4 * np.pi / ARCMIN**2


def require_resolved(radius: float, nside: int) -> None:
    """Raise unless pixels of ``nside`` resolve a filter of ``radius`` in arcmin."""
    if not radius >= SMALLEST_RADIUS * pixel_size(nside):
        raise InputError(
            f"Pixels of {pixel_size(nside):.3g} arcmin (nside {nside}) cannot resolve the radius "
            f"{radius:g} arcmin; the smallest is {SMALLEST_RADIUS * pixel_size(nside):.3g}"
        )


def _triple_sums(
    fields: Sequence[np.ndarray], triples: Whole, members: Sequence[np.ndarray | range]
) -> Floats:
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


def _mean_products(
    sky: Sky,
    alms: Sequence[Harmonics],
    nside: int,
    labels: NDArray[np.int16] | None,
    rows: Sequence[Row],
) -> Floats:
    """The mean of each row's product of aperture masses, less the noise's, as [patch, row].

    The masses are drawn from ``alms`` on pixels of ``nside``. A patch's sum is divided by the
    number of its pixels on a whole sky, and otherwise by an equal share of the sphere's.
    """
    factors = [list(zip((row.scales * 2)[: len(row.bins)], row.bins, strict=True)) for row in rows]
    legs = sorted({leg for row in factors for leg in row})
    windows = {x: aperture_window(x, alms[0].lmax, is_shear=sky.is_shear) for x, _ in legs}
    place = {leg: i for i, leg in enumerate(legs)}
    # Map2's third factor is a field of ones, which comes last.
    triples = np.sort([[*(place[leg] for leg in row), len(legs)][:3] for row in factors])
    patches = 1 if labels is None else labels.max() + 1

    sums, counts = np.zeros((patches, len(rows))), np.zeros((patches, 1))
    size = 4.0 * 12 * nside**2 * (len(legs) + 3)
    bands = int(np.ceil(size / min(_LARGEST_BAND, memory_budget(None) / 2)))
    for rings in tqdm(Rings(nside).bands(bands), "Aperture masses", bands, delay=3):
        fields = np.empty((len(legs), rings.size), np.float32)
        for (radius, source), out in zip(legs, fields, strict=True):
            rings.synthesise(alms[source - 1].filtered(windows[radius]), out)
        members = [range(rings.size)] if labels is None else _members(rings.pixels(labels), patches)
        sums += _triple_sums([*fields, np.broadcast_to(True, rings.size)], triples, members)
        counts[:, 0] += [len(pixels) for pixels in members]
    means = sums / (counts if sky.weights is None else counts.mean())

    noise = [sky.noise_spectrum(source) * ARCMIN**2 for source in range(len(alms))]
    for i, ((first, source), (second, other), *third) in enumerate(factors):
        if source == other and not third:
            means[:, i] -= noise[source - 1] * variance_of(windows[first], windows[second])
    return means


def _unmasked(
    sky: Sky, weights: Weights, rows: Sequence[Row], labels: NDArray[np.int16] | None
) -> Floats:
    """The moments of a weighted sky, by the recipes of `unmasking`."""
    radii = [radius for row in rows for radius in row.scales]
    mask = unmasking(weights, sky.nside, min(radii), max(radii), sky.is_shear)
    groups: dict[tuple[int, ...], list[int]] = {}
    for i, row in enumerate(rows):
        groups.setdefault(row.bins, []).append(i)
    recipes, ladder = [], []
    for bins, members in groups.items():
        scales = np.array([(rows[i].scales * 2)[: len(bins)] for i in members], float)
        recipes.append(mask.recipe(scales, tuple(weights.index(x - 1) for x in bins)))
        ladder += [Row("", bins, tuple(x)) for x in mask.rungs[mask.products(len(bins))].tolist()]

    lmax = int(BAND_LIMIT * mask.nside)
    alms = [sky.harmonics(source, lmax)[0] for source in range(len(sky.fields))]
    labels = None if labels is None else nearest_patch(labels, mask.nside)
    values, rungs = (_mean_products(sky, alms, mask.nside, labels, x) for x in (rows, ladder))
    for members, recipe in zip(groups.values(), recipes, strict=True):
        own_rungs, rungs = np.split(rungs, [recipe.ladder.shape[1]], axis=1)
        values[:, members] = values[:, members] * recipe.own + own_rungs @ recipe.ladder.T
    return values * _SPHERE


def moments(sky: Sky, rows: Sequence[Row], labels: NDArray[np.int16] | None = None) -> Floats:
    """Map2 and Map3 as [patch, row], free of the mask, the weights and the bias of the noise.

    The filters see the whole map, and each aperture counts for the patch of its centre. On a whole
    sky each patch is then unbiased. On a weighted one, the mean over patches is the footprint's
    value, and each patch holds its share of that times the number of patches.
    """
    smallest = min(min(row.scales) for row in rows)
    require_resolved(smallest, sky.nside)
    if sky.weights is not None:
        return _unmasked(sky, sky.weights, rows, labels)
    lmax, rings = len(aperture_window(smallest, is_shear=False)) - 1, Rings(sky.nside)
    alms = [rings.analyse(components, lmax, refine=True)[0] for components in sky.fields]
    return _mean_products(sky, alms, sky.nside, labels, rows)
