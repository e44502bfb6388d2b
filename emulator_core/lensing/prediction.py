"""The result of a lensing model."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import jax
import numpy as np

from emulator_core._jax.arrays import Array
from emulator_core.datasets.rows import Row
from emulator_core.statistics import STATISTICS


class Layout:
    """Where each statistic lies in a data vector."""

    def __init__(self, rows: Sequence[Row]) -> None:
        names = np.array([row.statistic for row in rows])
        self.index = {name: np.flatnonzero(names == name) for name in STATISTICS}


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Prediction:
    """A data vector, with each statistic as an attribute; one that was not asked for is empty.

    Attributes:
        vector: One value for each of the model's rows.
        valid: Under jit, grad or vmap a point outside the model's range cannot raise. There this
            is False and the values are NaN.
        extrapolated: Whether gravity or the baryons' response is outside its calibrated range.
        response: The name of the source of S and R, or None for gravity only.
    """

    vector: Array
    valid: Array
    extrapolated: Array
    layout: Layout = field(repr=False, metadata={"static": True})
    response: str | None = field(metadata={"static": True})

    def statistic(self, name: str) -> Array:
        """The values of one statistic."""
        return self.vector[..., self.layout.index[name].astype(np.int32)]

    def __getattr__(self, name: str) -> Array:
        if name not in STATISTICS:
            raise AttributeError(f"A Prediction has no {name}")
        return self.statistic(name)
