"""Where an aperture has enough data, and what the missing part does to it."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from emulator_core.arrays import Floats, positive_number
from emulator_core.errors import InputError
from emulator_core.lensing.filters import ARCMIN
from measurement.sky.harmonics import Rings
from measurement.sky.maps import Sky

#: A straight edge two radii from the centre masks about this share of an aperture.
MAX_MASKED = 0.1
#: An aperture's extent is a Gaussian of this many radii.
_EXTENT = 1.5


class Apertures(NamedTuple):
    """Those of one radius, at each pixel."""

    gain: NDArray[np.float32]  # 1 / the share that has data, or 0 if it is not used
    noise: NDArray[np.float32]  # the share of the whole sky's noise variance that it then has


class Footprint:
    """The mask of ``sky``, for filters up to ``lmax``."""

    def __init__(self, sky: Sky, lmax: int, max_masked: float) -> None:
        if not positive_number("max_masked", max_masked) <= 0.5:
            raise InputError(f"max_masked = {max_masked} is outside (0, 0.5]")
        self._least, self._is_shear = 1 - max_masked, sky.is_shear
        self._alm = Rings(sky.nside).analyse(np.asarray(sky.seen, np.float32)[None], lmax)

    def _smoothed(self, rings: Rings, window: Floats) -> NDArray[np.float32]:
        last = np.flatnonzero(np.abs(window) > 1e-4)[-1]
        return rings.synthesise(self._alm.filtered(window[: last + 1]))

    def apertures(self, rings: Rings, radius: float) -> Apertures:
        """For ``radius`` in arcmin. The noise is the mask convolved with the filter's square."""
        s = (radius * ARCMIN * np.arange(self._alm.lmax + 1)) ** 2 / 4
        covered = self._smoothed(rings, np.exp(-2 * _EXTENT**2 * s))
        gain = np.divide(1, covered, np.zeros_like(covered), where=covered >= self._least)
        squared = (1 - 2 * s * self._is_shear + s**2 / 2) * np.exp(-s)
        return Apertures(gain, self._smoothed(rings, squared) * gain**2)
