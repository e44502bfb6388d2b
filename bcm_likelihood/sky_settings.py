"""The settings of `bcm measure sky`, and the data set that they lead to."""

from collections.abc import Callable, Mapping
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from bcm_likelihood.map_sets import FILE_SETTINGS, MapFiles
from bcm_likelihood.settings import located, mapping, number
from bcm_likelihood.survey import Survey
from emulator_core import DataSet, InputError
from emulator_core.arrays import Floats, whole_number
from emulator_core.covariance.footprint import Footprint
from emulator_core.datasets.dataset import check_length
from emulator_core.datasets.rows import STATISTICS
from measurement.jobs import fingerprint, on_first_rank
from measurement.sky.footprint import MAX_MASKED
from measurement.sky.lognormal import lognormal_maps
from measurement.sky.map_files import read_maps
from measurement.sky.maps import MAX_NSIDE, Sky
from measurement.sky.patches import MAX_PATCHES
from measurement.sky.realisations import Measured, Realisations

_OWN = ("maps", "mocks", "pixel_window", "max_masked", "seed")
_MAX_MOCKS = 100_000

Loader = Callable[[str, np.random.Generator], NDArray[Any]]


def _lognormal(
    given: Mapping[str, Any], survey: Survey, windowed: bool
) -> tuple[list[str], Loader]:
    nside = whole_number("nside", given.get("nside"), 16, MAX_NSIDE)

    @cache
    def generator() -> Callable[[np.random.Generator], Floats]:
        return lognormal_maps(
            survey.sources, survey.spectrum(survey.model(nside if windowed else None)), nside
        )

    count = whole_number("lognormal", given["lognormal"], 1, _MAX_MOCKS)
    return [str(i) for i in range(count)], lambda _, rng: generator()(rng)


def _realisations(
    section: str, own: Mapping[str, Any], survey: Survey, folder: Path
) -> tuple[Realisations, dict[str, Any]]:
    """What ``section`` describes, and all that its results depend on but for the maps."""
    known = [*FILE_SETTINGS, "lognormal", "nside", "mask", "shape_noise"]
    if section == "mocks":
        known.append("patches")
    given = mapping(section, own[section], tuple(known))
    if ("file" in given) == ("lognormal" in given) or given.keys() & (
        FILE_SETTINGS if "lognormal" in given else ["nside"]
    ):
        raise InputError(f"{section} needs either file, or lognormal and nside")
    noise_is = str(given.get("shape_noise", "")).lower()
    if noise_is not in ("present", "add", "absent"):
        raise InputError(f"Set shape_noise of {section} to present, add or absent")
    files = MapFiles(given, survey.sources, folder) if "file" in given else None
    names, load = (
        (files.names, files.load) if files else _lognormal(given, survey, own["pixel_window"])
    )
    if section == "maps" and len(names) > 1:
        raise InputError(f"maps must be one set of maps, and {len(names)} match")
    mask, mask_paths = None, []
    if given.get("mask"):
        path = located(folder, given["mask"])
        ordering = given.get("ordering") if path.suffix == ".npy" else None
        found = read_maps(path, ordering, [1], any_unit=True)
        mask, mask_paths = found.maps[0], [path]
        if files:
            files.frames[path] = found.frame
    realisations = Realisations(
        names=[f"{section} {name}" for name in names],
        load=lambda name, rng: Sky.of(load(name.partition(" ")[2], rng), mask),
        identify=lambda name: fingerprint(files.paths(name.partition(" ")[2]) if files else []),
        rows=survey.rows,
        noise=survey.noise() * (noise_is != "absent"),
        add_noise=noise_is == "add",
        patches=whole_number("patches", given.get("patches", 1), 1, MAX_PATCHES),
        max_masked=number("max_masked", own["max_masked"]),
        seed=whole_number("seed", own["seed"], 0, 2**32),
    )
    unused = ("file", "lognormal", "mask")
    return realisations, {
        **{name: value for name, value in given.items() if name not in unused},
        **{name: own[name] for name in ("max_masked", "seed")},
        **(
            {}
            if files
            else {"model": survey.settings.record(), "pixel_window": own["pixel_window"]}
        ),
        "mask": fingerprint(mask_paths),
        "rows": survey.rows,
        "noise": realisations.noise.tolist(),
        "n(z)": survey.sources.fingerprint(),
    }


def _mock_covariance(mocks: Measured, data: Measured | None) -> tuple[Floats, str]:
    if data is not None and data.nside != mocks.nside:
        raise InputError(f"The maps have nside {data.nside}, and the mocks {mocks.nside}")
    area = (data or mocks).area
    note = f"{len(mocks.vectors)} mocks of {mocks.area:.5g} deg^2, scaled to {area:.5g} deg^2."
    return np.atleast_2d(np.cov(mocks.vectors, rowvar=False)) * mocks.area / area, note


def measure_sky(given: dict[str, Any], folder: Path, work: Path) -> DataSet:
    """The data set of the settings ``given``, on every rank. Mocks' results stay in ``work``."""
    own = {"pixel_window": True, "max_masked": MAX_MASKED, "seed": 0}
    own |= {name: given[name] for name in _OWN if given.get(name) is not None}
    survey = Survey.from_settings({x: y for x, y in given.items() if x not in _OWN}, folder)
    for needed in (
        ["sources"],
        ["galaxies_per_arcmin2"],
        ["sigma_e_per_component"],
        STATISTICS,
        _OWN[:2],
    ):
        if not any(given.get(name) is not None for name in needed):
            raise InputError(f"The settings need {' or '.join(needed)}")
    if "area_deg2" in given or not isinstance(own["pixel_window"], bool):
        raise InputError("The area comes from the maps, and pixel_window is true or false")
    if given.get("map3_range", "complete") != "complete":
        raise InputError("Maps give the complete Map3, so leave out map3_range")
    check_length(len(survey.rows))
    sets = {x: _realisations(x, own, survey, folder) for x in _OWN[:2] if x in own}
    if "mocks" in sets:
        plan = sets["mocks"][0]
        if len(plan.names) * plan.patches < 2:
            raise InputError("A covariance needs more than one mock or patch")
        noisy = [x.noise.any() for x, _ in sets.values()]
        if noisy[0] != noisy[-1]:
            raise InputError("The maps and the mocks must both have shape noise, or neither")

    data = None
    if "maps" in sets:
        data = on_first_rank(lambda: sets["maps"][0].measure(sets["maps"][0].names[0]))
    mocks = plan.measure_all(work, sets["mocks"][1]) if "mocks" in sets else None
    measured: Any = data or mocks
    nside = measured.nside if own["pixel_window"] else None
    if mocks is None:
        noise = sets["maps"][0].noise
        footprint = Footprint.disc(measured.area, noise)
        covariance, note = survey.covariance(survey.model(nside), footprint)
    else:
        covariance, note = _mock_covariance(mocks, data)
    origin = "Measured on maps." if data else "The mean of the mocks."
    notes = {"values": origin, "covariance": note, "area_deg2": measured.area, "settings": given}
    values, n_mocks = measured.vectors.mean(axis=0), mocks and len(mocks.vectors)
    return DataSet(survey.sources, survey.rows, values, covariance, n_mocks, nside, notes=notes)
