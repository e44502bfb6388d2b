"""The halo model itself as a response, without the networks that stand in for it."""

import jax
import jax.numpy as jnp
import numpy as np

from emulator_core._jax.arrays import Array
from emulator_core._jax.checks import Limit
from emulator_core.baryons.halo_model import CALIBRATED, halo_model_at
from emulator_core.baryons.ranges import BOUNDS
from emulator_core.baryons.responses.base import Response, Values, within_k_range
from emulator_core.triangles import Waves

_REASON = "the range of the halo model"
_FIXED = (Limit("log_theta_out", -1, 1, _REASON), Limit("log_m_inn", 9, 15, _REASON))


class HaloModel(Response):
    """What the `halo` networks were trained on. It takes milliseconds for each redshift.

    Args:
        log_theta_out: The outer radius of the bound gas in r200c, which `halo` holds at 0.
        log_m_inn: The mass in Msun/h at which its inner slope is 2, which `halo` holds at 13.36.
    """

    def __init__(
        self, *, log_theta_out: float = 0.0, log_m_inn: float = float(CALIBRATED.log_m_inn)
    ) -> None:
        for limit, value in zip(_FIXED, (log_theta_out, log_m_inn), strict=True):
            limit.enforce(value)
        self._constants = CALIBRATED._replace(log_theta_out=log_theta_out, log_m_inn=log_m_inn)
        super().__init__("halo model", {x: y for x, y in BOUNDS.items() if x != "k"}, ("S", "R"))

    def evaluate(self, waves: Waves, point: Values) -> Array:
        """One redshift after the other."""
        count = np.size(point["z"])

        def at_one_redshift(arguments: tuple[Waves, Values]) -> Array:
            waves, point = arguments
            both = halo_model_at(point, waves[0], (waves * 3)[:3], self._constants)
            return both[len(waves) == 3]

        def inside(waves: Waves) -> Array:
            *ks, _ = jnp.broadcast_arrays(*waves, point["z"])
            columns = tuple(k.reshape(-1, count).T for k in ks)
            points = {name: jnp.broadcast_to(x, count) for name, x in point.items()}
            return jax.lax.map(at_one_redshift, (columns, points)).T.reshape(ks[0].shape)

        return within_k_range(inside, waves, 1e-3, BOUNDS["k"][1])
