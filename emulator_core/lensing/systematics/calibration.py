"""A multiplicative bias of the measured shear."""

from emulator_core._jax.arrays import ArrayLike
from emulator_core.lensing.systematics import SYSTEMATICS, Systematic
from emulator_core.parameters import Parameter


@SYSTEMATICS.add
class Calibration(Systematic):
    """The shear of each source bin is (1 + m) times the true one."""

    name = "calibration"
    section = "shear_calibration_parameters"
    parameters = (Parameter("m", -0.5, 0.5, "m", default=0.0, per_bin=True, aliases=("m",)),)

    def factor(self) -> ArrayLike:
        """1 + m."""
        return 1 + self.values.m
