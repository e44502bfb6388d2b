"""`bcm retrain`: make the shipped networks anew."""

from dataclasses import replace
from pathlib import Path

from emulator_core.emulator import halo_training, linear_training
from emulator_core.files import prepare_output


def main(what: str, output: Path, work: Path, jobs: int, effort: float, force: bool) -> None:
    """Train, and write each network under ``output`` as soon as it is done."""
    if what == "halo":
        names, networks = halo_training.FILES, halo_training.train_halo(effort)
    else:
        names, networks = linear_training.FILES, linear_training.train_linear(work, jobs, effort)
    paths = [prepare_output(output / name, force=force) for name in names]
    command = f"bcm retrain {what}" + ("" if effort == 1 else f" --effort {effort:g}")
    for path, network in zip(paths, networks, strict=True):
        replace(network, provenance={"command": command, **network.provenance}).save(path)
        print(f"Wrote {path}; relative errors on held-out nodes:")
        for label, errors in network.accuracy.items():
            print(f"  {label}: " + ", ".join(f"{q} within {x:.3%}" for q, x in errors.items()))
