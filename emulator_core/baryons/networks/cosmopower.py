"""CosmoPower's networks (Spurio Mancini et al. 2022): reading them, and training with it."""

import subprocess
import tempfile
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from emulator_core._io.pickles import read_pickle
from emulator_core._jax.arrays import Floats, ascending
from emulator_core.baryons.networks.importing import flat, layers_from, response_bounds
from emulator_core.baryons.networks.inputs import WAVENUMBERS, standard_name
from emulator_core.errors import InputError, refuse_unknown
from emulator_core.networks.network import Network


def read_cosmopower(path: Path, quantity: str) -> tuple[Network, Floats]:
    """A ``cosmopower_NN`` file with its own input names, and its labels of the outputs."""
    with read_pickle(path, "a cosmopower_NN file") as saved:
        if not isinstance(saved, list) or len(saved) != 15:
            raise InputError("it is not a list of 15 items; cosmopower_PCAplusNN is not supported")
        names = tuple(np.asarray(saved[9]).tolist())
        network = Network(
            quantity,
            names,
            layers_from(*saved[:4]),
            input_mean=flat(saved[4]),
            input_scale=flat(saved[5]),
            output_mean=flat(saved[6]),
            output_scale=flat(saved[7]),
            provenance={"model": "CosmoPower", "file": path.name},
        )
        return network, flat(saved[11]) if network.output_mean.size > 1 else np.empty(0)


def import_cosmopower(
    path: Path, quantity: str, bounds: Mapping[str, Any], rename: Mapping[str, str] | None = None
) -> Network:
    """A ``cosmopower_NN`` file as a network for a response. TensorFlow is not needed.

    The network takes k, or k1 <= k2 <= k3, as an input in h/Mpc, or it has an output for each k.

    Args:
        path: The file.
        quantity: What it puts out, which the file does not record: "S", "ln S" or "log10 S", or
            the same of R.
        bounds: [low, high] of each input, and of k and z (or a), which it does not record either.
        rename: Our name for each input that has another.
    """
    network, modes = read_cosmopower(path, quantity)
    rename = dict(rename or {})
    refuse_unknown(rename, network.inputs, "input to rename")
    inputs = tuple(standard_name(rename.get(name, name)) for name in network.inputs)
    given = {standard_name(rename.get(name, name)): ends for name, ends in bounds.items()}
    takes = set(inputs) & set(WAVENUMBERS)
    expected = {"k1", "k2", "k3"} if quantity.endswith("R") else set() if modes.size else {"k"}
    if takes != expected or (modes.size and (takes or modes.size < 4 or modes[0] <= 0)):
        raise InputError(
            f"A network for {quantity} takes k (S) or k1, k2, k3 (R), or has S at 4 or more "
            f"positive k as its outputs. This one takes {inputs} "
            f"and has {modes.size or 1} output(s)."
        )
    if modes.size:
        network = replace(network, output_k=ascending("The modes", modes))
        low, high = given.get("k", (0, np.inf))
        given["k"] = (max(low, modes[0]), min(high, modes[-1]))
    return replace(network, inputs=inputs, bounds=response_bounds(inputs, given))


def train_with_cosmopower(
    python: str, quantity: str, inputs: Mapping[str, Floats], targets: Floats, epochs: int
) -> Network:
    """Train in the interpreter ``python``, which has CosmoPower, for at most ``epochs`` a rate."""
    with tempfile.TemporaryDirectory() as folder:
        table, model = Path(folder, "table.npz"), Path(folder, "model")
        np.savez(table, names=list(inputs), inputs=list(inputs.values()), targets=targets)
        job = Path(__file__).with_name("cosmopower_job.py")
        # -I keeps this folder, with its cosmopower.py, off that interpreter's path.
        if subprocess.run([python, "-I", job, table, model, str(epochs)], check=False).returncode:
            raise InputError(
                f"CosmoPower failed in {python}; its message is above. It needs an environment of "
                "its own: python3.11 -m venv ENV && ENV/bin/pip install cosmopower==0.2.0"
            )
        network, _ = read_cosmopower(model.with_suffix(".pkl"), quantity)
    return replace(network, provenance={"backend": "cosmopower", "samples": len(targets)})
