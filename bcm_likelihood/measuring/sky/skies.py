"""The data and the mocks as checked maps, each with its weights and its noise."""

import logging
import zlib
from collections.abc import Callable, Iterator
from functools import cached_property
from typing import NamedTuple

import numpy as np

from bcm_likelihood.measuring.sky.files import MapFiles
from bcm_likelihood.settings.sky import MapFile, Maps, Mocks, SkySettings
from bcm_likelihood.surveys.survey import Survey
from emulator_core import InputError
from emulator_core._jax.arrays import Floats
from emulator_core.datasets.rows import CORRELATIONS
from measurement.sky.harmonics import Rings
from measurement.sky.lognormal import lognormal_maps
from measurement.sky.maps import Sky
from measurement.sky.noise import check_variance, noise_levels, with_measured_noise
from measurement.sky.patches import Symmetry, separate_copies
from measurement.sky.realisations import AREA_TOLERANCE, require_rows
from measurement.sky.signs import check_relative_sign

_log = logging.getLogger(__name__)
#: The side of a patch over the largest scale. From the first on, patches of a footprint are
#: independent enough to be chosen; below the second, those of a whole sky are refused.
_ROOMY, _CRAMPED = 15, 5


class Noisy(NamedTuple):
    """Maps, and the relative error of each bin's noise if that was measured on them."""

    sky: Sky
    noise_error: Floats | None = None


def _with_noise_of(data: Sky, sky: Sky) -> Sky:
    """``sky`` with the variances of ``data``, or under other weights, with their noise power."""
    if sky.weights == data.weights:
        return sky._replace(variance=data.variance)
    unit = sky.with_noise_power(np.ones(len(sky.fields)))
    return sky.with_noise_power(data.noise_power() / unit.noise_power())


class Skies:
    """The sets of maps that one section of the settings describes."""

    def __init__(self, section: str, maps: Maps, settings: SkySettings, survey: Survey) -> None:
        self._section, self.maps, self._settings, self._survey = section, maps, settings, survey
        self.files = MapFiles(maps, survey.sources)

    @cached_property
    def _draw(self) -> Callable[[np.random.Generator], Floats]:
        nside = self.maps.nside or 0
        model = self._survey.model(nside if self._settings.pixel_window else None)
        return lognormal_maps(self._survey.sources, self._survey.spectrum(model), nside)

    @cached_property
    def _radii(self) -> Floats:
        """The aperture radii, or without any, what stands for them in measuring the noise."""
        rows = self._survey.rows
        radii = [x for row in rows if row.statistic not in CORRELATIONS for x in row.scales]
        return np.array(radii or [min(row.scales[0] for row in rows)])

    def _generator(self, name: str) -> np.random.Generator:
        key = zlib.crc32(f"{self._section} {name}".encode())
        return np.random.default_rng([self._settings.seed, key])

    def _read(self, name: str, rng: np.random.Generator, *, as_shear: bool) -> Sky:
        """The maps with their own mask and weights. Lognormal ones can be made ``as_shear``."""
        self.files.forget_frames()
        mask, weights = (self.files.beside(x, name) for x in (self.maps.mask, self.maps.weights))
        maps = self.files.fields(name) if self.maps.file else self._draw(rng)
        if self.maps.nside and as_shear:
            shears = (Rings(self.maps.nside).shear(x.astype(np.float32)) for x in maps)
            maps = np.array([q + 1j * u for q, u in shears])
        sky = Sky.of(maps, mask, weights, zeros_are_data=self.maps.zeros_are_data)
        if self.maps.shear_signs and name == self.files.names[0]:
            check_relative_sign(sky)
        return sky

    def _with_noise(
        self, sky: Sky, name: str, rng: np.random.Generator, shape_noise: str | None
    ) -> Noisy:
        """``sky`` with the variance of its noise, which is added if that is asked for."""
        require_rows(sky, self._survey.rows)
        variance = self.maps.variance
        if shape_noise == "absent":
            return Noisy(sky)
        if variance is not None:
            given = self.files.beside(variance, name) if isinstance(variance, MapFile) else variance
            sky = sky.with_variance(np.asarray(given))
        expected = self._survey.noise() if self._settings.has_density else None
        if shape_noise == "add":
            if sky.variance is None:
                sky = sky.with_noise_power(self._survey.noise())
            return Noisy(sky.plus_noise(rng))
        if variance is None:
            return Noisy(*with_measured_noise(sky, self._radii, expected))
        check_variance(sky, self._radii)
        return Noisy(sky)

    def first(self) -> Noisy:
        """The first set of maps, as it is."""
        name = self.files.names[0]
        rng = self._generator(name)
        sky = self._read(name, rng, as_shear=self.maps.field == "shear")
        return self._with_noise(sky, name, rng, self.maps.shape_noise)


class MockSkies(Skies):
    """Mocks, which are given the footprint and the noise of the ``data`` if there are any.

    Attributes:
        copies: The moves that bring separate parts of a whole sky onto the data's footprint.
        patches: Into how many parts each of those is split.
    """

    def __init__(
        self, mocks: Mocks, settings: SkySettings, survey: Survey, data: Sky | None
    ) -> None:
        super().__init__("mocks", mocks, settings, survey)
        self._data = data
        self.copies: tuple[Symmetry, ...] = (Symmetry(),)
        self.patches = mocks.patches
        if data is None or mocks.patches == 1:
            return
        largest = max(max(row.scales) for row in survey.rows)
        room = data.area * (60 / largest) ** 2
        if data.seen is None and mocks.patches > room / _CRAMPED**2:
            raise InputError(
                f"{mocks.patches} patches are too small for scales of {largest:g} arcmin; the most "
                f"is {max(int(room / _CRAMPED**2), 1)}"
            )
        if data.seen is not None:
            if mocks.mask is None and mocks.weights is None:
                self.copies = separate_copies(data.seen, mocks.patches)
            self.patches = max(min(mocks.patches // len(self.copies), int(room / _ROOMY**2)), 1)
            _log.info(
                "Each mock gives %d copies of the footprint in %d patches",
                len(self.copies),
                self.patches,
            )

    def _on_footprint(self, sky: Sky, data: Sky) -> Iterator[Sky]:
        """``sky`` on the footprint of ``data``, as often as that fits."""
        if sky.nside != data.nside:
            raise InputError(f"The maps have nside {data.nside}, and the mocks {sky.nside}")
        if sky.weights is None:
            whole = sky.as_shear() if data.is_shear and not sky.is_shear else sky
            yield from (whole.moved(x).weighted(data.weights) for x in self.copies)
            return
        least = (1 - AREA_TOLERANCE) * data.area
        if data.weights is not None and self.maps.weights is None:
            shared = data.weights.maps * (sky.weights.maps > 0)
            if shared.any(axis=0).mean() * 360**2 / np.pi > least:
                yield sky.weighted(shared)
                return
        if abs(sky.area / data.area - 1) > AREA_TOLERANCE:
            raise InputError(
                f"A mock has {sky.area:.5g} deg^2 of its own, which neither cover nor match the "
                f"data's {data.area:.5g} deg^2. Errors do not scale with the area of a masked "
                "sky, so give mocks of the whole sky, or of the data's footprint."
            )
        yield sky

    def _require_clean(self, sky: Sky, data: Sky) -> None:
        """Raise if a mock that would get the data's noise by default seems to have it already."""
        level = noise_levels(sky, self._radii)[0]
        if 0.5 * data.noise_spectrum(0) < level.value - level.doubt < 2 * data.noise_spectrum(0):
            raise InputError(
                "The mocks seem to hold shape noise. Set their shape_noise to present, or to add."
            )

    def load(self, name: str) -> Iterator[Sky]:
        """The independent skies of one mock."""
        rng, data, shape_noise = self._generator(name), self._data, self._settings.mock_noise
        as_shear = self.maps.field == "shear"
        if data is not None and not self.maps.stated("field"):
            as_shear = data.is_shear
        read = self._read(name, rng, as_shear=as_shear)
        for sky in [read] if data is None else self._on_footprint(read, data):
            if data is not None and shape_noise == "add":
                if self.maps.file and not self.maps.shape_noise and name == self.files.names[0]:
                    self._require_clean(sky, data)
                sky = _with_noise_of(data, sky)
            yield self._with_noise(sky, name, rng, shape_noise).sky
