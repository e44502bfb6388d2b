"""Zel'dovich displacements from the long modes of a box."""

from collections.abc import Callable
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray
from scipy import fft, ndimage

from emulator_core._jax.arrays import Floats
from measurement.box.painting import Painting
from measurement.box.particles import Particles

#: The cells' side in Mpc/h, and the range of their number.
_CELL, _MESH_RANGE = 2.0, (16, 384)


def mesh_size(box_size: float) -> int:
    """The number of cells along a box that resolves its flows."""
    return int(fft.next_fast_len(int(np.clip(box_size / _CELL, *_MESH_RANGE))))


def read_mesh(mesh: Floats, positions: Floats, box_size: float) -> Floats:
    """A periodic ``mesh``, interpolated linearly to ``positions`` [particle, 3]."""
    cells = positions.T * (len(mesh) / box_size)
    return np.asarray(ndimage.map_coordinates(mesh, cells, order=1, mode="grid-wrap"))


class LargeScales(NamedTuple):
    """The real FFT of a density contrast, with the mean of a cell as its normalisation."""

    modes: NDArray[np.complex128]
    box_size: float

    @classmethod
    def of(cls, particles: Particles) -> Self:
        """From the particles' own density."""
        n = mesh_size(particles.box_size)
        mesh = Painting("cic").paint(particles, n, 1, 0.0).copy()
        for _ in range(3):
            mesh[0] += mesh[n]
            mesh = np.moveaxis(mesh[:n], 0, -1)
        field = cls(fft.rfftn(mesh), particles.box_size)
        # One window is the painting's, and one that of reading the displacement back.
        x, y, z = (np.sinc(k * field.box_size / (2 * np.pi * n)) ** 4 for k in field._axes())
        return field._replace(modes=field.modes / (x * y * z))

    def _axes(self) -> tuple[Floats, ...]:
        n, step = len(self.modes), self.box_size / len(self.modes) / (2 * np.pi)
        return np.ix_(fft.fftfreq(n, step), fft.fftfreq(n, step), fft.rfftfreq(n, step))

    def _filtered(
        self, weight: Callable[[Floats], Floats]
    ) -> tuple[NDArray[np.complex128], Floats]:
        k = np.sqrt(sum(axis**2 for axis in self._axes()))
        k[0, 0, 0] = 1
        modes = self.modes * weight(k)
        modes[0, 0, 0] = 0
        return modes, k

    def _real(self, modes: NDArray[np.complex128]) -> Floats:
        return np.asarray(fft.irfftn(modes, (len(modes),) * 3, norm="forward"))

    def density(self, weight: Callable[[Floats], Floats]) -> Floats:
        """The mesh of delta, with each mode times ``weight(k)`` for k in h/Mpc."""
        return self._real(self._filtered(weight)[0])

    def displacements(self, weight: Callable[[Floats], Floats], positions: Floats) -> Floats:
        """Psi [particle, 3] in Mpc/h, where Psi(k) = i k weight(k) delta(k) / k^2."""
        modes, k = self._filtered(weight)
        meshes = (self._real(1j * axis / k**2 * modes) for axis in self._axes())
        return np.stack([read_mesh(mesh, positions, self.box_size) for mesh in meshes], axis=1)
