"""The Limber integral along the line of sight (Eqs. 14-15 of the paper).

A spectrum X of order n projects to Int dchi q_1 ... q_n X / chi^(2n - 2), with each bin's
kernel q. Spectra are costly and smooth, so they are evaluated at a few Gauss-Legendre nodes in
sqrt(z). Kernels are cheap and may be narrow, so they are integrated on their fine grid against
the polynomial through those nodes.
"""

import jax
import jax.numpy as jnp
import numpy as np

from emulator_core.arrays import Array
from emulator_core.lensing.kernels import Geometry, Kernels
from emulator_core.numerics import gauss_legendre, matmul, polynomial_matrix

#: Kernels are divided by chi plus this many Mpc/h, and spectra multiplied, so both stay bounded.
_OFFSET = 300.0


class LineOfSight:
    """Redshift nodes: more for a survey with both near and far bins, times ``refinement``."""

    def __init__(self, kernels: Kernels, refinement: float) -> None:
        # A multiple of the width of the CPU's vectors runs faster than one node fewer.
        count = 8 * int(np.ceil(refinement * (6 + 5 * kernels.depth_ratio) / 8))
        nodes, _ = gauss_legendre(0, kernels.top, count)
        middles = (np.arange(kernels.cells) + 0.5) * kernels.top / kernels.cells
        self.z = nodes**2
        # The spectrum times sqrt(z) is what is interpolated, as that stays finite at z = 0.
        self._projection = polynomial_matrix(nodes, middles) * nodes / middles[:, None]

    def weights(self, chi: Array, geometry: Geometry, q: Array, bins: Array) -> jax.Array:
        """w[combination, node], such that the projected spectrum is w @ X(z).

        Args:
            chi: The distances of the nodes in Mpc/h.
            geometry: The distances of the fine grid.
            q: The kernels on it.
            bins: For each combination, two or three indices into ``q``.
        """
        order, cells = bins.shape[1], q.shape[1]
        scaled = q / (geometry.chi[1::2][:cells] + _OFFSET)
        product = jnp.diff(geometry.chi[::2])[:cells]
        for column in range(order):
            product = product * scaled[bins[:, column]]
        at_nodes = chi**2 * ((chi + _OFFSET) / chi**2) ** order
        return matmul(product, self._projection) * at_nodes
