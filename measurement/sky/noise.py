"""The level of the shape noise in a map, from the map itself.

Noise that is independent from pixel to pixel adds a constant to the spectrum of the weighted map,
however its variance is spread over the sky. That one number is all that biases Map2.
"""

import logging
from typing import NamedTuple

import numpy as np

from emulator_core._jax.arrays import Floats
from emulator_core.errors import InputError
from emulator_core.statistics.filters import ARCMIN
from measurement.sky.harmonics import Rings, aperture_window, variance_of
from measurement.sky.maps import Sky
from measurement.sky.pixels import pixel_size
from measurement.sky.unmasking import BAND_LIMIT, lowest_rung, unmasking, working_nside

_log = logging.getLogger(__name__)
#: Two bands of ell / nside, in which the convergence's spectrum is compared.
_BANDS = ((1.2, 1.7), (2.3, 3.0))
#: The signal in the upper band over that in the lower, and its upper limit. They hold for slopes
#: of C_ell from -0.9 to -1.7, with or without the pixel window and aliasing.
_SIGNAL_RATIO, _LARGEST_RATIO = 0.4, 0.55
#: The most of the signal that pixels and their holes alias into B modes, at a radius of one pixel.
_ALIASED = 0.12
#: The share of Map2 by which doubt about the level may move it.
_HARMLESS = 0.005
#: Doubt is a limit, of which a third counts as an error. It may be this many statistical errors.
_DOUBT_IN_SIGMAS = 5.0


class Level(NamedTuple):
    """The white spectrum of a weighted map, in arcmin^2.

    Attributes:
        value: The estimate.
        error: Its standard error.
        doubt: The most that the signal can have added or taken away.
        highest: What it would be with no signal at the scale of a pixel.
        is_safe: Whether ``doubt`` is too small to matter.
    """

    value: float
    error: float
    doubt: float
    highest: float
    is_safe: bool

    def allows(self, stated: float, tolerance: float = 0.0) -> bool:
        """Whether the level can be ``stated``, to three sigma and a relative ``tolerance``."""
        margin = 3 * self.error + tolerance * stated
        return self.value - self.doubt - margin <= stated <= self.highest + margin


def _relative_error(sky: Sky, source: int, modes: float) -> float:
    """Of a spectrum that is averaged over ``modes`` of the whole sky."""
    w = sky.weights_of(source)
    return float(np.sqrt(2 / modes * np.mean(w**2, dtype=float)) / np.mean(w, dtype=float))


def _from_b_modes(sky: Sky, source: int, smallest: float, largest: float) -> Level:
    """Lensing makes no B modes. So they are noise, but for what the mask mixes in from E.

    The finest filter has the most modes, and the most signal aliased into them from within the
    pixels. Of three filters, the one is taken whose two errors are least together.
    """
    nside = working_nside(sky.nside, smallest)
    lmax, rungs = int(BAND_LIMIT * nside), lowest_rung(nside) * np.array([1, 2])
    products = [(0, 0), (0, 1), (1, 1)]
    pure_b = np.stack([np.zeros((3, 3)), np.eye(3)], axis=1)
    if sky.weights is not None:
        mask = unmasking(sky.weights, sky.nside, smallest, largest, True)
        rungs, pure_b = mask.rungs, mask.pure_b(sky.weights.index(source))
        products = [(a, b) for a, b in mask.products(2).tolist()]
    windows = [aperture_window(radius, lmax, is_shear=True) for radius in rungs]
    spectra = [x.spectrum() / ARCMIN**2 for x in sky.harmonics(source, lmax)]
    e_modes, b_modes, white = (
        np.array([variance_of(windows[a], windows[b], spectrum) for a, b in products])
        for spectrum in [*spectra, None]
    )
    levels = []
    for a, b in [(0, 0), (0, 1), (1, 1)]:
        i = products.index((a, b))
        value = np.sum(pure_b[i] * [e_modes, b_modes]) / np.sum(pure_b[i] * white)
        modes = 4 * np.pi * white[i] ** 2 / variance_of(windows[a] ** 2, windows[b] ** 2)
        aliased = _ALIASED * pixel_size(sky.nside) ** 2 / np.mean(rungs[[a, b]] ** 2)
        doubt = aliased * abs(e_modes[i] / white[i] - value)
        error = abs(value) * _relative_error(sky, source, modes)
        levels.append(Level(value, error, doubt, highest=value, is_safe=True))
    return min(levels, key=lambda level: np.hypot(level.error, level.doubt))


def _from_finest_modes(sky: Sky, source: int, smallest: float) -> Level:
    """The convergence's spectrum falls, and that of the noise does not."""
    lmax, w = 3 * sky.nside, sky.weights_of(source)
    ell = np.arange(lmax + 1)
    bands = np.array([(low * sky.nside <= ell) & (ell < high * sky.nside) for low, high in _BANDS])
    modes = bands * (2 * ell + 1)
    means = modes / modes.sum(axis=1, keepdims=True)
    spectrum = sky.harmonics(source, lmax)[0].spectrum() / ARCMIN**2
    # Weights that vary from pixel to pixel spread the signal's variance over all multipoles.
    spread = np.zeros(2)
    if sky.weights is not None:
        spread = means @ Rings(sky.nside).analyse(w[None], lmax)[0].spectrum()
        spread /= (pixel_size(sky.nside) * ARCMIN) ** 2 * np.mean(w**2, dtype=float)
    total = np.mean((w * sky.fields[source]) ** 2, dtype=float) * pixel_size(sky.nside) ** 2
    lower, upper = (means @ spectrum - spread * total) / (1 - spread)

    def level(ratio: float) -> float:
        return (upper - ratio * lower) / (1 - ratio)

    errors = [lower, upper] * np.array([_relative_error(sky, source, x) for x in modes.sum(axis=1)])
    error = np.hypot(_SIGNAL_RATIO * errors[0], errors[1]) / (1 - _SIGNAL_RATIO)
    value = level(_SIGNAL_RATIO)
    window = aperture_window(smallest, lmax, is_shear=False)
    signal = variance_of(window, window, spectrum) / variance_of(window, window) - value
    doubt = value - level(_LARGEST_RATIO)
    is_safe = doubt < max(_DOUBT_IN_SIGMAS * error, _HARMLESS * signal)
    return Level(value, np.hypot(error, doubt / 3) if is_safe else error, doubt, upper, is_safe)


def noise_levels(sky: Sky, scales: Floats) -> list[Level]:
    """Of each source bin, for aperture radii of ``scales`` in arcmin."""
    smallest, largest, bins = float(min(scales)), float(max(scales)), range(len(sky.fields))
    if sky.is_shear:
        return [_from_b_modes(sky, source, smallest, largest) for source in bins]
    return [_from_finest_modes(sky, source, smallest) for source in bins]


def with_measured_noise(sky: Sky, scales: Floats, expected: Floats | None) -> tuple[Sky, Floats]:
    """``sky`` with the noise that it is found to hold, and the relative error of each bin's level.

    Args:
        sky: Maps whose noise is not known. Its variance is taken to go as one over the weight.
        scales: The aperture radii in arcmin.
        expected: sigma_e^2 / n of each bin in arcmin^2. It is used only for a convergence map
            whose signal hides the noise's level, and only if the map allows it.

    Raises:
        InputError: If the level is neither measured well enough nor as expected.
    """
    unit = sky.with_noise_power(np.ones(len(sky.fields)))
    powers, errors = np.zeros((2, len(sky.fields)))
    for source, level in enumerate(noise_levels(sky, scales)):
        scale = unit.noise_spectrum(source)
        if level.is_safe:
            powers[source] = max(level.value, 0) / scale
            errors[source] = level.error / level.value if level.value > 0 else 0
        elif expected is not None and level.allows(expected[source] * scale):
            powers[source] = expected[source]
            _log.warning(
                "The signal of bin %d hides the level of its noise, so sigma_e^2 / n = %.3g "
                "arcmin^2 is taken on trust. Give the pixels' variance, or use the shear.",
                source + 1,
                expected[source],
            )
        else:
            against = "" if expected is None else f", and not {expected[source]:.3g}"
            raise InputError(
                f"The noise in bin {source + 1} has sigma_e^2 / n = {level.value / scale:.3g} +- "
                f"{level.doubt / scale:.2g} arcmin^2{against}. That is too rough to remove from "
                "Map2. Give the variance of the pixels' noise (0 for none), or use the shear."
            )
    return sky.with_noise_power(powers), errors


def check_variance(sky: Sky, scales: Floats) -> None:
    """Raise if the maps do not hold the noise that their ``variance`` says."""
    for source, level in enumerate(noise_levels(sky, scales)):
        stated = sky.noise_spectrum(source)
        if not level.allows(stated, tolerance=0.03):
            raise InputError(
                f"The variance of bin {source + 1} is {stated / level.value:.3g} times that of the "
                "noise in its map. It must be the variance of one component of a pixel's value."
            )
