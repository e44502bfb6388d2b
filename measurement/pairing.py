"""Turning many sums of triple products into one matrix product."""

from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from emulator_core._jax.arrays import Whole


class Pairing(NamedTuple):
    """Ascending triples of fields, each as one of a few ``pairs`` times a ``third`` field."""

    pairs: Whole  # [2, pair]
    pair: Whole
    third: Whole
    third_is_first: NDArray[np.bool_]

    @classmethod
    def of(cls, bins: Whole) -> Self:
        """Split the fields in two groups; any triple then has a pair within one of them."""
        base = bins.max() + 1
        lower, upper = bins[:, 0] * base + bins[:, 1], bins[:, 1] * base + bins[:, 2]

        def chosen(split: int) -> Whole:
            return np.where(bins[:, 1] >= split, upper, lower)

        split = min(range(base + 1), key=lambda x: np.count_nonzero(np.bincount(chosen(x))))
        codes, pair = np.unique(chosen(split), return_inverse=True)
        is_first = bins[:, 1] >= split
        third = np.where(is_first, bins[:, 0], bins[:, 2])
        return cls(np.array(np.divmod(codes, base)), pair, third, is_first)
