"""The data set that the settings of `bcm measure galaxies` lead to."""

from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import NamedTuple, cast

import numpy as np
from tqdm import tqdm

from bcm_likelihood.settings.common import map3_edges
from bcm_likelihood.settings.galaxies import (
    ARCMIN_PER_UNIT,
    CatalogueFiles,
    GalaxySettings,
    TreeCorrFile,
)
from bcm_likelihood.surveys.survey import Survey
from emulator_core import DataSet, InputError
from emulator_core._jax.arrays import Floats
from emulator_core.datasets.covariance import joined_covariance
from emulator_core.datasets.dataset import check_length
from emulator_core.datasets.rows import Row, all_rows
from measurement.footprints import footprint_of_galaxies
from measurement.galaxies.catalogue import Galaxies
from measurement.galaxies.files import Columns, count_rows, read_galaxies
from measurement.galaxies.from_treecorr import Imported, from_correlation, from_moments
from measurement.galaxies.moments import Estimator, GalaxyMoments, default_patches
from measurement.galaxies.null_tests import NullTest
from measurement.galaxies.third_order import smallest_first
from measurement.jobs import Arrays, Results, fingerprint, on_each_rank, on_first_rank

#: How far a mock's extent, and the shape noise of its mean shear, may be from the data's.
_LIKENESS = 0.2
#: In arcmin: where the B modes of xi alone are looked for.
_TEST_RADII = (1.0, 2.0, 4.0, 8.0, 16.0, 32.0, 64.0)


class Outcome(NamedTuple):
    """A data set, and the null tests of its catalogue if that was measured here."""

    data: DataSet
    null_tests: dict[str, NullTest]


def _import_file(entry: TreeCorrFile, settings: GalaxySettings, survey: Survey) -> Imported:
    edges = map3_edges(settings.map3_range)
    is_stated = "map3_range" in settings.model_fields_set
    if entry.moments and entry.units:
        if len(entry.bins) == 3 and not is_stated:
            raise InputError(
                "it does not say which triangles Map3 was summed over. Set map3_range to the bins "
                "of its three-point function, or to 'complete' for the whole integral."
            )
        unit = ARCMIN_PER_UNIT[entry.units]
        found = from_moments(entry.moments, entry.bins, survey.rows, unit, entry.separations)
        return found._replace(map3_range=edges)
    if len(entry.bins) == 3 and is_stated and edges is None:
        raise InputError("its own bins are the range, so leave out 'map3_range: complete'")
    return from_correlation(entry.correlation, entry.bins, survey.rows, edges)


def _import_files(
    entries: list[TreeCorrFile], settings: GalaxySettings, survey: Survey
) -> Imported:
    values, ranges = {}, set()
    for entry in entries:
        try:
            found = _import_file(entry, settings, survey)
        except InputError as error:
            raise InputError(f"{entry.correlation or entry.moments}: {error}") from error
        for row, value in zip(found.rows, found.vector, strict=True):
            if row in values:
                raise InputError(f"Two of TreeCorr's files give {row}")
            values[row] = value
        if len(entry.bins) == 3:
            ranges.add(found.map3_range)
    if len(ranges) > 1:
        raise InputError("TreeCorr's three-point functions must all have the same bins")
    order = list(dict.fromkeys(row.statistic for row in survey.rows))
    if missing := set(order) - {row.statistic for row in values}:
        raise InputError(f"None of TreeCorr's files gives {min(missing)}")
    rows = tuple(sorted(values, key=lambda row: order.index(row.statistic)))
    return Imported(rows, np.array([values[row] for row in rows]), next(iter(ranges), None))


def _read(files: CatalogueFiles, paths: list[Path], n_bins: int) -> Galaxies:
    galaxies = read_galaxies(paths, files)
    if galaxies.n_bins != n_bins:
        raise InputError(
            f"{paths[0]} has galaxies in {galaxies.n_bins} source bin(s), and sources has "
            f"{n_bins}. The key bins names their column."
        )
    return galaxies


def _likeness(galaxies: Galaxies) -> Floats:
    return np.append(galaxies.noise(), galaxies.extent)


def _named_by_contents(files: CatalogueFiles) -> dict[str, Path]:
    """The mocks, once it is known that each has the columns."""
    paths = files.paths()
    count_rows(paths, files)
    named = {fingerprint([path])[:20]: path for path in tqdm(paths, "Mocks' files", delay=3)}
    if len(named) < max(len(paths), 2):
        raise InputError("A covariance needs several mocks, and no two may be the same")
    return named


def _measure_mocks(
    files: CatalogueFiles, estimator: Estimator, n_bins: int, data: Galaxies | None, folder: Path
) -> Floats:
    """[mock, row, factors of Mx]. A mock whose file has changed is measured again."""
    paths = on_first_rank(lambda: _named_by_contents(files))
    expected = on_first_rank(lambda: _likeness(data or _read(files, files.paths()[:1], n_bins)))

    def measure(name: str) -> Arrays:
        galaxies = _read(files, [paths[name]], n_bins)
        *noise, extent = _likeness(galaxies) / expected
        if np.abs(np.log([*noise, extent])).max() > _LIKENESS:
            raise InputError(
                f"{paths[name]} has {extent:.2f} times the extent, and {np.round(noise, 2)} times "
                "the noise variance, of the catalogue. Mocks need its footprint, weights and noise."
            )
        return {"values": estimator.measure(galaxies).parts[0]}

    settings = {**estimator.settings(), "columns": files.part(Columns)}
    results = Results(folder, settings)
    results.complete(list(paths), measure)
    return on_first_rank(lambda: np.array([results[name]["values"] for name in paths]))


def _analytic(survey: Survey, galaxies: Galaxies | None) -> tuple[Floats, str]:
    footprint = None if galaxies is None else footprint_of_galaxies(galaxies)
    return survey.covariance(survey.model(), footprint)


def _joined(survey: Survey, names: list[str], sample: Floats, analytic: Floats) -> Floats:
    """The block of the statistics ``names`` from ``sample``, and the rest from ``analytic``."""
    is_mocked = np.array([row.statistic in names for row in survey.rows])
    blocks = [analytic[np.ix_(~is_mocked, ~is_mocked)], sample[np.ix_(is_mocked, is_mocked)]]
    order = np.argsort(is_mocked, kind="stable")
    joined = np.empty_like(sample)
    joined[np.ix_(order, order)] = joined_covariance(blocks, analytic[np.ix_(order, order)])
    return joined


def _plan(settings: GalaxySettings) -> tuple[Survey, Floats | None]:
    """The survey with the rows and the range that the data set will have, and TreeCorr's values."""
    survey = Survey.from_settings(settings)
    if entries := settings.treecorr:
        rows, values, edges = on_first_rank(lambda: _import_files(entries, settings, survey))
        stated = settings.model_copy(update={"map3_range": list(edges or []) or "complete"})
        return replace(survey, settings=stated, rows=rows), values
    if settings.map3_range == "complete":
        return survey, None
    rows = tuple(smallest_first(x) if x.statistic == "map3" else x for x in survey.rows)
    return replace(survey, rows=rows), None


def _rows_for_b_modes(rows: tuple[Row, ...], galaxies: Galaxies) -> tuple[Row, ...]:
    """Map2 on the scales of ``rows``, if they have none. Its B mode is the sharpest null test."""
    if any(row.statistic == "map2" for row in rows):
        return ()
    radii = {radius for row in rows if row.statistic == "map3" for radius in row.scales}
    if not radii:
        edges = [edge for row in rows for edge in row.scales]
        radii = {x for x in _TEST_RADII if min(edges) <= x <= max(edges) / 2}
    # The footprint must hold the apertures, and the smallest must hold some galaxies.
    usable = [x for x in sorted(radii) if galaxies.density**-0.5 <= x <= galaxies.extent / 8]
    return all_rows(galaxies.n_bins, {"map2": usable or None})


def _measure_data(
    settings: GalaxySettings, estimator: Estimator, galaxies: Galaxies, folder: Path
) -> GalaxyMoments:
    files = cast(CatalogueFiles, settings.catalogue)
    contents = on_first_rank(lambda: fingerprint(files.paths()))
    identity = {"catalogue": contents, "columns": files.part(Columns)}
    patches = settings.patches or default_patches(len(galaxies))
    return estimator.measure_resumably(galaxies, patches, folder, identity)


def measure_galaxies(settings: GalaxySettings, work: Path) -> Outcome:
    """On every rank. The sums of each patch and mock stay in ``work``, to resume from."""
    survey, values = _plan(settings)
    check_length(len(survey.rows))
    edges, n_bins = map3_edges(survey.settings.map3_range), survey.sources.n_bins
    rows, kept, galaxies = survey.rows, slice(len(survey.rows)), None
    if files := settings.catalogue:
        galaxies = on_each_rank(lambda: _read(files, files.paths(), n_bins))
        if values is None:
            rows += _rows_for_b_modes(rows, galaxies)
    estimator = Estimator(rows, edges, settings.multipoles, settings.grid_accuracy)
    if galaxies is not None:
        on_each_rank(partial(estimator.check, galaxies))

    # The model and the covariance come first, as they may refuse the settings.
    mocks = None
    if settings.mocks is None or settings.mock_statistics:
        covariance, note = on_first_rank(lambda: _analytic(survey, galaxies))
    else:
        on_first_rank(lambda: survey.model().rows)
    if settings.mocks is not None:
        mocks = _measure_mocks(settings.mocks, estimator, n_bins, galaxies, work / "mocks")
        sample = np.atleast_2d(np.cov(mocks[:, kept, 0], rowvar=False))
        if names := settings.mock_statistics:
            covariance = _joined(survey, names, sample, covariance)
            note = f"{len(mocks)} mock catalogues for {', '.join(names)}. The rest: {note}"
        else:
            covariance, note = sample, f"{len(mocks)} mock catalogues."

    tests, origin = {}, "Measured by TreeCorr."
    if values is None and galaxies is not None:
        moments = _measure_data(settings, estimator, galaxies, work / "patches")
        values, origin = moments.vector[kept], f"Measured on {len(galaxies)} galaxies."
        tests = moments.null_tests(mocks)
    elif values is None:
        values, origin = cast(Floats, mocks)[..., 0].mean(axis=0), "The mean of the mocks."
    notes = {
        "values": origin,
        "covariance": note,
        "p_values": {name: x.p_value for name, x in tests.items() if not np.isnan(x.p_value)},
        "settings": settings.record(),
    }
    data = DataSet(
        survey.sources,
        survey.rows,
        values,
        covariance,
        n_mocks=None if mocks is None else len(mocks),
        notes=notes,
        map3_range=edges,
        mock_statistics=tuple(settings.mock_statistics or ()) or None,
    )
    return Outcome(data, tests)
