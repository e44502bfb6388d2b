"""The redshifts and wavenumbers on which spectra are tabulated, whatever their source."""

import jax
import jax.numpy as jnp
import numpy as np

from emulator_core._jax.arrays import Array, ArrayLike, Floats

Z_MAX = 5.0
#: Distances reach further than spectra, for the tails of source distributions.
Z_MAX_DISTANCE = 20.0

_EPOCH_STEP = np.log1p(Z_MAX) / 32
#: ln(1 + z) of the rows of every table in redshift.
EPOCHS = _EPOCH_STEP * np.arange(33)
DISTANCE_EPOCHS = _EPOCH_STEP * np.arange(np.ceil(np.log1p(Z_MAX_DISTANCE) / _EPOCH_STEP) + 1)


def epoch_position(z: ArrayLike) -> jax.Array:
    """The fractional index of ``z`` in `EPOCHS` and `DISTANCE_EPOCHS`."""
    return jnp.log1p(z) / _EPOCH_STEP


def _warp(ln_x: Array) -> Array:
    v = (ln_x - np.log(17.0)) / 1.4
    return 5 * ln_x + 90 * v / (1 + v * v) ** 0.5


def _wavenumber_nodes() -> tuple[Floats, float]:
    fine = np.linspace(np.log(1e-3), np.log(1e8), 200_001)
    warped = np.asarray(_warp(fine))
    return np.interp(np.arange(warped[0], warped[-1]), warped, fine), warped[0]


#: ln(k r_s), with r_s the sound horizon, so that the baryon wiggles of all cosmologies line up.
#: The step is 0.2 far from the wiggles and 0.015 among them.
LN_X, _FIRST = _wavenumber_nodes()
#: Trapezoid weights in ln k.
LN_X_WEIGHTS = 2e-4 / np.asarray(_warp(LN_X + 1e-4) - _warp(LN_X - 1e-4))


def wavenumber_position(ln_x: Array) -> Array:
    """The fractional index of ln(k r_s) in `LN_X`."""
    return _warp(ln_x) - _FIRST
