"""`bcm nuts`: sample a run with gradients."""

from pathlib import Path

from bcm_likelihood.inference import nuts
from bcm_likelihood.inference.chains import CHAIN_FILES, as_chain, save_chain
from bcm_likelihood.runs import chain_of, read_run
from bcm_likelihood.settings.commands import Nuts
from emulator_core import InputError
from emulator_core._io.files import prepare_output

_CONVERGED, _LONGEST_WARM_UP = 1.05, 500


def main(given: Nuts) -> None:
    """Write a chain that GetDist and `bcm summary` read."""
    prefix = given.output or Path(f"{chain_of(given.run)}_nuts")
    for ending in CHAIN_FILES:
        prepare_output(Path(f"{prefix}{ending}"), force=given.force)
    posterior = read_run(given.run)
    draws = nuts.sample(posterior, given.steps, min(given.steps, _LONGEST_WARM_UP), given.seed)
    save_chain(as_chain(posterior, draws), prefix)
    print(
        f"Wrote {prefix}.txt: R-hat {draws.r_hat:.3f}, {draws.effective:.0f} effective samples, "
        f"{draws.divergent:.1%} divergent"
    )
    if not draws.r_hat < _CONVERGED:
        raise InputError(f"The chains have not converged to R-hat < {_CONVERGED}; raise --steps")
