"""From the option ``gravity`` to a model."""

from emulator_core.gravity import GRAVITY, Gravity


def load_gravity(source: str) -> type[Gravity]:
    """The model of gravity that ``source`` names.

    Raises:
        InputError: If there is none.
    """
    return GRAVITY[source]
