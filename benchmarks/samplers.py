"""The Euclid example's emulator: its error and time, and three samplers on it. Ten minutes."""

import harness  # isort: skip

import tempfile
from pathlib import Path

import cobaya
import numpy as np
import yaml

from bcm_likelihood.cli.main import main as bcm
from bcm_likelihood.inference.chains import load_chain
from bcm_likelihood.runs import read_run
from emulator_core._io.archive import shipped_example


def main(folder: Path) -> None:
    """Train, sample, and print."""
    example, emulator = shipped_example("euclid_dr1.yaml"), str(folder / "emulator.npz")
    bcm(["train", str(example), "-o", emulator])
    info = yaml.safe_load(example.read_text())
    info["likelihood"]["bcm_likelihood.cobaya.Lensing"]["emulator"] = emulator
    (folder / "run.yaml").write_text(yaml.safe_dump(info, sort_keys=False))
    bcm(["nuts", str(folder / "run.yaml"), "-o", str(folder / "nuts"), "--steps", "3000"])

    direct, fast, nuts = (
        read_run(example),
        read_run(folder / "run.yaml"),
        load_chain(folder / "nuts", 0),
    )
    errors = np.array([fast.vector(x) - direct.vector(x) for x in nuts.samples[::6]])
    chi2 = np.sum(errors @ direct.likelihood.precision() * errors, axis=1)
    worst = np.abs(errors / np.diag(direct.likelihood.data.covariance) ** 0.5).max()
    print(f"Over the posterior: at most {worst:.3f} sigma and chi^2 = {chi2.max():.3f}")
    points = [fast.point(x) for x in nuts.samples[:50].tolist()]
    for name, call in [
        ("vector", fast.likelihood.model.predict),
        ("ln L", fast.likelihood.log_likelihood),
    ]:
        seconds = harness.seconds(lambda: [call(*point) for point in points], 50) / len(points)
        print(f"The {name} takes {1e3 * seconds:.3f} ms")

    mcmc = {"mcmc": info["sampler"]["mcmc"] | {"Rminus1_stop": 0.01}}
    for name, sampler in [
        ("mcmc", mcmc),
        ("nautilus", {"bcm_likelihood.cobaya.Nautilus": {"n_live": 1000}}),
    ]:
        cobaya.run(info | {"sampler": sampler, "output": str(folder / name), "debug": 40})
        chain = load_chain(folder / name, 0.3 * (name == "mcmc"))
        shifts = [abs(chain.mean(x) - nuts.mean(x)) / nuts.std(x) for x in fast.priors]
        print(f"The means of {name} are within {max(shifts):.2f} sigma of those of NUTS")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(scratch))
