"""`bcm fisher`: a run's Fisher matrix."""

from pathlib import Path

import numpy as np

from bcm_likelihood.runs import read_run
from bcm_likelihood.settings.commands import Fisher
from emulator_core._io.files import prepare_output, replacing


def main(given: Fisher) -> None:
    """Print the errors at the parameters' ``ref``, and write the matrices if asked."""
    names = ("fisher", "covmat") if given.output else ()
    paths = [prepare_output(Path(f"{given.output}.{name}"), force=given.force) for name in names]
    posterior = read_run(given.run)
    fisher = posterior.fisher(posterior.jacobian(posterior.start))
    covariance = posterior.covariance(fisher)
    print(f"{'parameter':<16}{'at':>11}{'marginal':>11}{'others fixed':>14}")
    with np.errstate(divide="ignore"):
        columns = posterior.start, np.diag(covariance) ** 0.5, np.diag(fisher) ** -0.5
    for name, *values in zip(posterior.priors, *columns, strict=True):
        print("{:<16}{:>11.5g}{:>11.3g}{:>14.3g}".format(name, *values))
    print("Marginal errors include the priors, a uniform one as a normal of its variance.")
    for path, matrix in zip(paths, (fisher, covariance), strict=False):
        with replacing(path) as file:
            np.savetxt(file, matrix, header=" ".join(posterior.priors))
        print(f"Wrote {path}")
