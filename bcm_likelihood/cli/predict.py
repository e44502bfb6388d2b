"""`bcm predict`: print or save a data vector."""

from pathlib import Path

import numpy as np

from bcm_likelihood.settings import read_yaml
from bcm_likelihood.survey import Survey
from emulator_core.datasets import sacc_files
from emulator_core.datasets.survey_files import Measurement, is_fits
from emulator_core.files import prepare_output, replacing


def main(config: Path, output: Path | None, force: bool) -> None:
    """Predict the survey in ``config``, as a text table or a SACC file."""
    if output is not None:
        prepare_output(output, force=force)
    survey = Survey.from_settings(read_yaml(config), config.parent)
    model = survey.model()
    prediction = model.predict(*survey.point)
    values, origin = np.asarray(prediction.vector), f"response: {prediction.response or 'none'}"
    if output is not None and is_fits(output):
        nz = survey.sources.z, survey.sources.nz
        sacc_files.write_measurement(
            output, Measurement(survey.rows, values, map3_range=model.map3_range), nz, origin
        )
        return
    lines = [f"# {origin!a}", "# statistic bins scales[arcmin] value"]
    for row, value in zip(survey.rows, values, strict=True):
        bins, scales = (",".join(f"{x:.8g}" for x in part) for part in row[1:])
        lines.append(f"{row.statistic} {bins} {scales} {value:.9e}")
    if output is None:
        print(*lines, sep="\n")
        return
    with replacing(output) as file:
        if output.suffix.lower() == ".npy":
            np.save(file, values)
        else:
            file.write("\n".join([*lines, ""]).encode())
