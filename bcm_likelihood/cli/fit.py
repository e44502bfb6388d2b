"""`bcm fit`: the baryon parameters of a hydrodynamical simulation."""

from pathlib import Path

import yaml

from bcm_likelihood import plots
from bcm_likelihood.settings import numbers
from emulator_core import cosmology_from, load_response
from emulator_core.files import prepare_output, replacing
from emulator_core.optional import require
from emulator_core.responses.fitting import fit_baryons
from emulator_core.responses.ratios import MeasuredRatios

_LABELS = {"S": "S, worst", "R": "R, 68% of well-measured triangles"}


def main(
    table: str,
    cosmology: list[str],
    z: list[float],
    k: list[float],
    slopes: bool,
    response: str,
    output: Path,
    force: bool,
) -> None:
    """Print the fit, and write it as YAML beside a plot of its residuals."""
    require("matplotlib", "train")
    pairs = [item.partition("=") for item in cosmology]
    cosmo = cosmology_from(**{name: numbers(name, value)[()] for name, _, value in pairs})
    source, ratios = load_response(response), MeasuredRatios.load(table)
    stem = output.with_suffix("") if output.suffix in (".yaml", ".png") else output
    text, figure = (prepare_output(Path(f"{stem}.{x}"), force=force) for x in ("yaml", "png"))

    fit = fit_baryons(source, ratios, cosmo, z, k_range=(k[0], k[1]), slopes=slopes)
    values = {x: y for x, y in fit.baryons.numbers().items() if slopes or not x.endswith("_slope")}
    report = {
        "response": source.name,
        "z": z,
        "k": k,
        "baryons": {name: round(float(value), 4) for name, value in values.items()},
        "residuals": {_LABELS[x]: round(size, 5) for x, size in fit.summary().items()},
    }
    content = yaml.safe_dump(report, sort_keys=False, default_flow_style=None)
    with replacing(text) as file:
        file.write(content.encode())
    print(content, end="")
    plots.save_figure(
        plots.residuals(fit, f"{Path(table).name} with the {source.name} response"), figure
    )
