"""`bcm retrain`: make the shipped networks anew."""

from pathlib import Path

from bcm_likelihood.cli.train import save_network
from emulator_core.files import prepare_output
from emulator_core.recipes import halo_training, linear_training


def main(what: str, output: Path, work: Path, jobs: int, effort: float, force: bool) -> None:
    """Train, and write each network under ``output`` as soon as it is done."""
    if what == "halo":
        names, networks = halo_training.FILES, halo_training.train_halo(work, effort)
    else:
        names, networks = linear_training.FILES, linear_training.train_linear(work, jobs, effort)
    paths = [prepare_output(output / name, force=force) for name in names]
    command = f"bcm retrain {what}" + ("" if effort == 1 else f" --effort {effort:g}")
    for path, network in zip(paths, networks, strict=True):
        save_network(network, path, command)
