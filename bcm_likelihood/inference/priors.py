"""Whether a prior stays within the model's range, and reporting the points that do not."""

import warnings
from collections.abc import Callable, Iterable, Mapping, Sequence
from itertools import product
from typing import Any

import numpy as np

from emulator_core import Cosmology, ExtrapolationWarning, InputError, OutOfRangeError
from emulator_core._jax.checks import Limit
from emulator_core._jax.execution import run
from emulator_core.cosmology.cold import with_cold_matter
from emulator_core.cosmology.linear import EARLY_MATTER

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


def _converted(
    inputs: Iterable[Values], convert: Callable[[Values], Values]
) -> tuple[list[Values], list[str]]:
    """The corners that ``convert`` takes, and why it refuses the others.

    Priors on w0 and wa are boxes that are meant to end at w0 + wa = 0. The corners beyond are no
    truncation, unless there are no others.
    """
    points, complaints, beyond, count = list[Values](), list[str](), list[str](), 0
    for corner in inputs:
        count += 1
        try:
            with warnings.catch_warnings(action="ignore", category=ExtrapolationWarning):
                points.append(point := convert(corner))
            if point.keys() >= {"w0", "wa"}:
                EARLY_MATTER.enforce(float(point["w0"] + point["wa"]))
        except OutOfRangeError as error:
            (beyond if error.quantity == EARLY_MATTER.name else complaints).append(str(error))
    if beyond and len(beyond) == count:
        raise InputError(beyond[0])
    return points, complaints


def truncation(
    inputs: Iterable[Values], limits: Iterable[Limit], convert: Callable[[Values], Values] = dict
) -> str | None:
    """How the corners ``inputs`` of a prior leave ``limits``, or None if they do not.

    ``convert`` turns a corner into the quantities that have limits. One that is outside its
    limit and never varies raises.
    """
    points, complaints = _converted(inputs, convert)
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
