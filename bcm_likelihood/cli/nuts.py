"""`bcm nuts`: sample a run with gradients."""

from pathlib import Path

import numpy as np

from bcm_likelihood import nuts
from bcm_likelihood.chains import as_chain
from bcm_likelihood.runs import chain_of, read_run
from emulator_core import InputError
from emulator_core.arrays import whole_number
from emulator_core.files import prepare_output, replacing

_MOST_STEPS, _CONVERGED = 10**6, 1.05


def main(run: Path, output: Path | None, steps: int, seed: int, force: bool) -> None:
    """Write a chain that GetDist and `bcm summary` read."""
    prefix = output or Path(f"{chain_of(run)}_nuts")
    paths = [
        prepare_output(Path(f"{prefix}.{x}"), force=force) for x in ("paramnames", "ranges", "txt")
    ]
    posterior, steps = read_run(run), whole_number("--steps", steps, 20, _MOST_STEPS)
    draws = nuts.sample(posterior, steps, min(steps, 1000), seed)
    chain = as_chain(posterior, draws)
    table = np.column_stack([chain.weights, chain.loglikes, chain.samples])
    rows = "\n".join(" ".join(f"{x:.9g}" for x in row) for row in table)
    for path, content in zip(paths, (chain.paramNames, chain.ranges, rows), strict=True):
        with replacing(path) as file:
            file.write(f"{str(content).strip()}\n".encode())
    print(
        f"Wrote {paths[-1]}: R-hat {draws.r_hat:.3f}, {draws.effective:.0f} effective samples, "
        f"{draws.divergent:.1%} divergent"
    )
    if not draws.r_hat < _CONVERGED:
        raise InputError(f"The chains have not converged to R-hat < {_CONVERGED}; raise --steps")
