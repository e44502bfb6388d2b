"""What our CosmoSIS modules share: their options, their checks, and which errors reject a point."""

import multiprocessing
import sys
import traceback
from collections.abc import Callable, Collection
from functools import partial
from typing import TYPE_CHECKING, TypeVar

from bcm_likelihood.cosmosis import audit, cosmological, nonlinear, nuisance
from bcm_likelihood.cosmosis.blocks import COSMOLOGY
from bcm_likelihood.cosmosis.history import History
from bcm_likelihood.cosmosis.host import Pipeline, will_fork
from bcm_likelihood.cosmosis.ranges import check_ranges
from bcm_likelihood.cosmosis.universe import CosmologyReader, is_tabulated
from bcm_likelihood.inference.extrapolation import EXTRAPOLATED, Extrapolations
from bcm_likelihood.inference.priors import Rejections
from bcm_likelihood.settings.cosmosis import CUT_PREFIXES, HostSpectrum
from bcm_likelihood.settings.likelihood import PriorCheck
from bcm_likelihood.settings.yaml_files import parsed_yaml
from emulator_core import Cosmology, InputError, OutOfRangeError
from emulator_core._io.settings import Settings
from emulator_core._jax.checks import Limit
from emulator_core.baryons.responses.base import Response
from emulator_core.gravity.loading import load_gravity
from emulator_core.options import GravityOptions
from measurement.ranks import communicator, share_cores

if TYPE_CHECKING:
    from bcm_likelihood.cosmosis.blocks import DataBlock

Options = TypeVar("Options", bound=Settings)
#: 1 if any of our modules has left its calibrated range at this point, and otherwise 0.
MARK = ("bcm", EXTRAPOLATED)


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

    #: Whether it makes the block's P(k), and so cannot take it from there.
    writes_power = False

    def __init__(self, options: "DataBlock") -> None:
        if will_fork():
            raise InputError(
                "JAX hangs in the forked workers of --smp. Use MPI: mpirun cosmosis --mpi"
            )
        share_cores()
        self.pipeline = Pipeline(options)
        self._rejections = Rejections(lambda text: print(text, file=sys.stderr))
        self._extrapolations = Extrapolations(lambda text: print(text, file=sys.stderr))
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
        if "gravity" in kind.model_fields:
            given = self.with_gravity(given)
        return kind.of(given, f"[{self.pipeline.name}]")

    def stated_gravity(self) -> dict[str, str]:
        """The option ``gravity`` of each of our modules that has it."""
        every = {name: self.pipeline.options(name) for name in self.pipeline.ours}
        every[self.pipeline.name] = self.pipeline.own
        return {
            name: GravityOptions.of({"gravity": options["gravity"]}, f"[{name}]").gravity
            for name, options in every.items()
            if "gravity" in options
        }

    def with_gravity(self, given: dict[str, object]) -> dict[str, object]:
        """``given``, with the model of gravity that any of our modules states.

        Raises:
            InputError: If two of them state different ones. host may stand beside the model of
                a module that writes its spectrum.
        """
        stated = self.stated_gravity()
        hosts = {name: x for name, x in stated.items() if load_gravity(x).reads_table}
        others = {name: x for name, x in stated.items() if name not in hosts}
        own = others.get(self.pipeline.name)
        if len({load_gravity(x).fingerprint() for x in others.values()}) > 1 or (
            hosts and own and not self.writes_power
        ):
            listed = ", ".join(f"[{name}] has {x}" for name, x in stated.items())
            raise InputError(f"A run has one model of gravity, but {listed}")
        choices = list((others if self.writes_power else hosts | others).values())
        return {"gravity": choices[0]} | given if choices else given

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
            with self._extrapolations.watching():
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
        response: That in use.
    """

    cosmo: Cosmology
    #: Chooses the spectrum for ``gravity = host``, which the first point then settles.
    _find_host: "Callable[[DataBlock], nonlinear.HostPower] | None" = None
    _host: nonlinear.HostPower | None = None

    def depend_on(
        self, prior: PriorCheck, response: Response | None, limits: tuple[Limit, ...] = ()
    ) -> None:
        """Check the prior's ranges against the spectrum's, the response's and ``limits``."""
        self.response = response
        self.pipeline.save(*MARK)
        self.sections: dict[str, Collection[str]] = {COSMOLOGY: cosmological.KEYS}
        if response:
            self.sections |= nuisance.baryon_keys(response)
        self._read = CosmologyReader([x for y, x in self.pipeline.parameters if y == COSMOLOGY])
        self._check_ranges = lambda tabulated: check_ranges(
            self.pipeline, limits, response, tabulated=tabulated, accepted=prior.accept_truncation
        )
        # Another's module may be a Boltzmann code, whose range is wider. The first point tells.
        self._maybe_tabulated = not all(isinstance(x, Module) for x in self.pipeline.earlier())
        self._check_ranges(self._maybe_tabulated)

    def take_host(self, given: HostSpectrum, *, with_bispectrum: bool) -> None:
        """With ``gravity = host``, have the cosmology carry the block's nonlinear spectrum."""
        if load_gravity(given.gravity).reads_table:
            self._find_host = partial(
                nonlinear.host_power,
                pipeline=self.pipeline,
                response=self.response,
                trusted=given.input_is_gravity_only,
                with_bispectrum=with_bispectrum,
            )
        elif given.input_is_gravity_only and "input_is_gravity_only" not in self.pipeline.inherited:
            raise InputError(
                f"[{self.pipeline.name}]: input_is_gravity_only has no effect unless gravity = host"
            )

    def review(self, history: History) -> None:
        """Refuse feedback that another module applies too, and a spectrum that changes later."""
        if self.response is not None:
            nonlinear.refuse_shared_feedback(history, self.pipeline, self.response)
        if self._host is not None:
            nonlinear.refuse_later_change(history, self.pipeline)

    def mark(self, block: "DataBlock", extrapolated: object) -> None:
        """Record whether this point is outside a calibrated range, here or in an earlier module."""
        block[MARK] = float(bool(extrapolated) or (block.has_value(*MARK) and block[MARK]))

    def read_cosmology(self, block: "DataBlock") -> Cosmology:
        """The block's cosmology; the same object while it has not changed."""
        if self._maybe_tabulated and not is_tabulated(block):
            self._check_ranges(False)
            self._maybe_tabulated = False
        if self._find_host and self._host is None:
            self._host = self._find_host(block)
        self.cosmo = self._read(block, self._host)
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
