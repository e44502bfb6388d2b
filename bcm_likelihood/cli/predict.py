"""`bcm predict`: print or save a data vector."""

import numpy as np

from bcm_likelihood.settings.commands import Predict
from bcm_likelihood.settings.survey import SurveySettings
from bcm_likelihood.settings.yaml_files import read_yaml
from bcm_likelihood.surveys.survey import Survey
from emulator_core._io.files import prepare_output, replacing
from emulator_core.datasets.formats import sacc_files
from emulator_core.datasets.formats.content import FileContent
from emulator_core.datasets.formats.prediction_files import prediction_text


def main(given: Predict) -> None:
    """Predict the survey in ``config``, as a text table, a plain array or a SACC file."""
    config, output = given.config, given.output
    if output is not None:
        prepare_output(output, force=given.force)
    survey = Survey.from_settings(SurveySettings.of(read_yaml(config), config, config.parent))
    model = survey.model()
    prediction = model.predict(*survey.point)
    content = FileContent(
        survey.rows,
        np.asarray(prediction.vector),
        nz=(survey.sources.z, survey.sources.nz),
        map3_range=model.map3_range,
        notes={"response": prediction.response, "settings": survey.settings.record()},
    )
    if output is None:
        print(prediction_text(content), end="")
    elif sacc_files.is_named_sacc(output):
        sacc_files.write_content(output, content)
    else:
        with replacing(output) as file:
            if output.suffix.lower() == ".npy":
                np.save(file, content.values)
            else:
                file.write(prediction_text(content).encode())
