"""The linear spectrum and the distances of one cosmology, tabulated once."""

from typing import NamedTuple

from emulator_core._jax.arrays import Array
from emulator_core._jax.checks import Checks
from emulator_core.cosmology.background import distance_table
from emulator_core.cosmology.epochs import Epochs, check_redshift, epochs_at
from emulator_core.cosmology.linear import LinearSpectrum, check_cosmology, linear_spectrum
from emulator_core.cosmology.parameters import Cosmology


class Universe(NamedTuple):
    """The tables from which all linear quantities of a cosmology follow."""

    cosmo: Cosmology
    linear: LinearSpectrum
    distances: Array
    checks: Checks

    def at(self, z: Array) -> Epochs:
        """The linear field at the one-dimensional ``z``."""
        return epochs_at(z, self.cosmo, self.linear)

    def checked_at(self, z: Array) -> tuple[Epochs, Checks]:
        """`at`, with the checks of the cosmology and of ``z``."""
        return self.at(z), self.checks + check_redshift(z, self.cosmo)


def tabulate(cosmo: Cosmology) -> Universe:
    """Fill the tables of ``cosmo``; traceable."""
    return Universe(cosmo, linear_spectrum(cosmo), distance_table(cosmo), check_cosmology(cosmo))
