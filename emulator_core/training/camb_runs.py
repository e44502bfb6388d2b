"""CAMB runs that the linear-spectrum network is trained and tested on."""

from collections.abc import Mapping
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from scipy.stats import qmc
from tqdm import tqdm

from emulator_core._io.files import replacing
from emulator_core._io.optional import require
from emulator_core.cosmology.linear import NETWORK_Z

#: The spectrum is a power law in n_s and proportional to A_s, so neither needs runs.
BOX = {
    "Omega_m": (0.1, 0.6),
    "Omega_b": (0.03, 0.07),
    "h": (0.55, 0.91),
    "m_nu": (0.0, 0.6),
    "w0": (-2.0, -0.5),
    "wa": (-1.0, 0.5),
}
A_S, N_S = 2e-9, 0.965
K_MAX = 55.0

Run = dict[str, NDArray[np.float64]]


def _spectra(point: Mapping[str, float], k_max: float, per_e_fold: int) -> Run:
    camb = require("camb", "train")
    h = point["h"]
    settings = camb.CAMBparams(WantCls=False, Want_CMB=False, DoLensing=False)
    settings.set_cosmology(H0=100 * h, ombh2=point["Omega_b"] * h**2, mnu=point["m_nu"])
    settings.omch2 = (point["Omega_m"] - point["Omega_b"]) * h**2 - settings.omnuh2
    settings.set_dark_energy(w=point["w0"], wa=point["wa"], dark_energy_model="ppf")
    settings.InitPower.set_params(As=A_S, ns=N_S)
    settings.set_matter_power(NETWORK_Z[::-1], k_max * h, k_per_logint=per_e_fold, silent=True)
    results = camb.get_results(settings)
    k, _, total = results.get_linear_matter_power_spectrum()
    cold = results.get_linear_matter_power_spectrum("delta_nonu", "delta_nonu")[2]
    return {"k": k, "total": total, "cold": cold}


def _with_last_wiggles(run: Run, point: Mapping[str, float]) -> Run:
    """CAMB's steps in k widen while strong wiggles still last, so cover those with a finer run."""
    if point["Omega_b"] < 0.18 * point["Omega_m"]:
        return run
    fine = _spectra(point, k_max=0.9, per_e_fold=45)
    beyond = run["k"] > 1.1 * fine["k"][-1]
    return {name: np.concatenate([fine[name], run[name][..., beyond]], axis=-1) for name in fine}


def camb_run(point: Mapping[str, float]) -> Run:
    """Linear spectra P[z, k] of total and cold matter in (Mpc/h)^3, with k in h/Mpc.

    Neutrinos follow CAMB's defaults: N_eff = 3.044, and one species carries all of ``m_nu``.
    """
    run = _with_last_wiggles(_spectra(point, K_MAX, per_e_fold=0), point)
    return run | {name: np.asarray(point[name]) for name in BOX}


def training_points(count: int) -> list[dict[str, float]]:
    """Sobol points, crowded towards the faces of the box and towards low Omega_m."""
    unit = qmc.Sobol(len(BOX), rng=np.random.default_rng(1)).random(1 << count.bit_length())[:count]
    unit = 0.3 * unit + 0.7 * np.sin(np.pi * unit / 2) ** 2
    unit[:, 0] **= 1.5
    return _points(unit)


def held_out_points(count: int) -> list[dict[str, float]]:
    """Points drawn uniformly from the box."""
    return _points(np.random.default_rng(2).random((count, len(BOX))))


def _points(unit: NDArray[np.float64]) -> list[dict[str, float]]:
    values = qmc.scale(unit, *zip(*BOX.values(), strict=True))
    return [dict(zip(BOX, row, strict=True)) for row in values.tolist()]


def _save_run(point: Mapping[str, float], path: Path) -> None:
    with replacing(path) as file:
        np.savez(file, allow_pickle=False, **camb_run(point))


def cached_runs(points: list[dict[str, float]], folder: Path, jobs: int) -> list[Run]:
    """Run CAMB at each point that ``folder`` does not hold yet, and return all the runs."""
    folder.mkdir(parents=True, exist_ok=True)
    paths = [folder / f"{index:05d}.npz" for index in range(len(points))]
    with ProcessPoolExecutor(jobs, mp_context=get_context("spawn")) as pool:
        missing = [
            pool.submit(_save_run, point, path)
            for point, path in zip(points, paths, strict=True)
            if not path.exists()
        ]
        for run in tqdm(missing, desc=f"CAMB ({folder.name})", unit="run"):
            run.result()
    return [dict(np.load(path)) for path in paths]
