"""`bcm mock`: make a data set from the model."""

from dataclasses import replace
from pathlib import Path

from bcm_likelihood.settings.commands import Mock
from bcm_likelihood.settings.survey import SurveySettings
from bcm_likelihood.settings.yaml_files import read_yaml
from bcm_likelihood.surveys.survey import Survey
from emulator_core._io.files import prepare_output


def main(given: Mock) -> None:
    """Write the data set that ``config`` describes."""
    prepare_output(given.output, force=given.force)
    stated = read_yaml(given.config) if given.config else {}
    if given.nz:
        file = given.nz.absolute() if given.config else given.nz
        stated["sources"] = {"file": file, "z_is": given.z_is}
    folder = given.config.parent if given.config else Path()
    data = Survey.from_settings(SurveySettings.of(stated, given.config or "", folder)).mock()
    replace(data, notes={"command": "bcm mock", **data.notes}).save(given.output)
    print(f"Wrote {given.output}: {data!r}, response {data.notes['response']}")
