"""`bcm plot`: a run's data, best fit, baryons and posterior."""

from pathlib import Path

import numpy as np

from bcm_likelihood.inference.chains import load_chain, parameter_names
from bcm_likelihood.inference.posterior import Posterior
from bcm_likelihood.plots import vectors as vector_plots
from bcm_likelihood.plots.figures import save_figure
from bcm_likelihood.runs import chain_of, read_run
from bcm_likelihood.settings.commands import Plot
from emulator_core import InputError, OutOfRangeError
from emulator_core._io.files import prepare_output
from emulator_core._io.optional import require
from emulator_core._jax.arrays import Floats
from emulator_core.errors import refuse_unknown


def _across_prior(posterior: Posterior, best: Floats, name: str) -> dict[float, Floats]:
    index, curves = list(posterior.priors).index(name), {}
    for value in np.linspace(posterior.low[index], posterior.high[index], 5):
        try:
            curves[value] = np.asarray(
                posterior.vector(np.where(np.arange(len(best)) == index, value, best))
            )
        except OutOfRangeError as error:
            print(f"No curve for {name} = {value:g}: {error}")
    return curves


def main(given: Plot) -> None:
    """Find the best fit with the integrals themselves, and write OUTPUT_fit.png and the others."""
    require("matplotlib", "forecast")
    own = chain_of(given.run)
    paths = {
        kind: prepare_output(Path(f"{given.output or own}_{kind}.png"), force=given.force)
        for kind in ("fit", "baryons", "parameters", "corner")
    }
    chains = given.chains or ([own] if any(own.parent.glob(f"{own.name}.*txt")) else [])
    if not chains and given.stated("params", "burn_in"):
        raise InputError(f"--params and --burn-in are for chains, and {own} has none yet")
    posterior = read_run(given.run, emulator=None)
    if loaded := {str(prefix): load_chain(prefix, given.burn_in) for prefix in chains}:
        first, *others = map(parameter_names, loaded.values())
        shared = [name for name in first if all(name in names for names in others)]
        refuse_unknown(given.params or [], shared, "parameter of the chains")
        save_figure(vector_plots.corner(loaded, given.params or shared), paths["corner"])

    likelihood, best = posterior.likelihood, posterior.best_fit()
    data, vector = likelihood.data, np.asarray(posterior.vector(best))
    title = (
        f"chi^2 = {likelihood.chi2_of_vector(vector):.1f} for {len(likelihood.covariance)} values"
    )
    print(
        f"Best fit: {title};",
        ", ".join(f"{x} = {y:.4g}" for x, y in zip(posterior.priors, best, strict=True)),
    )
    save_figure(vector_plots.data_and_fit(data, vector, title), paths["fit"])
    cosmo, baryons, systematics = posterior.point(best)
    if baryons is not None:
        gravity = np.asarray(likelihood.model.predict(cosmo, None, systematics).vector)
        save_figure(vector_plots.baryon_ratios(data, vector, gravity), paths["baryons"])
        names = [x for x in likelihood.model.response.baryon_names if x in posterior.priors]
        if varied := {name: _across_prior(posterior, best, name) for name in names}:
            save_figure(vector_plots.parameter_ratios(data, gravity, varied), paths["parameters"])
