"""What our CosmoSIS modules share: their options, and which errors reject a point."""

import multiprocessing
import sys
import traceback
from collections.abc import Callable, Mapping
from typing import Any

from bcm_likelihood.priors import Rejections
from bcm_likelihood.settings import parsed_yaml
from emulator_core import InputError, OutOfRangeError
from emulator_core.errors import refuse_unknown
from measurement.ranks import share_cores

#: CosmoSIS's name for the options of the module that is being set up.
_OWN = "module_options"


def structured(value: Any) -> Any:
    """An option that may be written as a YAML mapping or list."""
    if not (isinstance(value, str) and value.startswith(("{", "["))):
        return value
    return parsed_yaml(repr(value), value)


def read_options(options: Any, defaults: Mapping[str, Any]) -> dict[str, Any]:
    """The module's options over ``defaults``; any other option is a mistake."""
    inherited = {name for _, name in options.keys("_cosmosis_default_section")}
    names = {name for _, name in options.keys(_OWN)} - {"file", "function", "setup", "cleanup"}
    refuse_unknown(sorted(names - inherited), defaults, "option")
    given = {name: structured(options[_OWN, name]) for name in names & defaults.keys()}
    return {**defaults, **given}


def _stop() -> None:
    """End the whole run. CosmoSIS would score an exception as -inf and exit with status 0."""
    mpi = sys.modules.get("mpi4py.MPI")
    if mpi is not None and mpi.COMM_WORLD.size > 1:
        mpi.COMM_WORLD.Abort(1)
    if multiprocessing.parent_process() is None:  # A pool would wait for ever for a dead worker.
        sys.exit(1)


class Module:
    """A module's configuration. Subclasses implement `run`."""

    def __init__(self) -> None:
        if any(argument.startswith("--smp") for argument in sys.argv):
            raise InputError(
                "JAX hangs in the forked workers of --smp. Use MPI: mpirun cosmosis --mpi"
            )
        share_cores()
        self._rejections = Rejections(lambda text: print(text, file=sys.stderr))

    def run(self, block: Any) -> None:
        """Read from and write to ``block``."""
        raise NotImplementedError

    def execute(self, block: Any) -> int:
        """`run`, with status 1 for a point outside the model's range."""
        try:
            self.run(block)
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


def entry_points(
    kind: Callable[[Any], Module],
) -> tuple[Callable[[Any], Module], Callable[[Any, Any], int]]:
    """The ``setup`` and ``execute`` of a module."""

    def setup(options: Any) -> Module:
        return kind(options)

    def execute(block: Any, config: Module) -> int:
        return config.execute(block)

    return setup, execute
