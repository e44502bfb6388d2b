"""The pixel window of HEALPix maps, from the shapes of the pixels on a flat sky."""

from functools import cache

import numpy as np
from scipy.interpolate import CubicSpline

from emulator_core._jax.arrays import Floats
from emulator_core._jax.numerics import gauss_legendre
from emulator_core.errors import InputError

#: In ell / nside. The window's square is 0.3% there, and falls as ell^-3 from then on.
_REACH = 24.0


def _pixel_edges() -> tuple[Floats, Floats]:
    """Edge vectors [pixel, edge, (east, north)] in radians at nside 1, and each pixel's share.

    In the HEALPix projection (Calabretta & Roukema 2007) every pixel is a square with edges
    (+-1, 1) pi / 4. On the sky that is a parallelogram.
    """
    signs = np.array([1.0, -1.0])
    z, belt_share = gauss_legendre(0, 2 / 3, 8)
    sine = np.sqrt(1 - z**2)[:, None]
    belt = np.stack(np.broadcast_arrays(np.pi / 4 * signs * sine, 2 / (3 * sine)), axis=-1)

    # In the caps, sigma = sqrt(3 (1 - z)), and shear grows with the longitude from a face's centre.
    (sigma, sigma_weights), (shear, shear_weights) = (
        gauss_legendre(0, 1, 8),
        gauss_legendre(0, 1, 6),
    )
    sine_over_sigma = np.sqrt((2 - sigma**2 / 3) / 3)[:, None, None]
    east = np.pi / 4 * sine_over_sigma * (signs + shear[:, None])
    caps = np.stack(np.broadcast_arrays(east, 2 / (3 * sine_over_sigma)), axis=-1)
    cap_share = np.outer(2 / 3 * sigma * sigma_weights, shear_weights)
    return np.concatenate([belt, caps.reshape(-1, 2, 2)]), np.append(belt_share, cap_share)


@cache
def _squared_window() -> CubicSpline:
    edges, share = _pixel_edges()
    angles = np.pi * (np.arange(64) + 0.5) / 64
    along = edges @ np.array([np.cos(angles), np.sin(angles)])
    x = np.linspace(0, _REACH, 193)
    transform = np.sinc(np.multiply.outer(x, along) / (2 * np.pi)).prod(axis=2)
    return CubicSpline(x, (transform**2).mean(axis=-1) @ share, bc_type=("clamped", "not-a-knot"))


def pixel_window(ell: Floats, nside: int | None) -> Floats:
    """The rms over pixels and directions of a pixel's Fourier transform; 1 if ``nside`` is None."""
    if nside is None:
        return np.ones_like(ell)
    if not isinstance(nside, int | np.integer) or nside < 16:
        raise InputError(f"nside must be a whole number of at least 16, not {nside!r}")
    x = (ell + 0.5) / nside
    return np.sqrt(_squared_window()(np.minimum(x, _REACH)) * (_REACH / np.maximum(x, _REACH)) ** 3)
