"""The arguments of `bcm`. Each command is the `main` of the module of its name."""

import argparse
import importlib
import keyword
import sys
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any


def _box_arguments(box: argparse.ArgumentParser) -> None:
    add, switch = box.add_argument, argparse.BooleanOptionalAction
    add("files", type=Path, nargs="+", help="an HDF5 snapshot or .npy file for each run to average")
    add("-o", "--output", type=Path, required=True, help="writes OUTPUT_power.txt and so on")
    add("--box-size", type=float, help="in Mpc/h, for .npy")
    add("--length-unit", type=float, help="in Mpc/h, for a snapshot that does not state it")
    add("--types", type=int, nargs="+", help="a snapshot's particle types (all matter)")
    add("--n-mesh", type=int, help="for particles (256)")
    add("--foldings", type=int, nargs="+", help="for particles (1)")
    add("--shells", dest="count", type=int, help="their number (12)")
    add("--spacing", choices=["linear", "log"], help="(linear)")
    add("--k-min", type=float, help="in h/Mpc (half the fundamental)")
    add("--k-max", type=float, help="in h/Mpc (the highest that does not alias)")
    add("--edges", type=float, nargs="+", help="the shells' edges in h/Mpc")
    add("--triangles", choices=["all", "equilateral", "squeezed", "none"], help="(all)")
    add("--scheme", choices=["ngp", "cic", "tsc"], help="to paint with (tsc), or that a mesh has")
    add("--interlace", action=switch, help="for particles (on)")
    add("--deconvolve", action=switch, help="divide by the scheme's window (on)")
    add("--shot-noise", action=switch, default=True, help="subtract it (on)")
    add("--n-particles", type=float, help="how many a mesh was painted from, for its shot noise")
    add("--memory-gb", type=float, help="the most to allocate (what is free)")


def _analysis_commands(command: Callable[[str, str], argparse.ArgumentParser]) -> None:
    add = (
        contaminate := command("contaminate", "Give a data set a simulation's baryons.")
    ).add_argument
    add("data", help="a gravity-only data set")
    origin = contaminate.add_mutually_exclusive_group(required=True).add_argument
    origin("--table", help="the simulation's S and R: an .npz file, or FILE.npz:MODEL")
    origin("--measured", nargs=2, metavar=("HYDRO", "GRAVITY"), help="data sets of its maps")
    add("--min-coverage", type=float, default=0.9, help="of a row's integral, in the table (0.9)")
    add("-o", "--output", type=Path, required=True)

    add = command("cut", "Drop the rows that baryons move.").add_argument
    add("baryons", help="a data set with baryons, whose errors are used")
    add("gravity", help="the same without")
    add("--apply-to", help="the data set to cut, if not the first")
    add("--threshold", type=float, default=0.4, help="in sigma (0.4)")
    add("-o", "--output", type=Path, required=True)

    add = command("fisher", "A run's Fisher matrix, by automatic differentiation.").add_argument
    add("run", type=Path, help="a Cobaya YAML file")
    add("-o", "--output", type=Path, help="writes OUTPUT.fisher, and OUTPUT.covmat for Cobaya")

    add = command("nuts", "Sample a run with BlackJAX's NUTS.").add_argument
    add("run", type=Path, help="a Cobaya YAML file, best with an emulator")
    add("--steps", type=int, default=1000, help="of each of four chains (1000)")
    add("--seed", type=int, default=0)
    add("-o", "--output", type=Path, help="the chain's prefix (the run's output, with _nuts)")

    add = command("plot", "Draw a run's data, best fit, baryons and posterior.").add_argument
    add("run", type=Path, help="a Cobaya YAML file")
    add("--chains", type=Path, nargs="+", default=[], help="prefixes to overlay (the run's own)")
    add("--params", nargs="+", default=[], help="for the corner plot (all)")
    add("--burn-in", type=float, default=0.3, help="the share to drop (0.3)")
    add("-o", "--output", type=Path, help="the figures' prefix (the run's output)")

    add = command("forecast", "Sections 5 and 6 of the paper, for any survey.").add_argument
    add("config", type=Path, help="a YAML file, like the example paper_forecast.yaml")
    add("--simulations", nargs="+", default=[], help="tables of S and R to test for bias")
    add("--effort", type=float, default=1.0, help="a factor on nodes and steps")
    add("-o", "--output", type=Path, required=True, help="a folder")


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="bcm", description="Baryon-corrected second- and third-order weak lensing."
    )
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")

    def command(
        name: str, summary: str, *, writes: bool = True, under: Any = commands
    ) -> argparse.ArgumentParser:
        sub: argparse.ArgumentParser = under.add_parser(name, help=summary, description=summary)
        if writes:
            sub.add_argument("--force", action="store_true", help="replace existing output")
        return sub

    mock = command("mock", "Make a data set from the model, with an analytic covariance.")
    mock.add_argument(
        "config", type=Path, nargs="?", help="a YAML file of settings that differ from Euclid DR1"
    )
    mock.add_argument(
        "-o", "--output", type=Path, required=True, help=".npz, or SACC if .fits or .sacc"
    )
    mock.add_argument("--nz", type=Path, help="a table of z and n(z), instead of the settings' one")

    predict = command("predict", "Print or save the data vector of a survey.")
    predict.add_argument("config", type=Path, help="a YAML file, as for mock")
    predict.add_argument("-o", "--output", type=Path, help="text, .npy, or SACC if .fits or .sacc")

    examples = command("examples", "Write every example, ready to run.")
    examples.add_argument("folder", type=Path)

    info = command("info", "Print what a data set or a weights file says of itself.", writes=False)
    info.add_argument("file", type=Path)

    summary = command("summary", "Print a chain's constraints and draw its corner plot.")
    summary.add_argument("chain", type=Path, help="the chain's prefix, as in Cobaya's `output`")
    summary.add_argument("--burn-in", type=float, default=0.3, help="the share to drop (0.3)")

    fetch = command("fetch", "Install the paper's released networks in the user's cache.")
    fetch.add_argument("what", choices=["bacco"])
    fetch.add_argument("--from", dest="source", help="a zip file, a folder or another URL")
    fetch.add_argument("--sha256", help="the zip file's hash, instead of the pinned one")
    fetch.add_argument(
        "--unverified", action="store_true", help="accept networks that miss the recorded outputs"
    )

    train = command("train", "Train a response on tables of S or R, or a run's vector emulator.")
    train.add_argument("tables", type=Path, nargs="+", help="for S, R or both; or a Cobaya YAML")
    train.add_argument("-o", "--output", type=Path, required=True, help="a folder; a run's .npz")
    train.add_argument("--nodes", type=int, help="a run: the size of the Latin hypercube (8000)")
    train.add_argument("--folds", type=int, help="a run: for the held-out errors (4)")
    train.add_argument("--held-out", type=float, default=1 / 6, help="the share of nodes (1/6)")
    train.add_argument("--backend", choices=["jax", "cosmopower"], default="jax")
    train.add_argument("--hidden", type=int, nargs="+", help="jax: the widths (32 32 32 32)")
    train.add_argument("--steps", type=int, help="jax: the number of batches (50000)")
    train.add_argument("--python", help="cosmopower: the interpreter that has it")
    train.add_argument("--epochs", type=int, help="cosmopower: the most for each rate (1000)")

    imports = command("import", "Convert a cosmopower_NN file to a response.")
    imports.add_argument("file", type=Path, help="the .pkl file")
    imports.add_argument("settings", type=Path, help="a YAML file: quantity, bounds, rename")
    imports.add_argument("-o", "--output", type=Path, required=True, help="the response's folder")

    fit = command("fit", "Find the baryon parameters that best match a simulation's S and R.")
    fit.add_argument("table", help="an .npz file, or FILE.npz:MODEL")
    fit.add_argument(
        "--cosmology", nargs="+", required=True, metavar="NAME=VALUE", help="the simulation's"
    )
    fit.add_argument("--z", type=float, nargs="+", default=[0.0], help="fitted together (0)")
    fit.add_argument("--k", type=float, nargs=2, default=[0.1, 5.0], help="in h/Mpc (0.1 5)")
    fit.add_argument("--slopes", action="store_true", help="also fit the slopes in a")
    fit.add_argument("--response", default="halo", help="(halo)")
    fit.add_argument("-o", "--output", type=Path, required=True, help="writes OUTPUT.yaml and .png")

    _analysis_commands(command)

    campaign = command("campaign", "Measure S and R on simulations, for train.", writes=False)
    campaign.add_argument("config", type=Path, help="a YAML file, like the example campaign.yaml")
    campaign.add_argument("-o", "--output", type=Path, help="the folder; run again to resume")

    summary_line = "Measure a simulation box or maps of the sky."
    measure = commands.add_parser("measure", help=summary_line, description=summary_line)
    kinds = measure.add_subparsers(dest="kind", required=True)
    _box_arguments(command("box", "P and B of particles or of a mesh.", under=kinds))
    sky = command("sky", "A data set from HEALPix maps, with its covariance.", under=kinds)
    sky.add_argument("config", type=Path, help="a YAML file, like the example sky.yaml")
    sky.add_argument("-o", "--output", type=Path, required=True, help=".npz, or SACC if .fits")
    galaxies = command("galaxies", "A data set from a shear catalogue.", under=kinds)
    galaxies.add_argument("config", type=Path, help="a YAML file, like the example galaxies.yaml")
    galaxies.add_argument("-o", "--output", type=Path, required=True, help=".npz, or SACC if .fits")

    retrain = command("retrain", "Make the shipped networks anew.")
    retrain.add_argument("what", choices=["linear", "halo"])
    retrain.add_argument("-o", "--output", type=Path, required=True, help="a folder like data/")
    retrain.add_argument(
        "--work", type=Path, default=Path("training_runs"), help="for CAMB runs and checkpoints"
    )
    retrain.add_argument("--jobs", type=int, default=1, help="CAMB processes (1)")
    retrain.add_argument("--effort", type=float, default=1.0, help="a factor on nodes and steps")
    return parser


def main(argv: Sequence[str] | None = None) -> int:
    """Run one command, and return the exit status."""
    arguments = vars(_parser().parse_args(argv))
    name = " ".join(arguments.pop(key) for key in ("command", "kind") if key in arguments)
    module = name.replace(" ", "_") + "_" * keyword.iskeyword(name)
    from emulator_core.errors import InputError

    try:
        importlib.import_module(f"bcm_likelihood.cli.{module}").main(**arguments)
    except (InputError, ModuleNotFoundError, OSError) as error:
        print(f"bcm {name}: {error}", file=sys.stderr)
        return 1
    return 0


if __name__ == "__main__":
    sys.exit(main())
