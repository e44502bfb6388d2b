"""`bcm measure galaxies`: a data set from a shear catalogue."""

from dataclasses import replace

from bcm_likelihood.measuring.catalogues import measure_galaxies
from bcm_likelihood.plots.figures import save_figure
from bcm_likelihood.plots.null_tests import null_figure, null_summary, write_null_table
from bcm_likelihood.settings.commands import Measure
from bcm_likelihood.settings.galaxies import GalaxySettings
from bcm_likelihood.settings.yaml_files import read_yaml
from emulator_core._io.files import prepare_output
from emulator_core._io.optional import require
from measurement.jobs import on_first_rank
from measurement.ranks import share_cores


def main(given: Measure) -> None:
    """Write the data set and its null tests. A folder beside them keeps finished work."""
    share_cores()
    config, output = given.config, given.output
    settings = GalaxySettings.of(read_yaml(config), config, config.parent)
    require("matplotlib", "measure")
    on_first_rank(lambda: prepare_output(output, force=given.force))
    data, tests = measure_galaxies(settings, output.with_name(f"{output.stem}_work"))

    def write() -> None:
        replace(data, notes={"command": "bcm measure galaxies", **data.notes}).save(output)
        print(f"Wrote {output}: {data!r}. Covariance: {data.notes['covariance']}")
        if tests:
            write_null_table(tests, output.with_name(f"{output.stem}_null_tests.csv"))
            save_figure(null_figure(tests), output.with_name(f"{output.stem}_null_tests.png"))
        for line in null_summary(tests, data):
            print(line)

    on_first_rank(write)
