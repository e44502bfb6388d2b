"""The YAML description of a survey and a point, from which mock data are made."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import numpy as np

from bcm_likelihood.settings import (
    example_settings,
    map3_range_from,
    numbers,
    point_from,
    point_settings,
    rows_from,
    sources_from,
)
from emulator_core import Baryons, Cosmology, InputError, LensingModel, Sources, Systematics
from emulator_core.arrays import Floats
from emulator_core.covariance.edge import edge_covariance
from emulator_core.covariance.gaussian import Spectrum, gaussian_covariance
from emulator_core.covariance.lenses import halo_lenses
from emulator_core.covariance.non_gaussian import non_gaussian_covariance
from emulator_core.datasets.dataset import DataSet, check_length
from emulator_core.datasets.rows import STATISTICS, Row
from emulator_core.errors import refuse_unknown
from emulator_core.lensing.model import MODEL_OPTIONS
from emulator_core.lensing.pixel_window import pixel_window

_COVARIANCE_NOTES = {
    "full": "Analytic: Gaussian terms with shape noise, halo-model non-Gaussian terms and "
    "super-sample terms, for all pairs of statistics. The survey is a disc of its area.",
    "gaussian": "Analytic: Gaussian terms with shape noise. It lacks the non-Gaussian, "
    "super-sample and second-by-third-order terms, so it understates the errors.",
}


@dataclass(frozen=True)
class Survey:
    """A survey and the point at which to predict it; `data/euclid_dr1.yaml` lists the settings."""

    settings: dict[str, Any]
    sources: Sources
    rows: tuple[Row, ...]
    point: tuple[Cosmology, Baryons | None, Systematics]

    @classmethod
    def from_settings(
        cls, given: dict[str, Any], folder: Path = Path(), others: tuple[str, ...] = ()
    ) -> Self:
        """Settings that are left out are Euclid DR1's, and ``others`` are passed over.

        Files are found relative to ``folder``.
        """
        defaults = example_settings()
        refuse_unknown(given, [*defaults, *STATISTICS, *others], "setting")
        given = {name: value for name, value in given.items() if name not in others}
        if given.keys() & STATISTICS:
            defaults |= dict.fromkeys(STATISTICS)
        settings = defaults | given | point_settings(given)
        sources = sources_from(settings["sources"], folder)
        stated = {name: value for name, value in settings.items() if value is not None}
        return cls(stated, sources, rows_from(settings, sources.n_bins), point_from(given))

    def model_options(self) -> dict[str, Any]:
        """Those of the settings that are options of `LensingModel`."""
        return {name: self.settings[name] for name in MODEL_OPTIONS if name in self.settings}

    def model(self, nside: int | None = None) -> LensingModel:
        """The survey's model, for maps of ``nside`` if that is given."""
        edges = map3_range_from(self.settings.get("map3_range"))
        return LensingModel(
            self.sources, rows=self.rows, nside=nside, map3_range=edges, **self.model_options()
        )

    def _positive(self, name: str, per_bin: bool = True) -> Floats:
        values = numbers(name, self.settings.get(name))
        if values.shape not in [(), (self.sources.n_bins,)][: 1 + per_bin] or values.min() <= 0:
            each = ", or one for each source bin" * per_bin
            raise InputError(f"{name} must be a positive number{each}")
        return values

    def area(self) -> float:
        """In deg^2."""
        return float(self._positive("area_deg2", per_bin=False))

    def noise(self) -> Floats:
        """sigma_e^2 / n of each source bin, in arcmin^2."""
        n_bins, density = self.sources.n_bins, self._positive("galaxies_per_arcmin2")
        per_bin = density if density.ndim else np.full(n_bins, density / n_bins)
        return self._positive("sigma_e_per_component") ** 2 / per_bin

    def spectrum(self, model: LensingModel) -> Spectrum:
        """C_ell at the survey's point, with the model's pixel window."""

        def spectrum(ell: Floats, bins: tuple[int, int]) -> Floats:
            signal = np.asarray(model.spectra.c_kappa(ell, *self.point, bins=bins))
            return signal * pixel_window(ell, model.nside) ** 2

        return spectrum

    def covariance(self, model: LensingModel, area: float, noise: Floats) -> tuple[Floats, str]:
        """The analytic covariance over ``area`` in deg^2, and what it includes."""
        kind = str(self.settings["covariance"]).lower()
        refuse_unknown([kind], _COVARIANCE_NOTES, "covariance")
        if model.map3_range:
            raise InputError(
                "The analytic covariance is that of the complete Map3, with no map3_range"
            )
        field = self.spectrum(model), area, noise
        matrix = gaussian_covariance(self.rows, *field)
        if kind == "full":
            matrix += edge_covariance(self.rows, *field)
            matrix += non_gaussian_covariance(
                self.rows, halo_lenses(model, self.point, area), *field
            )
        return matrix, _COVARIANCE_NOTES[kind]

    def mock(self) -> DataSet:
        """The noise-free prediction, with an analytic covariance."""
        check_length(len(self.rows))
        model = self.model()
        prediction = model.predict(*self.point)
        covariance, terms = self.covariance(model, self.area(), self.noise())
        notes = {
            "values": "Mock: the model's prediction without noise.",
            "response": prediction.response,
            "covariance": terms,
            "settings": self.settings,
        }
        return DataSet(
            self.sources, self.rows, np.asarray(prediction.vector), covariance, notes=notes
        )
