"""A survey's n(z) and systematics in a data block, each of which must count exactly once."""

from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from bcm_likelihood.cosmosis import nuisance
from bcm_likelihood.cosmosis.audit import SHIFT
from bcm_likelihood.cosmosis.blocks import Section
from bcm_likelihood.cosmosis.history import READ, History
from bcm_likelihood.cosmosis.pipeline import Pipeline
from bcm_likelihood.cosmosis.ranges import refuse_truncation
from bcm_likelihood.priors import truncation
from bcm_likelihood.settings.cosmosis import NO_SECTION, LensingModule
from emulator_core import InputError, Sources, Systematics
from emulator_core.arrays import Floats
from emulator_core.checks import Limit
from emulator_core.lensing.kernels import SYSTEMATICS_LIMITS

if TYPE_CHECKING:
    from bcm_likelihood.cosmosis.blocks import DataBlock

_OPTIONS = ("nz_section", "bias_section", "cal_section", "ia_section")


class SurveyReader:
    """Reads the sections that a lensing module's options name. Call `look` at the first point.

    Attributes:
        sections: Those of parameters, with the keys that are known in each.
    """

    def __init__(self, given: LensingModule, pipeline: Pipeline, n_bins: int) -> None:
        self._given, self._pipeline, self._n_bins = given, pipeline, n_bins
        numbers = range(n_bins + 1)
        self.sections = {
            given.bias_section: [f"bias_{i}" for i in numbers],
            given.cal_section: [f"m{i}" for i in numbers],
            given.ia_section: [key for keys in nuisance.NLA.values() for key in keys],
        }
        self._shifts = given.bias_section
        self._sources: Sources | None = None
        # The TATT module writes its defaults for these terms even when its model lacks them.
        is_nla = "nla" in {pipeline.option(name, "ia_model") for name in pipeline.module_names}
        self._terms = [
            key
            for key in nuisance.TATT_TERMS
            if not is_nla or (given.ia_section, key) in pipeline.parameters
        ]

    def _refuse_other_sources(self, block: "DataBlock") -> None:
        """The default must not pass over an n(z) that is there under a survey's own name."""
        usual = self._given.nz_section
        for name in map(str.lower, block.sections()):
            is_nz = all(block.has_value(name, key) for key in ("z", "nbin", "bin_1"))
            may_be_sources = "source" in name if block.has_section(usual) else "lens" not in name
            if is_nz and may_be_sources and name != usual:
                raise InputError(
                    f"The block has an n(z) in {name}. Say which to use: set nz_section = {name} "
                    f"in [{self._pipeline.name}], or {NO_SECTION} for the data file's."
                )

    def _shifters(self, history: History) -> dict[str, str]:
        """The sections of shifts that earlier modules have applied to the n(z), and by which."""
        writers = history.writers(self._given.nz_section, "bin_1")
        return {
            x.section: x.module
            for x in history.accesses
            if x.verb == READ and x.module in writers and SHIFT.fullmatch(x.key)
        }

    def look(self, block: "DataBlock") -> str:
        """Settle what is applied here, and say so."""
        given = self._given
        for option in given.stated(*_OPTIONS):
            name = getattr(given, option)
            if name != NO_SECTION and not block.has_section(name):
                raise InputError(
                    f"[{self._pipeline.name}] has {option} = {name}, but neither the values file "
                    "nor an earlier module has that section"
                )
        if not given.stated("nz_section"):
            self._refuse_other_sources(block)
        shifters = self._shifters(History(block))
        if given.bias_section in shifters or (shifters and not given.stated("bias_section")):
            self._shifts = NO_SECTION
        origin = given.nz_section if block.has_section(given.nz_section) else "the data file"
        parts = [f"n(z) from {origin}"]
        parts += [f"{name} applied by {module}" for name, module in shifters.items()]
        applied = (self._shifts, given.cal_section, given.ia_section)
        parts += [f"{name} applied here" for name in applied if block.has_section(name)]
        return "; ".join(parts)

    def check_ranges(self, trained: tuple[Limit, ...]) -> None:
        """Refuse ranges past the model's, or past those that an emulator was ``trained`` on."""
        given = self._given
        names = {(given.ia_section, key): [x] for x, keys in nuisance.NLA.items() for key in keys}
        for section, prefix, ours in [(given.cal_section, "m", "m"), (self._shifts, "bias_", "dz")]:
            numbered = {f"{prefix}{i}": f"{ours}_{i}" for i in range(1, self._n_bins + 1)}
            names |= {(section, key): [ours, name] for key, name in numbered.items()}
            names[section, f"{prefix}0"] = [ours, *numbered.values()]
        points = (
            dict.fromkeys(names[place], end)
            for place, ends in self._pipeline.parameters.items()
            for end in ends
            if place in names
        )
        complaint = truncation(points, (*SYSTEMATICS_LIMITS, *trained))
        refuse_truncation(self._pipeline, complaint, accepted=given.accept_truncation)

    def applied(self, block: "DataBlock") -> dict[str, str]:
        """The sections in ``block`` that belong to particular source bins, by their options."""
        names = {
            "nz_section": self._given.nz_section,
            "bias_section": self._shifts,
            "cal_section": self._given.cal_section,
        }
        return {option: name for option, name in names.items() if block.has_section(name)}

    def sources(self, block: "DataBlock") -> Sources | None:
        """The n(z) that earlier modules have left in the block, if any."""
        name = self._given.nz_section
        if not block.has_section(name):
            return None
        z = block[name, "z"]
        nz = [block[name, f"bin_{i + 1}"] for i in range(block[name, "nbin"])]
        old = self._sources
        if old is None or not (np.array_equal(z, old.z) and np.array_equal(nz, old.nz)):
            self._sources = Sources(z, nz)
        return self._sources

    def calibration(self, block: "DataBlock") -> Floats:
        """m of each source bin."""
        return nuisance.per_bin(Section(block, self._given.cal_section), "m", self._n_bins)

    def systematics(self, block: "DataBlock") -> Systematics | None:
        """Shear calibration, NLA, and the shifts unless a module has applied them to the n(z)."""
        name = self._given.ia_section
        if not any(map(block.has_section, (name, self._shifts, self._given.cal_section))):
            return None
        is_varied = partial(self._pipeline.is_varied, name)
        return Systematics(
            m=self.calibration(block),
            dz=nuisance.per_bin(Section(block, self._shifts), "bias_", self._n_bins),
            **nuisance.alignments(Section(block, name), is_varied, self._terms),
        )
