"""`bcm retrain`: make the shipped networks anew."""

import sys

from bcm_likelihood.cli.train import save_network
from bcm_likelihood.settings.commands import Retrain
from emulator_core._io.files import prepare_output
from emulator_core.training import halo_training, linear_training, nbody_training


def main(given: Retrain) -> None:
    """Train, and write each network under ``output`` as soon as it is done."""
    effort = given.effort
    if given.what == "halo":
        names, networks = halo_training.FILES, halo_training.train_halo(given.work, effort)
    elif given.what == "nbody":
        names = nbody_training.FILES
        networks = nbody_training.train_nbody(given.work, given.python or sys.executable, effort)
    else:
        names = linear_training.FILES
        networks = linear_training.train_linear(given.work, given.jobs, effort)
    paths = [prepare_output(given.output / name, force=given.force) for name in names]
    command = f"bcm retrain {given.what}" + ("" if effort == 1 else f" --effort {effort:g}")
    for path, network in zip(paths, networks, strict=True):
        save_network(network, path, command)
