"""A survey's n(z) and systematics in a data block, each of which must count exactly once."""

from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from bcm_likelihood.cosmosis import nuisance
from bcm_likelihood.cosmosis.audit import SHIFT
from bcm_likelihood.cosmosis.blocks import Section, spelled
from bcm_likelihood.cosmosis.history import READ, History
from bcm_likelihood.cosmosis.host import Pipeline
from bcm_likelihood.cosmosis.ranges import refuse_truncation
from bcm_likelihood.inference.priors import truncation
from bcm_likelihood.settings.cosmosis import NO_SECTION, LensingModule
from emulator_core import InputError, Sources, Systematics
from emulator_core._jax.arrays import Floats
from emulator_core._jax.checks import Limit
from emulator_core.lensing.systematics import SYSTEMATICS, Systematic
from emulator_core.lensing.systematics.calibration import Calibration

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
        self._shifts = given.bias_section
        self.sections = {self._section(x): list(self._keys(x)) for x in SYSTEMATICS.values()}
        self._sources: Sources | None = None
        # The TATT module writes its defaults for these terms even when its model lacks them.
        is_nla = "nla" in {pipeline.option(name, "ia_model") for name in pipeline.module_names}
        self._terms = [
            key
            for key in nuisance.TATT_TERMS
            if not is_nla or (given.ia_section, key) in pipeline.parameters
        ]

    def _section(self, kind: type[Systematic]) -> str:
        """Where a systematic's parameters are; options can move those of the usual three."""
        chosen = {
            "calibration": self._given.cal_section,
            "photo_z": self._shifts,
            "alignments": self._given.ia_section,
        }
        return chosen.get(kind.name, kind.section)

    def _keys(self, kind: type[Systematic]) -> dict[str, list[str]]:
        """A sampler's names for what each key of its section sets."""
        keys = {key: [name] for name, x in nuisance.spellings(kind.parameters).items() for key in x}
        for parameter in (x for x in kind.parameters if x.per_bin):
            shared, *own = nuisance.numbered(parameter, self._n_bins)
            names = parameter.flat_names(self._n_bins)
            keys |= {shared: names} | {key: [name] for key, name in zip(own, names, strict=True)}
        return keys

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
        applied = map(self._section, SYSTEMATICS.values())
        parts += [f"{name} applied here" for name in applied if block.has_section(name)]
        return "; ".join(parts)

    def check_ranges(self, trained: tuple[Limit, ...]) -> None:
        """Refuse ranges past the model's, or past those that an emulator was ``trained`` on."""
        given = self._given
        kinds = SYSTEMATICS.values()
        names = {(self._section(x), key): y for x in kinds for key, y in self._keys(x).items()}
        points = (
            dict.fromkeys(names[place], end)
            for place, ends in self._pipeline.parameters.items()
            for end in ends
            if place in names
        )
        complaint = truncation(points, (*Systematics.limits(self._n_bins), *trained))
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
        values = Section(block, self._given.cal_section)
        return nuisance.per_bin(values, Calibration.parameters[0], self._n_bins)

    def systematics(self, block: "DataBlock") -> Systematics:
        """All that the block has, but the shifts if a module has applied them to the n(z)."""
        given: dict[str, float | Floats] = {}
        for kind in SYSTEMATICS.values():
            if not block.has_section(name := self._section(kind)):
                continue
            values = Section(block, name)
            if kind.name == "alignments":
                is_varied = partial(self._pipeline.is_varied, name)
                given |= nuisance.alignments(values, is_varied, self._terms)
            else:
                given |= spelled(name, values, nuisance.spellings(kind.parameters))
            binned = (x for x in kind.parameters if x.per_bin)
            given |= {x.name: nuisance.per_bin(values, x, self._n_bins) for x in binned}
        return Systematics(given)
