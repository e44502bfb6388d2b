"""The errors that bad input raises."""

from collections.abc import Collection
from difflib import get_close_matches


class InputError(ValueError):
    """An argument or a file cannot be used; the message names the cause."""


class OutOfRangeError(InputError):
    """A point lies where the model is not defined. Samplers reject it and go on.

    Attributes:
        quantity: The name of what is out of range.
    """

    def __init__(self, message: str, quantity: str = "") -> None:
        super().__init__(message)
        self.quantity = quantity


class ExtrapolationWarning(UserWarning):
    """A model is used outside the range in which it was calibrated."""


def refuse_unknown(names: Collection[str], known: Collection[str], what: str) -> None:
    """Raise for the first of ``names`` that is not ``known``, suggesting the nearest."""
    for name in names:
        if name not in known:
            near = get_close_matches(str(name), known, n=1)
            hint = f"Did you mean {near[0]!r}?" if near else f"Choose from: {', '.join(known)}."
            raise InputError(f"Unknown {what} {name!r}. {hint}")
