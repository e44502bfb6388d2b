"""From a shear catalogue to xi+-, Map2 and Map3."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike
from tqdm import tqdm

from emulator_core._jax.arrays import Floats, positive_number, whole_number
from emulator_core.datasets.rows import Edges, Row, all_rows, check_rows, side_edges
from emulator_core.errors import InputError
from measurement.galaxies.catalogue import MAX_BINS, Complexes, Galaxies
from measurement.galaxies.multipoles import triangle_sums
from measurement.galaxies.null_tests import FEWEST, NULL_MODES, NullTest, scatter_of_sum
from measurement.galaxies.regions import Index, plates, split_into_patches
from measurement.galaxies.second_order import pair_sums, ring_edges, second_moments
from measurement.galaxies.third_order import Sides, smallest_first, third_moments
from measurement.jobs import Arrays, Results, on_first_rank
from measurement.memory import memory_budget, require_memory

MULTIPOLES, MAX_MULTIPOLES, MAX_PATCHES, MAX_ACCURACY = 30, 100, 1000, 8.0
_STATISTICS = ("xi_plus", "xi_minus", "map2", "map3")
#: In arcmin. The apertures' kernels are those of a flat sky.
_LARGEST_RADIUS = 150.0
#: A catalogue must span this many radii.
_SPAN = 5.0
#: Of the grids of one tile: at most, and for each galaxy and source bin.
_TILE_BYTES, _GALAXY_BYTES = 2e9, 2e4


def default_patches(count: int) -> int:
    """Enough for a null test, and for many ranks if there are many galaxies."""
    return int(min(np.clip(count // 500_000, 16, 128), max(count // 1000, 1)))


@dataclass(frozen=True, eq=False)
class GalaxyMoments:
    """What was measured on a catalogue.

    Attributes:
        rows: What each value is.
        parts: Each patch's part of each value, as [patch, row, factors of Mx].
        map3_range: The edges of the sides that Map3 was summed over, or None if it is complete.
    """

    rows: tuple[Row, ...]
    parts: Floats
    map3_range: Edges | None

    def _places(self, statistic: str) -> list[int]:
        return [i for i, row in enumerate(self.rows) if row.statistic == statistic]

    @property
    def vector(self) -> Floats:
        """The values, in the order of ``rows``."""
        return self.parts[..., 0].sum(axis=0)

    @property
    def errors(self) -> Floats:
        """Rough standard deviations of `vector`, from the scatter between the patches."""
        return scatter_of_sum(self.parts[..., 0])

    @property
    def xi_plus(self) -> Floats:
        """By pairs of source bins, then by angle."""
        return self.vector[self._places("xi_plus")]

    @property
    def xi_minus(self) -> Floats:
        """By pairs of source bins, then by angle."""
        return self.vector[self._places("xi_minus")]

    @property
    def map2(self) -> Floats:
        """By pairs of source bins, then by radius."""
        return self.vector[self._places("map2")]

    @property
    def map3(self) -> Floats:
        """For one source bin, over ``combinations_with_replacement(radii, 3)``."""
        return self.vector[self._places("map3")]

    def null_tests(self, mocks: Floats | None = None) -> dict[str, NullTest]:
        """The B modes and parity modes, by the names in `NULL_MODES`.

        Args:
            mocks: [mock, row, factors of Mx], to take the errors from in place of the patches,
                if there are enough.
        """
        tests = {}
        for name, (statistic, mode) in NULL_MODES.items():
            if places := self._places(statistic):
                rows, parts = [self.rows[i] for i in places], self.parts[:, places, mode]
                if mocks is None or len(mocks) < FEWEST:
                    tests[name] = NullTest.from_patches(rows, parts)
                else:
                    values = parts.sum(axis=0)
                    tests[name] = NullTest.from_mocks(rows, values, mocks[:, places, mode])
        return tests


class Estimator:
    """Measures the same values on any number of catalogues.

    Args:
        rows: Of xi_plus, xi_minus, map2 and map3.
        map3_range: The edges in arcmin of the bins of the two sides that Map3 is summed over. The
            first bin and radius of a row then belong to the vertex. None gives the whole integral.
        multipoles: The highest order of the three-point function in the angle between the sides.
        accuracy: A factor on the resolution of the grids, and on the reach of the exact pairs.
    """

    def __init__(
        self,
        rows: Sequence[Row],
        map3_range: ArrayLike | None = None,
        multipoles: int = MULTIPOLES,
        accuracy: float = 1.0,
    ) -> None:
        check_rows(rows, MAX_BINS)
        self.rows, self.map3_range = tuple(rows), side_edges(map3_range)
        self._multipoles = whole_number("multipoles", multipoles, 10, MAX_MULTIPOLES)
        self._accuracy = positive_number("accuracy", accuracy)
        if not 0.5 <= self._accuracy <= MAX_ACCURACY:
            raise InputError(f"The grids' accuracy must lie in [0.5, {MAX_ACCURACY:g}]")
        for row in rows:
            if row.statistic not in _STATISTICS:
                raise InputError(f"Galaxies give {', '.join(_STATISTICS)}, and not {row.statistic}")
            if row.statistic.startswith("map") and max(row.scales) > _LARGEST_RADIUS:
                raise InputError(f"On galaxies, radii may be up to {_LARGEST_RADIUS:g} arcmin")
        self._is_third = np.array([row.statistic == "map3" for row in rows])
        self._second = [row for row in rows if row.statistic != "map3"]
        self._third = [row for row in rows if row.statistic == "map3"]
        if self.map3_range is None:
            self._third = [smallest_first(row) for row in self._third]
        elif not self._third:
            raise InputError("map3_range has no effect without map3")

    @cached_property
    def _edges(self) -> Floats:
        return ring_edges(self._second)

    @cached_property
    def _sides(self) -> Sides:
        if self.map3_range is not None:
            return Sides.of_range(self.map3_range)
        return Sides.complete([radius for row in self._third for radius in row.scales])

    def _triangle_bytes(self, n_bins: int) -> float:
        if not self._third:
            return 0
        return 80 * (self._multipoles + 1) * n_bins**3 * len(self._sides.centres) ** 2

    def check(self, galaxies: Galaxies, patches_held: int = 1) -> None:
        """Raise at once if a source bin is missing, or the catalogue or the memory is too small."""
        highest = max(number for row in self.rows for number in row.bins)
        if highest > galaxies.n_bins:
            raise InputError(f"Source bin {highest} has no galaxy with a weight above 0")
        for row in self.rows:
            needed = row.scales[0] if row.statistic.startswith("xi") else _SPAN * max(row.scales)
            if row.statistic == "map3" and self.map3_range is not None:
                needed = min(needed, self.map3_range[-2])
            if needed > galaxies.extent:
                raise InputError(
                    f"The galaxies span {galaxies.extent:.3g} arcmin, and {row.statistic} at "
                    f"{row.scales} needs {needed:.3g}. Positions are in degrees, scales in arcmin."
                )
        require_memory(
            f"The measurement on {galaxies.n_bins} source bin(s)",
            min(_TILE_BYTES, _GALAXY_BYTES * len(galaxies) * galaxies.n_bins)
            + self._triangle_bytes(galaxies.n_bins) * (3 + patches_held / 2),
            memory_budget(None),
            "Use fewer source bins, patches, bins of the sides or ranks.",
        )

    def _sums(self, galaxies: Galaxies, patch: Index) -> Arrays:
        """The sums over the pairs and triangles that have their first galaxy in ``patch``."""
        reach = max(
            self._edges[-1] if self._second else 0, self._sides.edges[-1] if self._third else 0
        )
        pairs, triangles = np.zeros((), complex), np.zeros((), complex)
        for plate in plates(galaxies, patch, reach):
            if self._second:
                pairs = pairs + pair_sums(plate, self._edges, self._accuracy)
            if self._third:
                triangles = triangles + triangle_sums(
                    plate, self._sides.edges, self._multipoles, self._accuracy
                )
        return {"pairs": pairs, "triangles": triangles.astype(np.complex64)}

    def _combine(self, results: Callable[[], Iterable[Arrays]]) -> GalaxyMoments:
        def triangles() -> Iterable[Complexes]:
            return (result["triangles"] for result in results())

        pairs = np.array([result["pairs"] for result in results()])
        parts = np.zeros((len(pairs), len(self.rows), 4))
        if self._second:
            parts[:, ~self._is_third, :3] = second_moments(self._second, self._edges, pairs)
        if self._third:
            parts[:, self._is_third] = third_moments(self._third, self._sides, triangles)
        return GalaxyMoments(self.rows, parts, self.map3_range)

    def _patches(self, galaxies: Galaxies, count: int) -> list[Index]:
        most = min(MAX_PATCHES, int(np.count_nonzero(galaxies.weights)))
        return split_into_patches(galaxies, whole_number("patches", count, 1, most))

    def measure(self, galaxies: Galaxies, patches: int = 1) -> GalaxyMoments:
        """In this process alone. Errors and p-values need several ``patches``."""
        regions = self._patches(galaxies, patches)
        self.check(galaxies, len(regions))
        results = [self._sums(galaxies, x) for x in tqdm(regions, "Patches", delay=3, leave=False)]
        return self._combine(lambda: results)

    def settings(self) -> dict[str, object]:
        """All that the results depend on, but for the catalogue."""
        return {
            "rows": self.rows,
            "map3_range": self.map3_range,
            "multipoles": self._multipoles,
            "accuracy": self._accuracy,
        }

    def measure_resumably(
        self, galaxies: Galaxies, patches: int, folder: Path, identity: Mapping[str, object]
    ) -> GalaxyMoments:
        """`measure` over all MPI ranks, keeping each patch's sums in ``folder``.

        ``identity`` tells this catalogue from others, as JSON can hold it.
        """
        regions = {f"patch {i}": x for i, x in enumerate(self._patches(galaxies, patches), 1)}
        results = Results(folder, {**identity, **self.settings(), "patches": patches})
        results.complete(
            list(regions),
            lambda name: self._sums(galaxies, regions[name]),
            lambda _: self.check(galaxies),
        )
        return on_first_rank(lambda: self._combine(lambda: (results[x] for x in regions)))


def galaxy_moments(
    galaxies: Galaxies,
    radii: ArrayLike | None = None,
    *,
    xi: ArrayLike | None = None,
    map3: bool = True,
    map3_range: ArrayLike | None = None,
    multipoles: int = MULTIPOLES,
    accuracy: float = 1.0,
    patches: int | None = None,
) -> GalaxyMoments:
    """Map2, Map3 and xi+- of a shear catalogue, for all combinations of its source bins.

    Each is a ratio of sums over pairs or triangles of different galaxies, so neither the mask nor
    shape noise biases it. ``LensingModel(sources, rows=g.rows, map3_range=g.map3_range)`` predicts
    ``g.vector``.

    Args:
        galaxies: The catalogue.
        radii: Of the apertures, in arcmin.
        xi: The edges of the bins of xi+ and xi-, in arcmin.
        map3: False leaves out Map3, which takes most of the time.
        map3_range: As for `Estimator`. The smallest radius of each value is put at the vertex.
        multipoles: As for `Estimator`.
        accuracy: As for `Estimator`.
        patches: The number of regions whose scatter gives the errors and p-values.

    Raises:
        InputError: The scales are out of range, or the catalogue is too small or sparse for them.
    """
    if not isinstance(galaxies, Galaxies):
        raise InputError(f"galaxy_moments takes Galaxies, not {type(galaxies).__name__}")
    scales = {"xi_plus": xi, "xi_minus": xi, "map2": radii, "map3": radii if map3 else None}
    rows = all_rows(galaxies.n_bins, scales)
    if map3_range is not None:
        rows = tuple(smallest_first(x) if x.statistic == "map3" else x for x in rows)
    estimator = Estimator(rows, map3_range, multipoles, accuracy)
    return estimator.measure(
        galaxies, default_patches(len(galaxies)) if patches is None else patches
    )
