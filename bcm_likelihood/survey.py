"""The YAML description of a survey and a point, from which mock data are made."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import numpy as np

from bcm_likelihood.settings import mapping, numbers, read_yaml
from emulator_core import Baryons, Cosmology, InputError, LensingModel, Sources, Systematics
from emulator_core.archive import shipped
from emulator_core.arrays import Floats
from emulator_core.cosmology.amplitude import AMPLITUDES, cosmology_from
from emulator_core.datasets.dataset import EXAMPLE, DataSet, check_length
from emulator_core.datasets.rows import CORRELATIONS, MAX_ANGULAR_BINS, STATISTICS, Row, all_rows
from emulator_core.errors import refuse_unknown
from emulator_core.lensing.gaussian_covariance import gaussian_covariance

_COVARIANCE_NOTE = (
    "Analytic: Gaussian terms with shape noise, and the cross terms between the second-order "
    "statistics. It lacks the non-Gaussian, super-sample and second-by-third-order terms, so it "
    "understates the errors, those of Map3 most."
)


def _complete(name: str, given: Any, known: tuple[str, ...]) -> list[float]:
    given = mapping(name, given, known)
    values = numbers(f"{name}: {', '.join(known)}", [given.get(key) for key in known])
    if values.shape != (len(known),) or values.min() <= 0:
        raise InputError(f"{name} needs one positive number each for {', '.join(known)}")
    return values.tolist()


def _sources(given: Any, folder: Path) -> Sources:
    given = mapping("sources", given)
    if "file" in given:
        options = mapping("sources", given, ("file", "z_column", "nz_columns", "z_is"))
        return Sources.from_file(folder / Path(str(options.pop("file"))).expanduser(), **options)
    z0, alpha, beta, z_max = _complete("sources", given, ("z0", "alpha", "beta", "z_max"))
    z = np.linspace(0, z_max, 601)
    return Sources(z, (z / z0) ** alpha * np.exp(-((z / z0) ** beta)))


def _scales(name: str, given: Any) -> Floats | None:
    if name not in CORRELATIONS or not isinstance(given, Mapping):
        return None if given is None else numbers(name, given)
    low, high, count = _complete(name, given, ("min", "max", "bins"))
    if count % 1 or count > MAX_ANGULAR_BINS:
        raise InputError(f"{name}: bins must be a whole number up to {MAX_ANGULAR_BINS}")
    return np.geomspace(low, high, int(count) + 1)


def _merged(given: dict[str, Any]) -> dict[str, Any]:
    """The example's settings with ``given`` laid over them."""
    defaults = read_yaml(shipped(f"{EXAMPLE}.yaml"))
    refuse_unknown(given, [*defaults, *STATISTICS], "setting")
    if given.keys() & STATISTICS:
        defaults |= dict.fromkeys(STATISTICS)
    if mapping("cosmology", given.get("cosmology", {})).keys() & AMPLITUDES:
        del defaults["cosmology"]["sigma8"]
    for name in ("cosmology", "baryons"):
        if given.get(name) is not None:
            given = given | {name: defaults[name] | mapping(name, given[name])}
    return {name: value for name, value in (defaults | given).items() if value is not None}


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
        settings = _merged(given)

        def section(name: str, known: tuple[str, ...] | None = None) -> dict[str, Any]:
            items = mapping(name, settings.get(name, {}), known).items()
            return {key: numbers(key, value)[()] for key, value in items}

        sources = _sources(settings.get("sources"), folder)
        rows = all_rows(sources.n_bins, {x: _scales(x, settings.get(x)) for x in STATISTICS})
        point = (
            cosmology_from(**section("cosmology")),
            Baryons(**section("baryons", Baryons.names())) if "baryons" in settings else None,
            Systematics(**section("systematics", Systematics.names())),
        )
        return cls(settings, sources, rows, point)

    def model(self) -> LensingModel:
        """The survey's model."""
        options = {
            name: self.settings[name] for name in ("response", "accuracy") if name in self.settings
        }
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
