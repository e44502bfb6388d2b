"""`bcm import`: convert a CosmoPower network to a response."""

from pathlib import Path

from bcm_likelihood.cli.train import save_network
from bcm_likelihood.settings import mapping, numbers, read_yaml
from emulator_core.emulator.cosmopower import import_cosmopower
from emulator_core.files import prepare_output
from emulator_core.responses.networks import FILES, symbol_of


def main(file: Path, settings: Path, output: Path, force: bool) -> None:
    """Write the network into the folder ``output``."""
    given = mapping(str(settings), read_yaml(settings), ("quantity", "bounds", "rename"))
    bounds = {x: numbers(x, ends) for x, ends in mapping("bounds", given.get("bounds")).items()}
    rename = mapping("rename", given.get("rename", {}))
    network = import_cosmopower(file, str(given.get("quantity")), bounds, rename)
    path = prepare_output(output / FILES[symbol_of(network)], force=force)
    save_network(network, path, "bcm import")
