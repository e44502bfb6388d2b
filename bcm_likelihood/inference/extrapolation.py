"""Telling a sampler's user, once, that a model is used outside its calibrated range."""

import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from emulator_core.errors import ExtrapolationWarning

#: The derived parameter that is 1 at such a point, and 0 at any other.
EXTRAPOLATED = "extrapolated"


class Extrapolations:
    """Reports the first `ExtrapolationWarning` of each kind.

    Python itself would repeat a warning whenever any library has touched its filters.
    """

    def __init__(self, report: Callable[[str], object]) -> None:
        self._report, self._seen = report, set[str]()

    @contextmanager
    def watching(self) -> Iterator[None]:
        """Take over those warnings, and leave all others as they are."""
        usual = warnings.showwarning

        def show(message: Warning | str, category: type[Warning], *place: Any) -> None:
            if not issubclass(category, ExtrapolationWarning):
                usual(message, category, *place)
            elif str(message) not in self._seen:
                self._seen.add(str(message))
                self._report(
                    f"Extrapolating: {message}. The chain has {EXTRAPOLATED} = 1 at such points, "
                    "and they are not logged again."
                )

        warnings.showwarning = show  # type: ignore[assignment]
        try:
            yield
        finally:
            warnings.showwarning = usual
