"""The cosmologies at which the public N-body emulators are asked, and their answers."""

import hashlib
import subprocess
from pathlib import Path
from typing import NamedTuple

import numpy as np
from scipy.stats import qmc

from emulator_core._jax.arrays import Floats
from emulator_core.cosmology.parameters import Cosmology
from emulator_core.errors import InputError
from emulator_core.gravity.nbody_range import GOKU, Box

#: GokuNEmu (Yang et al. 2025), Dark Emulator 2 and EuclidEmulator2 (Knabenhans et al. 2021).
EMULATORS = ("goku", "dark", "euclid")
#: In h/Mpc.
K = np.geomspace(1.03e-3, 99.0, 384)

Points = dict[str, Floats]

#: GokuNEmu's range, with the amplitude as it takes it.
WHOLE_GOKU: Box = {x: ends for x, ends in GOKU.items() if x in Cosmology.names()} | {
    "A_s": (1e-9, 3e-9)
}
#: Where all three hold, if S8 is also within Dark Emulator 2's range.
OVERLAP: Box = {
    "Omega_m": (0.24, 0.4),
    "Omega_b": (0.04, 0.055),
    "h": (0.61, 0.73),
    "n_s": (0.92, 1.0),
    "m_nu": (0.0, 0.15),
    "w0": (-1.3, -0.7),
    "wa": (-0.5, 0.5),
    "A_s": (1.7e-9, 2.5e-9),
}
#: Most of GokuNEmu's volume has extreme dark energy, so the rest has draws of its own.
MILD_GOKU: Box = {**WHOLE_GOKU, "w0": (-1.3, -0.7), "wa": (-1.0, 0.5)}


class Runs(NamedTuple):
    """What the emulators give, as [point, emulator, z, k]; NaN outside their ranges."""

    points: Points
    z: Floats
    ln_boost: Floats  # ln(P / P_linear), each over its own linear spectrum
    ln_linear: Floats

    def select(self, which: np.ndarray) -> "Runs":
        """Some of the points."""
        points = {name: x[which] for name, x in self.points.items()}
        return Runs(points, self.z, self.ln_boost[which], self.ln_linear[which])

    def overlap(self) -> "Runs":
        """The points that all emulators have."""
        return self.select(np.flatnonzero(self.covered.all(axis=1)))

    @property
    def covered(self) -> np.ndarray:
        """Whether [point, emulator] is in range."""
        return np.asarray(np.isfinite(self.ln_boost[:, :, 0]).any(axis=-1))


def draw(box: Box, count: int, seed: int) -> Points:
    """Sobol points, crowded towards light neutrinos.

    Those that are nearly half baryons, or in which dark energy never fades, are left out.
    """
    unit = qmc.Sobol(len(box), rng=np.random.default_rng(seed)).random(1 << count.bit_length())
    unit[:, list(box).index("m_nu")] **= 1.5
    values = qmc.scale(unit[:count], *zip(*box.values(), strict=True))
    points = dict(zip(box, values.T, strict=True))
    if "omega_b" in points:
        points["Omega_b"] = points.pop("omega_b") / points["h"] ** 2
    if "S8" in points:
        points["sigma8"] = points.pop("S8") * (0.3 / points["Omega_m"]) ** 0.5
    kept = (points["w0"] + points["wa"] < -0.1) & (points["Omega_b"] < 0.45 * points["Omega_m"])
    return {name: x[kept] for name, x in points.items()}


def cached_runs(points: Points, z: Floats, folder: Path, python: str) -> Runs:
    """Evaluate the emulators in the interpreter ``python``, unless ``folder`` has the result."""
    table = np.stack(list(points.values()), axis=-1)
    digest = hashlib.sha256(b"".join(x.tobytes() for x in (table, z, K))).hexdigest()[:12]
    request, result = folder / f"{digest}_request.npz", folder / f"{digest}.npz"
    if not result.exists():
        folder.mkdir(parents=True, exist_ok=True)
        np.savez(
            request,
            names=list(points),
            points=table,
            k=K,
            z=z,
            emulators=EMULATORS,
            goku_names=list(WHOLE_GOKU),
            goku_range=list(WHOLE_GOKU.values()),
        )
        _run_job(python, request, result)
    with np.load(result) as saved:
        ln_boost, ln_linear = np.moveaxis(saved["spectra"], 2, 0)
        runs = Runs(points | {"A_s": saved["A_s"]}, z, ln_boost, ln_linear)
    # In some corners of its range an emulator misses its own linear spectrum on large scales.
    failed = (np.abs(ln_boost[..., np.searchsorted(K, 0.02)]) > 0.03).any(axis=-1)
    ln_boost[failed] = ln_linear[failed] = np.nan
    return runs.select(np.isfinite(ln_linear).any(axis=(1, 2, 3)))


def _run_job(python: str, request: Path, result: Path) -> None:
    job, partial = Path(__file__).with_name("nbody_job.py"), result.with_suffix(".partial.npz")
    try:
        failed = subprocess.run([python, "-I", job, request, partial], check=False).returncode
    except OSError as error:
        raise InputError(f"Cannot run the interpreter {python}: {error.strerror}") from error
    if failed:
        raise InputError(
            f"The N-body emulators failed in {python}; the message is above. Install GSL and then "
            "'bcm-likelihood[nbody]', here or in an environment whose interpreter --python names."
        )
    partial.replace(result)
