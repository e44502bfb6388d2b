"""Intrinsic alignments in the nonlinear alignment (NLA) model of Bridle & King (2007)."""

from collections.abc import Mapping

import jax.numpy as jnp

from emulator_core._jax.arrays import Array
from emulator_core._jax.checks import Checks, Limit
from emulator_core.lensing.systematics import MATTER, SYSTEMATICS, Cells, Systematic
from emulator_core.parameters import Parameter

#: C1 rho_crit.
_CONSTANT = 0.013877
_NONE_ON_A_PLANE = Limit("A_ia", 0, 0, "as alignments of a single source plane are undefined")


@SYSTEMATICS.add
class Alignments(Systematic):
    """Galaxies' shapes follow the tide of the matter where they lie."""

    name = "alignments"
    section = "intrinsic_alignment_parameters"
    parameters = (
        Parameter("A_ia", -50, 50, r"A_\mathrm{IA}", default=0.0, aliases=("a", "a1")),
        Parameter(
            "alpha_ia",
            -20,
            20,
            r"\alpha_\mathrm{IA}",
            default=0.0,
            aliases=("alpha", "alpha1", "alpha_1"),
            needs=("A_ia",),
        ),
        Parameter(
            "z_pivot",
            0,
            5,
            r"z_\mathrm{pivot}",
            default=0.62,
            aliases=("z0", "z_piv"),
            needs=("A_ia", "alpha_ia"),
        ),
    )

    def kernels(self, cells: Cells) -> Mapping[str, Array]:
        """q = -A_ia C1 rho_crit (Omega_m / D) [(1 + z) / (1 + z_pivot)]^alpha_ia n(chi)."""
        given = self.values
        evolution = jnp.exp(given.alpha_ia * jnp.log((1 + cells.z) / (1 + given.z_pivot)))
        amplitude = given.A_ia * _CONSTANT * cells.Omega_m / cells.growth
        return {MATTER: -amplitude * evolution * cells.density}

    def checks(self, cells: Cells) -> Checks:
        """Also that a source plane has none."""
        on_plane = _NONE_ON_A_PLANE.check(self.values.A_ia) if cells.is_plane else Checks.none()
        return super().checks(cells) + on_plane
