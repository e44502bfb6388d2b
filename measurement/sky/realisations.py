"""A data vector from each of many maps, and from each of their patches."""

import zlib
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import lru_cache
from itertools import compress
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from emulator_core._jax.arrays import Floats
from emulator_core.datasets.rows import CORRELATIONS, Row
from emulator_core.errors import InputError
from measurement.jobs import Arrays, Results, on_first_rank
from measurement.sky.correlations import correlations, require_measurable
from measurement.sky.maps import Sky
from measurement.sky.moments import moments, require_resolved
from measurement.sky.patches import equal_area_patches
from measurement.sky.weights import Weights

#: The share by which the areas of footprints that stand for each other may differ.
AREA_TOLERANCE = 0.05


def require_rows(sky: Sky, rows: Sequence[Row]) -> None:
    """Raise unless maps of this field and resolution can give ``rows``."""
    xi = [row for row in rows if row.statistic in CORRELATIONS]
    require_measurable(xi, sky.nside, is_shear=sky.is_shear)
    radii = [radius for row in rows if row.statistic not in CORRELATIONS for radius in row.scales]
    require_resolved(min(radii, default=np.inf), sky.nside)


@lru_cache(maxsize=1)
def _labels(nside: int, patches: int, weights: Weights | None) -> NDArray[np.int16]:
    return equal_area_patches(nside, patches, None if weights is None else weights.seen)


def measure(sky: Sky, rows: Sequence[Row], patches: int = 1) -> Floats:
    """The values of ``rows`` as [patch, row]. See `moments` for the patches of a weighted sky."""
    require_rows(sky, rows)
    labels = None if patches == 1 else _labels(sky.nside, patches, sky.weights)
    is_xi = np.array([row.statistic in CORRELATIONS for row in rows])
    vectors = np.empty((patches, len(rows)))
    for chosen, estimator in [(~is_xi, moments), (is_xi, correlations)]:
        if chosen.any():
            vectors[:, chosen] = estimator(sky, list(compress(rows, chosen)), labels)
    return vectors


class Measured(NamedTuple):
    """What many maps gave.

    Attributes:
        vectors: As [sky, patch, row].
        area: Of one sky's data, in deg^2.
        nside: Of the maps.
        is_weighted: Whether the maps have a mask or weights, so that their patches differ.
    """

    vectors: Floats
    area: float
    nside: int
    is_weighted: bool

    def covariance(self) -> tuple[Floats, int]:
        """That of one sky's values, and the number of realisations that it is worth.

        A sky's value is the mean over its patches, which are taken to be independent. Those that
        differ in their weights are each compared with the same patch of the other skies.
        """
        skies, patches, n_rows = self.vectors.shape
        means = self.vectors.mean(axis=0 if self.is_weighted else (0, 1))
        freedom = patches * (skies - 1) if self.is_weighted else patches * skies - 1
        if freedom < 1:
            raise InputError("A covariance needs more than one mock, or patches of a whole sky")
        deviations = (self.vectors - means).reshape(-1, n_rows)
        return deviations.T @ deviations / (freedom * patches), freedom + 1


class Realisations(NamedTuple):
    """Maps that are measured alike.

    Attributes:
        names: One for each set of maps.
        load: Gives the independent skies of a name, with their weights and noise.
        identify: Gives what identifies the files of a name.
        rows: What to measure.
        patches: The number of parts into which each sky is split.
    """

    names: Sequence[str]
    load: Callable[[str], Iterable[Sky]]
    identify: Callable[[str], str]
    rows: Sequence[Row]
    patches: int = 1

    def _measure(self, name: str) -> Arrays:
        vectors = []
        for sky in self.load(name):
            vectors.append(measure(sky, self.rows, self.patches))
        return Measured(np.array(vectors), sky.area, sky.nside, sky.weights is not None)._asdict()

    def measure_all(self, folder: Path, settings: Mapping[str, object]) -> Measured:
        """All sets, over the MPI ranks. Results in ``folder`` are kept, so sets may be added.

        ``settings`` must hold all that they depend on, but for the files' contents.
        """

        def named() -> dict[str, str]:
            return {f"{zlib.crc32(x.encode()):08x}_{self.identify(x)[:16]}": x for x in self.names}

        tasks = on_first_rank(named)
        results = Results(folder, settings)
        results.complete(list(tasks), lambda task: self._measure(tasks[task]))
        found = [results[task] for task in tasks]
        areas, nsides, weighted = (
            np.array([x[key] for x in found]) for key in Measured._fields[1:]
        )
        if np.ptp(nsides) or np.ptp(areas) > AREA_TOLERANCE * areas.mean():
            raise InputError(
                f"The mocks must be alike, but have nside {np.unique(nsides).tolist()} and areas "
                f"from {areas.min():.5g} to {areas.max():.5g} deg^2"
            )
        vectors = np.concatenate([x["vectors"] for x in found])
        return Measured(vectors, float(areas.mean()), int(nsides[0]), bool(weighted.any()))
