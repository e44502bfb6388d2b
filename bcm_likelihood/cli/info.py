"""`bcm info`: print what a file says of itself."""

from pathlib import Path

import yaml

from emulator_core.archive import read_archive


def main(file: Path) -> None:
    """Print the header of a data set or of a network, and the shapes of its arrays."""
    with read_archive(file) as (header, arrays):
        shapes = {name: list(array.shape) for name, array in arrays.items()}
    print(yaml.safe_dump(header | {"arrays": shapes}, sort_keys=False, default_flow_style=None))
