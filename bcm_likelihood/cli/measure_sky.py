"""`bcm measure sky`: a data set from HEALPix maps."""

from dataclasses import replace

from bcm_likelihood.measuring.sky.data_set import measure_sky
from bcm_likelihood.settings.commands import Measure
from bcm_likelihood.settings.sky import SkySettings
from bcm_likelihood.settings.yaml_files import read_yaml
from emulator_core._io.files import prepare_output
from measurement.jobs import on_first_rank
from measurement.ranks import share_cores


def main(given: Measure) -> None:
    """Write the data set. Each mock's result is kept in a folder beside it, to resume from."""
    share_cores()
    config, output = given.config, given.output
    on_first_rank(lambda: prepare_output(output, force=given.force))
    settings = SkySettings.of(read_yaml(config), config, config.parent)
    data = measure_sky(settings, output.with_name(f"{output.stem}_mocks"))

    def write() -> None:
        replace(data, notes={"command": "bcm measure sky", **data.notes}).save(output)
        print(f"Wrote {output}: {data!r}. Covariance: {data.notes['covariance']}")

    on_first_rank(write)
