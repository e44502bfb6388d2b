"""`bcm summary`: the constraints and the corner plot of a chain."""

import numpy as np

from bcm_likelihood.inference.chains import extrapolated_share, load_chain, parameter_names
from bcm_likelihood.plots.figures import save_figure
from bcm_likelihood.plots.vectors import corner
from bcm_likelihood.settings.commands import Summary
from emulator_core._io.files import prepare_output


def main(given: Summary) -> None:
    """Print each parameter's mean, error and best value, and write ``<chain>_corner.png``."""
    chain = given.chain
    samples = load_chain(chain, given.burn_in)
    figure = prepare_output(
        chain.with_name(f"{chain.name.removesuffix('.txt')}_corner.png"), force=given.force
    )
    names, has_chi2 = parameter_names(samples), samples.paramNames.parWithName("chi2")
    misfit = samples["chi2"] if has_chi2 else 2 * samples.loglikes
    best = np.argmin(misfit)

    print(f"{'parameter':<16}{'mean':>11}{'sd':>11}{'best sample':>13}")
    for name in names:
        mean, deviation = samples.mean(name), samples.std(name)
        print(f"{name:<16}{mean:>11.5g}{deviation:>11.2g}{samples[name][best]:>13.5g}")
    quantity = "L" if has_chi2 else "posterior"
    print(f"{samples.numrows} samples; the best has -2 ln {quantity} = {misfit[best]:.2f}")
    share = extrapolated_share(samples)
    if share is None:
        print("The chain does not say which points are outside the model's calibrated range")
    else:
        print(f"{100 * share:.3g}% of the posterior is extrapolated, outside the calibrated range")
    save_figure(corner({chain.name: samples}, names), figure)
