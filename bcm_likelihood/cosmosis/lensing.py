"""The lensing statistics of a data set.

They come from our own Halofit and BiHalofit on the linear spectrum. ``matter_power_nl`` is never
read, so a baryon correction made to it cannot count twice.
"""

from collections import defaultdict
from typing import Any

import numpy as np

from bcm_likelihood.cosmosis import blocks, pipeline
from bcm_likelihood.cosmosis.module import Module, entry_points, read_options
from bcm_likelihood.data_files import load_data
from emulator_core import InputError, Sources
from emulator_core.cosmology.linear import parameter_limits
from emulator_core.datasets.rows import CORRELATIONS, mean_separation
from emulator_core.lensing.emulated import lensing_model
from emulator_core.lensing.filters import ARCMIN
from emulator_core.lensing.model import MODEL_OPTIONS, Stage

_DEFAULTS = {
    "data_file": None,
    "name": "bcm",
    "statistics": None,
    "scale_cuts": None,
    "response": "halo",
    "baryons": True,
    "accuracy": 1.0,
    "beyond_range": "refuse",
    "emulator": None,
    "nz_section": "nz_source",
    "bias_section": "wl_photoz_errors",
    "sections": False,
    "accept_truncation": False,
}
_SECTIONS = {"xi_plus": "shear_xi_plus", "xi_minus": "shear_xi_minus"}

#: The modules that have been set up, by their ``name``, for the likelihood module to find.
SURVEYS: dict[str, "Lensing"] = {}


class Lensing(Module):
    """Writes ``<name>_lensing/vector`` and, with ``sections``, a section for each statistic."""

    def __init__(self, options: Any) -> None:
        super().__init__()
        self._options = given = read_options(options, _DEFAULTS)
        statistics = given["statistics"]
        statistics = statistics.split() if isinstance(statistics, str) else statistics
        self.data = load_data(given["data_file"]).select(statistics, given["scale_cuts"])
        settings = {name: given[name] for name in (*MODEL_OPTIONS, "emulator")}
        self.model = lensing_model(**self.data.survey(), **settings)
        limits = parameter_limits(tabulated=True) + self.model.limits
        if given["baryons"]:
            self.model.require_response()
            limits += self.model.response.limits
        pipeline.check_prior(limits, accepted=given["accept_truncation"])
        self._read = blocks.CosmologyReader()
        self._gravity: Stage | None = None
        self._corrected: tuple[Any, Stage] | None = None
        self._sources: Sources | None = None
        self._shifted: bool | None = None
        SURVEYS[given["name"]] = self

    def _stage(self, block: Any) -> Stage:
        """Redo only the steps whose parameters have changed."""
        cosmo, baryons = self._read(block), None
        if self._options["baryons"]:
            baryons = blocks.baryons_from(
                blocks.section(block, blocks.BARYONS), self.model.response
            )
        if self._gravity is None or self._gravity.cosmo is not cosmo:
            if cosmo.linear is not None and cosmo.linear.z_max < self.model.z_max:
                raise InputError(
                    f"{blocks.LINEAR} must reach z = {self.model.z_max:.2f}; raise zmax"
                )
            self._gravity, self._corrected = self.model.gravity(cosmo), None
        if self._corrected is None or self._corrected[0] != baryons:
            self._corrected = baryons, self.model.correct(self._gravity, baryons)
        return self._corrected[1]

    def _block_sources(self, block: Any) -> Sources | None:
        """The n(z) that earlier modules have left in the block, if any."""
        name = self._options["nz_section"].lower()
        if not block.has_section(name):
            return None
        if self._shifted is None:
            self._shifted = blocks.was_replaced(block, name, "bin_1")
        z = block[name, "z"]
        nz = [block[name, f"bin_{i + 1}"] for i in range(block[name, "nbin"])]
        if self._sources is None or not all(
            map(np.array_equal, (z, nz), (self._sources.z, self._sources.nz))
        ):
            self._sources = Sources(z, nz)
        return self._sources

    def run(self, block: Any) -> None:
        """Predict. Photo-z shifts are applied here unless a module has already altered n(z)."""
        stage, sources = self._stage(block), self._block_sources(block)
        shifts = None if self._shifted else self._options["bias_section"]
        systematics = blocks.read_systematics(block, self.data.sources.n_bins, shifts)
        prediction = self.model.project(stage, systematics, sources)
        section = f"{self._options['name']}_lensing"
        block[section, "vector"] = np.array(prediction.vector)
        block[section, "baryon_response"] = prediction.response or "none"
        if self._options["sections"]:
            self._write_sections(block, np.asarray(prediction.vector))

    def _write_sections(self, block: Any, vector: Any) -> None:
        """In the layouts of the standard library (angles in radians) and of DES's Map3 (arcmin)."""
        groups = defaultdict(list)
        for row, value in zip(self.data.rows, vector, strict=True):
            groups[row.statistic, row.bins].append((*row.scales, value))
        for name in {_SECTIONS.get(statistic, statistic) for statistic, _ in groups}:
            if block.has_section(name):
                raise InputError(f"An earlier module has written {name}; set sections = F")
        for (statistic, bins), entries in groups.items():
            name, label = _SECTIONS.get(statistic, statistic), "_".join(map(str, bins))
            *scales, values = np.array(entries).T.copy()
            if statistic == "map3":
                block[name, f"filters_{label}"], block[name, f"map3-bin_{label}"] = (
                    np.array(scales),
                    values,
                )
                continue
            label = f"{max(bins)}_{min(bins)}"
            theta = mean_separation(*scales) if statistic in CORRELATIONS else scales[0]
            block[name, f"theta_{label}"], block[name, f"bin_{label}"] = theta * ARCMIN, values
        if triples := [bins for statistic, bins in groups if statistic == "map3"]:
            block["map3", "sample_combinations"] = np.array(triples, dtype=np.int32)


setup, execute = entry_points(Lensing)
