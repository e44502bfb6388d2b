"""What is summed over the neighbours of a galaxy, and how finely."""

from enum import Enum
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

#: A galaxy has this many real numbers: the two parts of w gamma, then w, the two parts of
#: (w gamma)^2, |w gamma|^2 and w^2. The column after them is zero.
COLUMNS = 7

Singles = NDArray[np.float32]
Multipoles = NDArray[np.complex64]


def columns(shear: Multipoles, weights: Singles) -> Singles:
    """[galaxy, column], from w gamma and w."""
    square = shear**2
    parts = shear.real, shear.imag, weights, square.real, square.imag, np.abs(square), weights**2
    return np.stack(parts, axis=1)


class Field(Enum):
    """What is summed, as the columns of its real and imaginary parts."""

    SHEAR = (0, 1)
    WEIGHT = (2, COLUMNS)
    SHEAR_SQUARED = (3, 4)
    MODULUS_SQUARED = (5, COLUMNS)
    WEIGHT_SQUARED = (6, COLUMNS)


class Term(NamedTuple):
    """One field f and one order m."""

    field: Field
    order: int


class Resolution(NamedTuple):
    """Where the grids begin, and how fine they are.

    Attributes:
        reach: Pairs are summed one by one out to about this many mean spacings of the galaxies.
        first_radius: In pixels, the radius at which the first grid begins.
        largest_radius: In pixels, the radius at which the pixels double.
    """

    reach: float
    first_radius: float
    largest_radius: float

    def times(self, accuracy: float) -> "Resolution":
        """Finer by that factor."""
        return Resolution(*(accuracy * length for length in self))
