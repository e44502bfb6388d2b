"""The YAML description of a survey and a point, from which mock data are made."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import numpy as np

from bcm_likelihood.settings import (
    example_settings,
    numbers,
    point_from,
    point_settings,
    rows_from,
    sources_from,
)
from emulator_core import Baryons, Cosmology, InputError, LensingModel, Sources, Systematics
from emulator_core.arrays import Floats
from emulator_core.datasets.dataset import DataSet, check_length
from emulator_core.datasets.rows import STATISTICS, Row
from emulator_core.errors import refuse_unknown
from emulator_core.lensing.gaussian_covariance import gaussian_covariance

_COVARIANCE_NOTE = (
    "Analytic: Gaussian terms with shape noise, and the cross terms between the second-order "
    "statistics. It lacks the non-Gaussian, super-sample and second-by-third-order terms, so it "
    "understates the errors, those of Map3 most."
)


@dataclass(frozen=True)
class Survey:
    """A survey and the point at which to predict it; `data/euclid_dr1.yaml` lists the settings."""

    settings: dict[str, Any]
    sources: Sources
    rows: tuple[Row, ...]
    point: tuple[Cosmology, Baryons | None, Systematics]

    @classmethod
    def from_settings(cls, given: dict[str, Any], folder: Path = Path()) -> Self:
        """Settings that are left out are Euclid DR1's; files are found relative to ``folder``."""
        defaults = example_settings()
        refuse_unknown(given, [*defaults, *STATISTICS], "setting")
        if given.keys() & STATISTICS:
            defaults |= dict.fromkeys(STATISTICS)
        settings = defaults | given | point_settings(given)
        sources = sources_from(settings["sources"], folder)
        stated = {name: value for name, value in settings.items() if value is not None}
        return cls(stated, sources, rows_from(settings, sources.n_bins), point_from(given))

    def model(self) -> LensingModel:
        """The survey's model."""
        names = ("response", "accuracy", "beyond_range")
        options = {name: self.settings[name] for name in names if name in self.settings}
        return LensingModel(self.sources, rows=self.rows, **options)

    def _positive(self, name: str, per_bin: bool = True) -> Floats:
        values = numbers(name, self.settings.get(name))
        if values.shape not in [(), (self.sources.n_bins,)][: 1 + per_bin] or values.min() <= 0:
            each = ", or one for each source bin" * per_bin
            raise InputError(f"{name} must be a positive number{each}")
        return values

    def mock(self) -> DataSet:
        """The noise-free prediction, with a Gaussian covariance."""
        check_length(len(self.rows))
        n_bins, density = self.sources.n_bins, self._positive("galaxies_per_arcmin2")
        per_bin = density if density.ndim else np.full(n_bins, density / n_bins)
        noise = self._positive("sigma_e_per_component") ** 2 / per_bin
        area, model = float(self._positive("area_deg2", per_bin=False)), self.model()
        prediction = model.predict(*self.point)

        def spectrum(ell: Floats, bins: tuple[int, int]) -> Floats:
            return np.asarray(model.spectra.c_kappa(ell, *self.point, bins=bins))

        notes = {
            "values": "Mock: the model's prediction without noise.",
            "response": prediction.response,
            "covariance": _COVARIANCE_NOTE,
            "settings": self.settings,
        }
        covariance = gaussian_covariance(self.rows, spectrum, area, noise)
        return DataSet(
            self.sources, self.rows, np.asarray(prediction.vector), covariance, notes=notes
        )
