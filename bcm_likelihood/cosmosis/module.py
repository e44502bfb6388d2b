"""What our CosmoSIS modules share: their options, their checks, and which errors reject a point."""

import multiprocessing
import sys
import traceback
from collections.abc import Callable, Collection
from typing import TYPE_CHECKING, TypeVar

from bcm_likelihood.cosmosis import audit, cosmological, nuisance
from bcm_likelihood.cosmosis.blocks import BARYONS, COSMOLOGY
from bcm_likelihood.cosmosis.history import History
from bcm_likelihood.cosmosis.host import Pipeline, will_fork
from bcm_likelihood.cosmosis.ranges import check_ranges
from bcm_likelihood.cosmosis.universe import CosmologyReader, is_tabulated
from bcm_likelihood.inference.priors import Rejections
from bcm_likelihood.settings.cosmosis import CUT_PREFIXES
from bcm_likelihood.settings.likelihood import PriorCheck
from bcm_likelihood.settings.yaml_files import parsed_yaml
from emulator_core import Cosmology, InputError, OutOfRangeError
from emulator_core._io.settings import Settings
from emulator_core._jax.checks import Limit
from emulator_core.baryons.responses.base import Response
from measurement.ranks import communicator, share_cores

if TYPE_CHECKING:
    from bcm_likelihood.cosmosis.blocks import DataBlock

Options = TypeVar("Options", bound=Settings)


def _structured(value: object) -> object:
    """An option that may be written as a YAML mapping or list."""
    if isinstance(value, str) and value.startswith(("{", "[")):
        return parsed_yaml(repr(value), value)
    return value


def _stop() -> None:
    """End the whole run. CosmoSIS would score an exception as -inf and exit with status 0."""
    mpi = sys.modules.get("mpi4py.MPI")
    if mpi is not None and mpi.COMM_WORLD.size > 1:
        mpi.COMM_WORLD.Abort(1)
    if multiprocessing.parent_process() is None:  # A pool would wait for ever for a dead worker.
        sys.exit(1)


class Module:
    """A module's configuration. Subclasses implement `run`."""

    def __init__(self, options: "DataBlock") -> None:
        if will_fork():
            raise InputError(
                "JAX hangs in the forked workers of --smp. Use MPI: mpirun cosmosis --mpi"
            )
        share_cores()
        self.pipeline = Pipeline(options)
        self._rejections = Rejections(lambda text: print(text, file=sys.stderr))
        self._audited = False

    def read_options(self, kind: type[Options]) -> Options:
        """The module's options. One of [DEFAULT] that is not among them is another module's."""
        takes_cuts = "scale_cuts" in kind.model_fields
        given = {
            name: _structured(value)
            for name, value in self.pipeline.own.items()
            if name in kind.model_fields
            or name not in self.pipeline.inherited
            or (takes_cuts and name.startswith(CUT_PREFIXES))
        }
        return kind.of(given, f"[{self.pipeline.name}]")

    def say(self, *lines: str) -> None:
        """Tell the user what is used, once for all ranks."""
        world = communicator()
        if world is None or world.rank == 0:
            print(*(f"[{self.pipeline.name}] {line}" for line in lines), sep="\n")

    def run(self, block: "DataBlock") -> None:
        """Read from and write to ``block``."""
        raise NotImplementedError

    def review(self, history: History) -> None:
        """Raise if the pipeline as a whole, of which this is one pass, misuses this module."""

    def _audit(self, block: "DataBlock") -> None:
        """The last of our modules checks the first pass that succeeds, for all of them."""
        if any(isinstance(other, Module) for other in self.pipeline.later()):
            self._audited = True
            return
        finished = self.pipeline.rehearse(block)
        if finished is None:
            return
        history = History(finished)
        modules = [x for x in (*self.pipeline.earlier(), self) if isinstance(x, Physics)]
        sections: dict[str, Collection[str]] = {}
        for module in modules:
            for name, keys in module.sections.items():
                sections[name] = {*sections.get(name, ()), *keys}
        names = [module.pipeline.name for module in modules]
        harmless = audit.refuse_unused(history, self.pipeline, sections, names, modules[-1].cosmo)
        for module in modules:
            module.review(history)
        if harmless:
            self.say(f"Passed over, as they are fixed and have no bearing: {', '.join(harmless)}")
        self._audited = True

    def execute(self, block: "DataBlock") -> int:
        """`run`, with status 1 for a point outside the model's range."""
        try:
            self.run(block)
            if not self._audited:
                self._audit(block)
        except OutOfRangeError as error:
            self._rejections.add(error)
            return 1
        except Exception as error:
            print(
                error if isinstance(error, InputError) else traceback.format_exc(), file=sys.stderr
            )
            _stop()
            raise
        return 0


class Physics(Module):
    """A module that reads parameters. Its set-up calls `depend_on`.

    Attributes:
        sections: Those that it reads, with the keys that it knows in each.
        cosmo: The cosmology that it has read last.
    """

    cosmo: Cosmology

    def depend_on(
        self, prior: PriorCheck, response: Response | None, limits: tuple[Limit, ...] = ()
    ) -> None:
        """Check the prior's ranges against the spectrum's, the response's and ``limits``."""
        feedback = nuisance.spellings(response.parameters).values() if response else ()
        self.sections: dict[str, Collection[str]] = {COSMOLOGY: cosmological.KEYS}
        if response:
            self.sections[BARYONS] = [key for keys in feedback for key in keys]
        self._read = CosmologyReader([x for y, x in self.pipeline.parameters if y == COSMOLOGY])
        self._check_ranges = lambda tabulated: check_ranges(
            self.pipeline, limits, response, tabulated=tabulated, accepted=prior.accept_truncation
        )
        # Another's module may be a Boltzmann code, whose range is wider. The first point tells.
        self._maybe_tabulated = not all(isinstance(x, Module) for x in self.pipeline.earlier())
        self._check_ranges(self._maybe_tabulated)

    def read_cosmology(self, block: "DataBlock") -> Cosmology:
        """The block's cosmology; the same object while it has not changed."""
        if self._maybe_tabulated and not is_tabulated(block):
            self._check_ranges(False)
            self._maybe_tabulated = False
        self.cosmo = self._read(block)
        return self.cosmo


def entry_points(
    kind: Callable[["DataBlock"], Module],
) -> tuple[Callable[["DataBlock"], Module], Callable[["DataBlock", Module], int]]:
    """The ``setup`` and ``execute`` of a module."""

    def setup(options: "DataBlock") -> Module:
        return kind(options)

    def execute(block: "DataBlock", config: Module) -> int:
        return config.execute(block)

    return setup, execute
