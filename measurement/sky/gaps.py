"""Finding the pixels that hold a filling, such as zero, where there are no data."""

import logging

import numpy as np
from numpy.typing import NDArray

from emulator_core.errors import InputError
from measurement.sky.pixels import in_ring_order

_log = logging.getLogger(__name__)
#: One value in this share of the pixels is a filling, unless other values are as common.
_FILLED_SHARE = 0.02
#: No convergence or shear is as low.
_LOWEST_VALUE = -9.0
#: A map with fewer different values holds counts, in which zero is a value like any other.
_FEWEST_VALUES = 20
#: Rounding can leave this share of a map's pixels at zero.
_BY_CHANCE = 1e-5


def _jumps_to_zero(values: NDArray[np.float32], zeros: NDArray[np.bool_], typical: float) -> bool:
    """Whether a RING map drops to its ``zeros``, and does not fade into them or pass through."""
    pixels = np.flatnonzero(zeros[1:-1] & ((values[:-2] != 0) | (values[2:] != 0))) + 1
    sums = np.abs(values[pixels - 1] + values[pixels + 1])
    return not len(pixels) or bool(np.median(sums) > 0.05 * typical)


def gaps(
    components: NDArray[np.float32], seen: NDArray[np.bool_], *, nest: bool, has_mask: bool
) -> NDArray[np.bool_]:
    """Those of the pixels ``seen`` that are exactly zero for lack of data.

    Raises:
        InputError: If many pixels hold another value, or zeros that may be either gaps or data.
    """
    step, none = len(seen) // 2**16 * 2 + 1, np.zeros_like(seen)
    sample = components[0, ::step][seen[::step]]
    values, counts = np.unique(sample, return_counts=True)
    if len(values) < _FEWEST_VALUES:
        return none
    usual = np.sort(counts)[-5]
    stands_out = counts > max(3 * usual, 10)
    fills = stands_out & (counts > _FILLED_SHARE * len(sample))
    # The lowest value may be the background between haloes.
    foreign = fills & (values != 0) & ((values > values[0]) | (values < _LOWEST_VALUE))
    if foreign.any():
        raise InputError(
            f"{counts[foreign][0] / len(sample):.0%} of the pixels hold the one value "
            f"{values[foreign][0]:g}. If they have no data, mask them or set them to UNSEEN. If "
            "they have, set zeros_are_data."
        )
    zeros = ~components.any(axis=0) & seen
    is_rounded = usual > 10 and not stands_out[values == 0].any()
    if is_rounded or np.count_nonzero(zeros) <= _BY_CHANCE * np.count_nonzero(seen):
        return none
    first = in_ring_order(components[0]) if nest else components[0]
    at_zero = in_ring_order(zeros) if nest else zeros
    if not _jumps_to_zero(first, at_zero, float(np.abs(sample[sample != 0]).mean())):
        return none
    if values[0] < 0 < values[-1]:
        _log.info("%d pixels are exactly zero, and are taken to have no data", zeros.sum())
        return zeros
    if fills[values == 0].any() and not has_mask:
        raise InputError(
            f"{zeros.mean():.0%} of the pixels are zero, and the rest have one sign. If the zeros "
            "lie outside the footprint, give its mask. If not, set zeros_are_data."
        )
    return none
