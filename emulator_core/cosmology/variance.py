"""The rms of the linear density field in spheres."""

import numpy as np
from scipy.special import spherical_jn

from emulator_core._jax.arrays import Floats


def top_hat_weights(ln_k: Floats, radius: Floats | float) -> Floats:
    """Weights w[..., k] such that sigma^2(radius) = w @ P, for evenly spaced ``ln_k``.

    sigma^2 = Int dln k k^3 P(k) / (2 pi^2) [3 j1(kR) / kR]^2, with k in h/Mpc and R in Mpc/h.
    """
    x = np.multiply.outer(radius, np.exp(ln_k))
    window = 3 * spherical_jn(1, x) / x
    return (ln_k[1] - ln_k[0]) * np.exp(3 * ln_k) / (2 * np.pi**2) * window**2


SIGMA8_LN_K = np.linspace(np.log(1e-3), np.log(5.0), 256)
SIGMA8_WEIGHTS = top_hat_weights(SIGMA8_LN_K, 8.0)
