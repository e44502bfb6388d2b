"""`bcm summary`: the constraints and the corner plot of a Cobaya chain."""

from pathlib import Path

import numpy as np

from bcm_likelihood.plots import save_figure
from emulator_core import InputError
from emulator_core.files import prepare_output
from emulator_core.optional import require


def main(chain: Path, burn_in: float, force: bool) -> None:
    """Print each parameter's mean, error and best value, and write ``<chain>_corner.png``."""
    if not 0 <= burn_in < 1:
        raise InputError(f"--burn-in = {burn_in} is outside [0, 1)")
    require("matplotlib", "cobaya").use("Agg")
    getdist, plots = require("getdist", "cobaya"), require("getdist.plots", "cobaya")
    getdist.chains.print_load_details = False
    samples = getdist.loadMCSamples(
        str(chain.absolute()), settings={"ignore_rows": burn_in}, no_cache=True
    )
    figure = prepare_output(chain.with_name(f"{chain.name}_corner.png"), force=force)
    names = [
        p.name for p in samples.paramNames.names if not p.name.startswith(("chi2", "minuslog"))
    ]
    best = np.argmin(samples["chi2"])

    print(f"{'parameter':<16}{'mean':>11}{'sd':>11}{'best sample':>13}")
    for name in names:
        mean, deviation = samples.mean(name), samples.std(name)
        print(f"{name:<16}{mean:>11.5g}{deviation:>11.2g}{samples[name][best]:>13.5g}")
    print(f"{samples.numrows} samples; the best has -2 ln L = {samples['chi2'][best]:.2f}")

    plotter = plots.get_subplot_plotter(width_inch=min(1.3 * len(names) + 2, 16))
    plotter.triangle_plot(samples, names, filled=True)
    save_figure(plotter.fig, figure)
