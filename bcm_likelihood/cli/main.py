"""The arguments of `bcm`. Each command is the `main` of the module of its name."""

import argparse
import importlib
import sys
from collections.abc import Sequence
from pathlib import Path


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="bcm", description="Baryon-corrected second- and third-order weak lensing."
    )
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")

    def command(name: str, summary: str, *, writes: bool = True) -> argparse.ArgumentParser:
        sub = commands.add_parser(name, help=summary, description=summary)
        if writes:
            sub.add_argument("--force", action="store_true", help="replace existing output")
        return sub

    mock = command("mock", "Make a data set from the model, with a Gaussian covariance.")
    mock.add_argument(
        "config", type=Path, nargs="?", help="a YAML file of settings that differ from Euclid DR1"
    )
    mock.add_argument("-o", "--output", type=Path, required=True, help="the data set (.npz)")
    mock.add_argument("--nz", type=Path, help="a table of z and n(z), instead of the settings' one")

    info = command("info", "Print what a data set or a weights file says of itself.", writes=False)
    info.add_argument("file", type=Path)

    summary = command("summary", "Print a Cobaya chain's constraints and draw its corner plot.")
    summary.add_argument("chain", type=Path, help="the chain's prefix, as in Cobaya's `output`")
    summary.add_argument("--burn-in", type=float, default=0.3, help="the share to drop (0.3)")

    retrain = command("retrain", "Make the shipped networks anew.")
    retrain.add_argument("what", choices=["linear", "halo"])
    retrain.add_argument("-o", "--output", type=Path, required=True, help="a folder like data/")
    retrain.add_argument(
        "--work", type=Path, default=Path("training_runs"), help="where CAMB runs are kept"
    )
    retrain.add_argument("--jobs", type=int, default=1, help="CAMB processes (1)")
    retrain.add_argument("--effort", type=float, default=1.0, help="a factor on nodes and steps")
    return parser


def main(argv: Sequence[str] | None = None) -> int:
    """Run one command, and return the exit status."""
    arguments = vars(_parser().parse_args(argv))
    name = arguments.pop("command")
    from emulator_core.errors import InputError

    try:
        importlib.import_module(f"bcm_likelihood.cli.{name}").main(**arguments)
    except (InputError, ModuleNotFoundError, OSError) as error:
        print(f"bcm {name}: {error}", file=sys.stderr)
        return 1
    return 0


if __name__ == "__main__":
    sys.exit(main())
