"""`bcm import`: convert a CosmoPower network to a response."""

from bcm_likelihood.cli.train import save_network
from bcm_likelihood.settings.commands import Import, ImportedNetwork
from bcm_likelihood.settings.yaml_files import read_yaml
from emulator_core._io.files import prepare_output
from emulator_core.baryons.networks.cosmopower import import_cosmopower
from emulator_core.baryons.responses.networks import FILES, symbol_of


def main(given: Import) -> None:
    """Write the network into the folder ``output``."""
    stated = ImportedNetwork.of(read_yaml(given.settings), given.settings)
    network = import_cosmopower(given.file, stated.quantity, stated.bounds, stated.rename)
    path = prepare_output(given.output / FILES[symbol_of(network)], force=given.force)
    save_network(network, path, "bcm import")
