"""Chains, as GetDist holds them."""

from pathlib import Path
from typing import Any

from bcm_likelihood.nuts import Draws
from bcm_likelihood.posterior import Posterior
from emulator_core import InputError
from emulator_core.optional import require


def _getdist() -> Any:
    getdist = require("getdist", "cobaya")
    getdist.chains.print_load_details = False
    return getdist


def load_chain(prefix: Path, burn_in: float) -> Any:
    """A Cobaya or GetDist chain, without the first share ``burn_in`` of its rows."""
    if not 0 <= burn_in < 1:
        raise InputError(f"--burn-in = {burn_in} is outside [0, 1)")
    settings = {"ignore_rows": burn_in}
    return _getdist().loadMCSamples(str(prefix.absolute()), settings=settings, no_cache=True)


def parameter_names(chain: Any) -> list[str]:
    """Those that are not Cobaya's bookkeeping."""
    return [x.name for x in chain.paramNames.names if not x.name.startswith(("chi2", "minuslog"))]


def as_chain(posterior: Posterior, draws: Draws) -> Any:
    """The samples of NUTS."""
    return _getdist().MCSamples(
        samples=draws.flat,
        loglikes=-draws.log_density.ravel(),
        names=list(posterior.priors),
        labels=[
            x.latex.replace("_", r"\_") if x.latex == name else x.latex
            for name, x in posterior.priors.items()
        ],
        ranges={name: x[:2] for name, x in posterior.priors.items()},
    )
