"""Particles in a periodic box, in memory or read from files in chunks."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

import numpy as np
import numpy.typing as npt

from emulator_core._jax.arrays import Floats, positive_number
from emulator_core.errors import InputError

CHUNK = 2**18
#: Snapshots that differ by less are at one redshift.
REDSHIFT_MARGIN = 2e-3
#: Particles may lie this share of the box outside it.
_MARGIN = 0.25
_SIDES = (1e-3, 1e5)


def box_side(given: object) -> float:
    """A box's side in Mpc/h, checked."""
    side = positive_number("box_size", given)
    if not _SIDES[0] <= side <= _SIDES[1]:
        raise InputError("box_size = {:g} is outside [{:g}, {:g}] Mpc/h".format(side, *_SIDES))
    return side


class Chunk(NamedTuple):
    """Comoving positions [particle, 3] in Mpc/h, and masses in any unit."""

    positions: np.ndarray
    masses: np.ndarray


class Census(NamedTuple):
    """What one pass over the particles finds."""

    moments: Floats  # the sums of m^0, m, m^2 and m^3
    equal_masses: bool
    extent: float  # of the coordinates, in Mpc/h


class ParticleSource(ABC):
    """The particles of a box.

    Attributes:
        box_size: Its side in Mpc/h.
        files: Those that it is read from.
        z: Its redshift, if they state it.
        Omega_m: Likewise.
    """

    box_size: float
    name = "The box"
    files: Sequence[Path] = ()
    z: float | None = None
    Omega_m: float | None = None

    @abstractmethod
    def chunks(self) -> Iterator[Chunk]:
        """All particles, at most `CHUNK` at a time."""

    @cached_property
    def census(self) -> Census:
        """Read every particle once, and refuse any that is unusable."""
        moments, low, high = np.zeros(4), np.full(2, np.inf), np.full(2, -np.inf)
        for positions, masses in self.chunks():
            ends = np.array([(x.min(), x.max()) for x in (positions, masses)], dtype=float)
            if not np.isfinite(ends).all():
                bad = ~(np.isfinite(positions).all(axis=1) & np.isfinite(masses))
                number = int(moments[0]) + bad.argmax() + 1
                raise InputError(f"{self.name} has a NaN or an infinity in particle {number}")
            low, high = np.minimum(low, ends[:, 0]), np.maximum(high, ends[:, 1])
            m = masses.astype(float)
            moments += len(m), m.sum(), m @ m, (m * m) @ m
        if not moments[1] > 0 or low[1] < 0:
            raise InputError(f"{self.name} has no particles, no mass, or a negative mass")
        if high[0] - low[0] > (1 + 2 * _MARGIN) * self.box_size:
            raise self._misfit(high[0] - low[0])
        return Census(moments, bool(low[1] == high[1]), high[0] - low[0])

    def _misfit(self, extent: float) -> InputError:
        return InputError(
            f"{self.name} has particles that span {extent:.5g}, but its side is "
            f"{self.box_size:.5g} Mpc/h. Check the box size and the unit of length."
        )

    def require_filled(self) -> None:
        """Raise unless the particles span their box, as those of a cosmological simulation do."""
        count = self.census.moments[0]
        if abs(self.census.extent / self.box_size - 1) > 0.02 + 10 / count:
            raise self._misfit(self.census.extent)

    def in_memory(self) -> "Particles":
        """A copy of all particles, wrapped into the box."""
        count, start = int(self.census.moments[0]), 0
        positions = np.empty((count, 3))
        masses = None if self.census.equal_masses else np.empty(count)
        for chunk in self.chunks():
            rows = slice(start, start := start + len(chunk.masses))
            positions[rows] = wrapped(chunk.positions, self.box_size)
            if masses is not None:
                masses[rows] = chunk.masses
        return Particles(positions, self.box_size, masses)


def wrapped(positions: np.ndarray, box_size: float) -> Floats:
    """``positions`` moved into [0, ``box_size``)."""
    positions = np.asarray(positions, dtype=float)
    inside = positions - np.floor(positions / box_size) * box_size
    return np.clip(inside, 0, np.nextafter(box_size, 0))


class Particles(ParticleSource):
    """Particles in arrays, which are neither copied nor changed.

    Args:
        positions: Comoving, as [particle, 3] in Mpc/h.
        box_size: The side of the box in Mpc/h.
        masses: In any unit; by default all equal.
    """

    def __init__(
        self, positions: npt.ArrayLike, box_size: float, masses: npt.ArrayLike | None = None
    ) -> None:
        self.positions, self.box_size = np.asarray(positions), box_side(box_size)
        if self.positions.shape[1:] != (3,) or self.positions.dtype.kind not in "fiu":
            raise InputError(f"positions must be numbers as (n, 3), not {self.positions.shape}")
        count, masses = len(self.positions), np.asarray(1.0 if masses is None else masses)
        if masses.shape not in [(), (count,)] or masses.dtype.kind not in "fiu":
            raise InputError(f"masses has shape {masses.shape} for {count} particles")
        self.masses = np.broadcast_to(masses, count)

    def chunks(self) -> Iterator[Chunk]:
        """Views of the arrays."""
        for start in range(0, len(self.positions), CHUNK):
            yield Chunk(self.positions[start : start + CHUNK], self.masses[start : start + CHUNK])
