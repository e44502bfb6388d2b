"""The Fourier transform of the truncated NFW profile, from a table."""

from functools import cache

import jax
import jax.numpy as jnp
import numpy as np
from scipy.special import sici

from emulator_core._jax.arrays import Array, Floats
from emulator_core._jax.numerics import lookup_columns, lookup_few

_LN_Y = np.arange(-5.0, 9.5, 0.15)
_LN_C = np.arange(-1.0, 7.0, 0.45)
#: The ringing of the halo's sharp edge is damped beyond this k r. It cancels in an integral over
#: masses, but would not in a sum over few of them.
_RINGING = 14.0


@cache
def _table() -> Floats:
    """ln W[y, c]. With x = y / c, it is a term of the cusp less one of the edge, over the mass."""
    y, c = np.exp(_LN_Y)[:, None], np.exp(_LN_C)
    x = y / c
    (si, ci), (si_edge, ci_edge) = sici(x), sici(x + y)
    cusp = np.sin(x) * (np.pi / 2 - si) - np.cos(x) * ci
    edge = np.sin(x) * (np.pi / 2 - si_edge) - np.cos(x) * ci_edge + np.sin(y) / (x + y)
    transform = cusp - edge * np.exp(-((y / _RINGING) ** 6))
    return np.asarray(np.log(transform / transform[0]))


def nfw_window(ln_y: Array, ln_concentration: Array) -> jax.Array:
    """W = Int dM sin(k r) / (k r) / M within the halo's radius r_v (Cooray & Sheth 2002, Eq. 81).

    Args:
        ln_y: ln(k r_v) as [k, ...].
        ln_concentration: ln(r_v / r_s) as [...].
    """
    of_each = lookup_few(_table(), (ln_concentration.ravel() - _LN_C[0]) / (_LN_C[1] - _LN_C[0]))
    position = (ln_y.reshape(len(ln_y), -1) - _LN_Y[0]) / (_LN_Y[1] - _LN_Y[0])
    return jnp.exp(lookup_columns(of_each, position)).reshape(ln_y.shape)
