"""A data vector from each of many maps, and from each of their patches."""

import zlib
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from emulator_core.arrays import Floats
from emulator_core.datasets.rows import CORRELATIONS, Row
from emulator_core.errors import InputError
from measurement.jobs import Arrays, Results, on_first_rank
from measurement.sky.apertures import moments, require_resolved
from measurement.sky.correlations import correlations, require_measurable
from measurement.sky.maps import Sky
from measurement.sky.patches import equal_area_patches


class Measured(NamedTuple):
    """Vectors as [realisation, row], the area of each in deg^2, and the maps' nside."""

    vectors: Floats
    area: float
    nside: int


@dataclass(frozen=True)
class Realisations:
    """Maps that are measured alike.

    Attributes:
        names: One for each set of maps.
        load: Gives the maps of a name; it may draw from the generator.
        identify: Gives what identifies the files of a name.
        rows: What to measure.
        noise: sigma_e^2 / n of each bin in arcmin^2, as the maps have it once they are measured.
        add_noise: Whether that noise has yet to be added.
        patches: The number of realisations in each set.
        max_masked: See `aperture_moments`.
        seed: With a set's name, it fixes the random numbers.
    """

    names: Sequence[str]
    load: Callable[[str, np.random.Generator], Sky]
    identify: Callable[[str], str]
    rows: Sequence[Row]
    noise: Floats
    add_noise: bool
    patches: int
    max_masked: float
    seed: int

    def measure(self, name: str) -> Measured:
        """One set of maps."""
        rng = np.random.default_rng([self.seed, zlib.crc32(name.encode())])
        sky, is_xi = (
            self.load(name, rng),
            np.array([x.statistic in CORRELATIONS for x in self.rows]),
        )
        xi, apertures = (
            [self.rows[i] for i in np.flatnonzero(x).tolist()] for x in (is_xi, ~is_xi)
        )
        require_measurable(xi, sky.nside, is_shear=sky.is_shear)
        require_resolved(min((min(row.scales) for row in apertures), default=np.inf), sky.nside)
        if self.add_noise:
            sky.add_noise(self.noise, rng)
        labels = None
        if self.patches > 1:
            labels = (
                _whole_sky(sky.nside, self.patches)
                if sky.seen is None
                else equal_area_patches(sky.nside, self.patches, sky.seen)
            )
        vectors = np.empty((self.patches, len(self.rows)))
        if apertures:
            vectors[:, ~is_xi] = moments(sky, apertures, labels, self.noise, self.max_masked)
        if xi:
            vectors[:, is_xi] = correlations(sky, xi, labels)
        return Measured(vectors, sky.area / self.patches, sky.nside)

    def measure_all(self, folder: Path, settings: Mapping[str, Any]) -> Measured:
        """All sets, over the MPI ranks. Results in ``folder`` are kept, so sets may be added.

        ``settings`` must hold all that they depend on, but for the files' contents.
        """

        def named() -> dict[str, str]:
            return {f"{zlib.crc32(x.encode()):08x}_{self.identify(x)[:16]}": x for x in self.names}

        tasks = on_first_rank(named)

        def compute(task: str) -> Arrays:
            return self.measure(tasks[task])._asdict()

        results = Results(folder, settings)
        results.complete(list(tasks), compute)
        found = [results[task] for task in tasks]
        areas, nsides = (np.array([x[key] for x in found]) for key in ("area", "nside"))
        if np.ptp(nsides) or np.ptp(areas) > 0.02 * areas.mean():
            raise InputError(
                f"The mocks must be alike, but have nside {np.unique(nsides).tolist()} and areas "
                f"from {areas.min():.5g} to {areas.max():.5g} deg^2"
            )
        return Measured(
            np.concatenate([x["vectors"] for x in found]), float(areas.mean()), int(nsides[0])
        )


_whole_sky = lru_cache(maxsize=1)(equal_area_patches)
