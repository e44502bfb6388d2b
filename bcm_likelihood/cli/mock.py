"""`bcm mock`: make a data set from the model."""

from dataclasses import replace
from pathlib import Path

from bcm_likelihood.settings import read_yaml
from bcm_likelihood.survey import Survey
from emulator_core.files import prepare_output


def main(config: Path | None, output: Path, nz: Path | None, force: bool) -> None:
    """Write the data set that ``config`` describes."""
    prepare_output(output, force=force)
    settings = {} if config is None else read_yaml(config)
    if nz is not None:
        settings["sources"] = {"file": str(nz if config is None else nz.absolute())}
    data = Survey.from_settings(settings, config.parent if config else Path()).mock()
    replace(data, notes={"command": "bcm mock", **data.notes}).save(output)
    print(f"Wrote {output}: {data!r}, response {data.notes['response']}")
