"""Our own networks, trained on the paper's baryonification in a halo model."""

from emulator_core._io.archive import shipped
from emulator_core.baryons.parameters import RESPONSES
from emulator_core.baryons.responses.networks import NetworkResponse, networks_in


@RESPONSES.add
class Halo(NetworkResponse):
    """The default response. It is not the paper's trained network."""

    name = "halo"

    def __init__(self) -> None:
        super().__init__(self.name, *networks_in(shipped(self.name)))
