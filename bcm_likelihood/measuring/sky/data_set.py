"""The data set of measured maps, with a covariance from mocks or from theory."""

import logging
from pathlib import Path
from typing import Any

import numpy as np

from bcm_likelihood.measuring.sky.skies import MockSkies, Noisy, Skies
from bcm_likelihood.settings.sky import SkySettings
from bcm_likelihood.surveys.survey import Survey
from emulator_core import DataSet, InputError
from emulator_core._jax.arrays import Floats
from emulator_core.covariance.footprint import Footprint
from emulator_core.datasets.dataset import check_length
from measurement.footprints import footprint_of_maps
from measurement.jobs import fingerprint, on_first_rank
from measurement.sky.lost_mean import Restoration, restoration
from measurement.sky.maps import Sky
from measurement.sky.realisations import Measured, Realisations, measure

_log = logging.getLogger(__name__)
#: Files are known by their contents, so that mocks may be moved, and more be added.
_PLACES: dict[str, Any] = {"file": True, "lognormal": True} | {
    name: {"file"} for name in ("mask", "weights", "variance")
}


def _rounded(values: Floats) -> list[float]:
    return [float(f"{x:.4g}") for x in values]


def _data(settings: SkySettings, survey: Survey) -> tuple[Noisy | None, dict[str, object]]:
    """The data, if any, and all of them that the mocks' results depend on."""
    if settings.maps is None:
        return None, {}
    skies = Skies("maps", settings.maps, settings, survey)
    if len(skies.files.names) > 1:
        raise InputError(f"maps must be one set of maps, and {len(skies.files.names)} match")
    data, paths = skies.first(), skies.files.paths(skies.files.names[0])
    return data, {
        "footprint": data.sky.weights and data.sky.weights.digest,
        "shear": data.sky.is_shear,
        "noise": _rounded(data.sky.noise_power()),
        "variance": settings.maps.variance and fingerprint(paths),
    }


def _report_noise(sky: Sky, settings: SkySettings, survey: Survey) -> None:
    """Say so if the noise in use is not the one that the settings' density would give."""
    if settings.has_density and not np.allclose(sky.noise_power(), survey.noise(), 1e-3, 0):
        _log.warning(
            "The maps have sigma_e^2 / n = %s arcmin^2, which is used. The settings give %s.",
            _rounded(sky.noise_power()),
            _rounded(survey.noise()),
        )


def _measure_mocks(
    skies: MockSkies, settings: SkySettings, survey: Survey, work: Path, data: dict[str, object]
) -> Measured:
    """Results in ``work`` are used again if nothing that they depend on has changed."""
    depends = {
        "rows": survey.rows,
        "mocks": skies.maps.model_dump(mode="json", exclude=_PLACES),
        "data": data,
        "seed": settings.seed,
        "noise": survey.noise().tolist() if settings.has_density else None,
        "n(z)": survey.sources.fingerprint(),
    }
    if skies.maps.lognormal:
        depends["model"] = {
            k: v for k, v in settings.record().items() if k not in ("maps", "mocks")
        }
    files = skies.files
    plan = Realisations(
        files.names, skies.load, lambda x: fingerprint(files.paths(x)), survey.rows, skies.patches
    )
    return plan.measure_all(work, depends)


def _footprint(sky: Sky) -> Footprint:
    if sky.weights is None and (sky.variance is None or sky.variance.shape[1] == 1):
        return Footprint.disc(sky.area, sky.noise_power())
    variance = np.zeros((len(sky.fields), 1)) if sky.variance is None else sky.variance
    weights = sky.weights_of(0) if sky.weights is None else sky.weights.maps
    return footprint_of_maps(weights, variance, shear=sky.is_shear)


def _from_noise_level(data: Noisy, survey: Survey) -> Floats:
    """The covariance from the error of a measured noise N, which adds N / (8 pi R^2) to Map2."""
    shifts = np.zeros((len(data.sky.fields), len(survey.rows)))
    if data.noise_error is not None:
        errors = data.noise_error * data.sky.noise_power()
        for i, (statistic, bins, scales) in enumerate(survey.rows):
            if statistic == "map2" and bins[0] == bins[1]:
                shifts[bins[0] - 1, i] = errors[bins[0] - 1] / (8 * np.pi * scales[0] ** 2)
    return shifts.T @ shifts


def _restoration(sky: Sky, survey: Survey, nside: int | None) -> Restoration:
    """What gives xi_kappa back what it lost with the footprint's mean."""
    if survey.settings.scales.get("xi_kappa") is None or sky.weights is None:
        return Restoration(np.eye(len(survey.rows)), np.zeros(len(survey.rows)))
    model = survey.model(nside)
    predicted = np.asarray(model.predict(*survey.point).vector)
    return restoration(sky, survey.rows, survey.spectrum(model), predicted)


def measure_sky(settings: SkySettings, work: Path) -> DataSet:
    """The data set of ``settings``, on every rank. The mocks' results stay in ``work``."""
    survey = Survey.from_settings(settings)
    check_length(len(survey.rows))
    data, identity = _data(settings, survey)
    sky = None if data is None else data.sky
    skies = None
    if settings.mocks is not None:
        skies = MockSkies(settings.mocks, settings, survey, sky)
        sky = sky or skies.first().sky
    assert sky is not None  # The settings have maps or mocks.
    on_first_rank(lambda: _report_noise(sky, settings, survey))
    nside = sky.nside if settings.pixel_window else None
    restore = _restoration(sky, survey, nside)
    area = sky.area
    if data is not None:
        values = on_first_rank(lambda: measure(sky, survey.rows)[0])

    if skies is None:
        n_mocks = None
        covariance, note = survey.covariance(survey.model(nside), _footprint(sky))
    else:
        mocks = _measure_mocks(skies, settings, survey, work, identity)
        covariance, n_mocks = mocks.covariance()
        count, patches, _ = mocks.vectors.shape
        note = f"{count} mocks of {mocks.area:.5g} deg^2, each in {patches} patch(es)."
        if data is None:
            values = mocks.vectors.mean(axis=(0, 1))
            covariance *= patches
            area /= patches
    covariance = restore.matrix @ covariance @ restore.matrix.T
    if data is not None and settings.mock_noise != "present":
        covariance = covariance + _from_noise_level(data, survey)

    notes = {
        "values": "Measured on maps." if data else "The mean of the mocks.",
        "covariance": note,
        "area_deg2": area,
        "noise_arcmin2": sky.noise_power(),
        "settings": settings.record(),
    }
    values = restore.matrix @ (values + restore.noise)
    return DataSet(survey.sources, survey.rows, values, covariance, n_mocks, nside, notes=notes)
