"""Fitting the halo model's three constants to the paper's networks."""

import numpy as np
from scipy.optimize import least_squares

from emulator_core._jax.arrays import Floats
from emulator_core._jax.execution import run
from emulator_core.baryons import recorded
from emulator_core.baryons.halo_model import CALIBRATED, halo_model_response
from emulator_core.baryons.parameters import ProfileConstants

_FITTED = ("ejection", "relaxation", "core")
#: The weight of S and R in the fit is one over these.
_TOLERANCES = (0.015, 0.02)


def deviations(constants: ProfileConstants) -> tuple[Floats, Floats]:
    """The halo model over the recorded values, minus 1, for S[z, k] and for R."""
    return recorded.deviations(
        lambda k, *point: run(halo_model_response, k, (k, k, k), *point, constants)[0],
        lambda a, b, c, *point: run(halo_model_response, a, (a, b, c), *point, constants)[1],
    )


def calibrate() -> ProfileConstants:
    """Minimise the sum of the deviations' fourth powers, starting from the published constants."""

    def constants(values: Floats) -> ProfileConstants:
        return CALIBRATED._replace(**dict(zip(_FITTED, values.tolist(), strict=True)))

    def residuals(values: Floats) -> Floats:
        pairs = zip(deviations(constants(values)), _TOLERANCES, strict=True)
        scaled = np.concatenate([np.ravel(deviation) / tolerance for deviation, tolerance in pairs])
        return scaled * np.abs(scaled)

    start = [getattr(ProfileConstants(), name) for name in _FITTED]
    return constants(least_squares(residuals, start, diff_step=1e-5).x)
