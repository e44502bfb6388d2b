"""Whether a prior stays within the model's range, and reporting the points that do not."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from itertools import product
from typing import Any

import numpy as np

from emulator_core import Cosmology, InputError, OutOfRangeError
from emulator_core._jax.checks import Limit
from emulator_core._jax.execution import run
from emulator_core.cosmology.cold import with_cold_matter

Values = Mapping[str, Any]
#: A normal prior counts as ending at this many sigma.
SIGMAS = 5.0
_MOST_CORNERS = 4096


def limited_quantities(cosmo: Cosmology) -> Values:
    """All that a model may have a range for in a cosmology."""
    return run(with_cold_matter, cosmo) | {"S8": cosmo.S8}


def corners(axes: Sequence[Sequence[float]]) -> Iterable[Sequence[float]]:
    """The corners of a box, or a random choice of them if they are too many."""
    if np.prod([float(len(axis)) for axis in axes]) <= _MOST_CORNERS:
        return product(*axes)
    rng = np.random.default_rng(0)
    return zip(*(rng.choice(axis, _MOST_CORNERS) for axis in axes), strict=True)


def truncation(
    inputs: Iterable[Values], limits: Iterable[Limit], convert: Callable[[Values], Values] = dict
) -> str | None:
    """How the corners ``inputs`` of a prior leave ``limits``, or None if they do not.

    ``convert`` turns a corner into the quantities that have limits. One that is outside its
    limit and never varies raises.
    """
    points, complaints = [], []
    for corner in inputs:
        try:
            points.append(convert(corner))
        except OutOfRangeError as error:
            complaints.append(str(error))
    for limit in limits:
        values = sorted({float(point[limit.name]) for point in points if limit.name in point})
        outside = [
            limit.complaint(x) for x in values[:1] + values[-1:] if not limit.low <= x <= limit.high
        ]
        if outside and len(values) == 1 and not complaints:
            raise InputError(outside[0])
        complaints += outside
    return complaints[0] if complaints else None


def too_wide(complaint: str, option: str) -> str:
    """The refusal of a `truncation`; ``option`` is how the framework spells accepting it."""
    return (
        f"The prior is wider than the model: {complaint}. Narrow the prior, or set {option} to "
        "have such points rejected."
    )


class Rejections:
    """Reports the first rejected point for each quantity."""

    def __init__(self, report: Callable[[str], object]) -> None:
        self._report, self._seen = report, set[str]()

    def add(self, error: OutOfRangeError) -> None:
        """Take note of a rejection."""
        if error.quantity not in self._seen:
            self._seen.add(error.quantity)
            self._report(f"Point rejected: {error}. Further such points are not logged.")
