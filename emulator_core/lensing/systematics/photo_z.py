"""An error in the mean redshift of each source bin."""

from emulator_core._jax.arrays import Array
from emulator_core.lensing.systematics import SYSTEMATICS, Systematic
from emulator_core.parameters import Parameter

#: The kernels' cells reach this far past the last source.
LARGEST_SHIFT = 0.3


@SYSTEMATICS.add
class PhotoZ(Systematic):
    """n(z) becomes n(z - dz), and is normalised again over z > 0."""

    name = "photo_z"
    section = "wl_photoz_errors"
    parameters = (
        Parameter(
            "dz",
            -LARGEST_SHIFT,
            LARGEST_SHIFT,
            r"\Delta z",
            default=0.0,
            per_bin=True,
            aliases=("bias_",),
        ),
    )

    def stated_redshift(self, z: Array) -> Array:
        """z - dz."""
        return z - self.values.dz
