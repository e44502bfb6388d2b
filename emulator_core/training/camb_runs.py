"""CAMB runs that the linear-spectrum networks are trained and tested on."""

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
from emulator_core.cosmology.correction import NETWORK_Z
from emulator_core.cosmology.parameters import SPECIES
from emulator_core.cosmology.published_priors import Box, draw

#: The spectrum is a power law in n_s and proportional to A_s, so neither needs runs.
BOX: Box = {
    "Omega_m": (0.1, 0.9),
    "Omega_b": (0.025, 0.07),
    "h": (0.55, 0.91),
    "m_nu": (0.0, 0.6),
    "w0": (-3.0, 0.0),
    "wa": (-3.0, 2.0),
}
#: The part of it in which most posteriors lie.
CORE: Box = {
    **BOX,
    "Omega_m": (0.1, 0.6),
    "Omega_b": (0.03, 0.07),
    "w0": (-2.0, -0.5),
    "wa": (-1.0, 0.5),
}
#: What a run records of its point.
RECORDED = (*BOX, SPECIES)
A_S, N_S = 2e-9, 0.965
K_MAX = 55.0

Run = dict[str, NDArray[np.float64]]


def _spectra(point: Mapping[str, float], k_max: float, per_e_fold: int) -> Run:
    camb = require("camb", "train")
    h = point["h"]
    settings = camb.CAMBparams(WantCls=False, Want_CMB=False, DoLensing=False)
    settings.set_cosmology(
        H0=100 * h,
        ombh2=point["Omega_b"] * h**2,
        mnu=point["m_nu"],
        num_massive_neutrinos=int(point[SPECIES]),
    )
    settings.omch2 = (point["Omega_m"] - point["Omega_b"]) * h**2 - settings.omnuh2
    settings.set_dark_energy(w=point["w0"], wa=point["wa"], dark_energy_model="ppf")
    settings.InitPower.set_params(As=A_S, ns=N_S)
    settings.set_matter_power(NETWORK_Z[::-1], k_max * h, k_per_logint=per_e_fold, silent=True)
    results = camb.get_results(settings)
    k, _, total = results.get_linear_matter_power_spectrum()
    cold = results.get_linear_matter_power_spectrum("delta_nonu", "delta_nonu")[2]
    return {"k": k, "total": total, "cold": cold}


def _with_last_wiggles(point: Mapping[str, float]) -> Run:
    """CAMB's own steps in k widen while strong wiggles still last, so join two runs."""
    fine, coarse = _spectra(point, k_max=0.9, per_e_fold=45), _spectra(point, K_MAX, per_e_fold=5)
    beyond = coarse["k"] > 1.1 * fine["k"][-1]
    return {x: np.concatenate([fine[x], coarse[x][..., beyond]], axis=-1) for x in fine}


def camb_run(point: Mapping[str, float]) -> Run:
    """Linear spectra P[z, k] of total and cold matter in (Mpc/h)^3, with k in h/Mpc.

    N_eff is 3.044, and dark energy's perturbations are those of CAMB's PPF.
    """
    strong_wiggles = point["Omega_b"] > 0.12 * point["Omega_m"]
    run = _with_last_wiggles(point) if strong_wiggles else _spectra(point, K_MAX, per_e_fold=0)
    return run | {name: np.asarray(point[name]) for name in RECORDED}


def training_points(count: int) -> list[dict[str, float]]:
    """Sobol points, crowded towards the faces of the box, low Omega_m and light neutrinos.

    Of their dark energies 35% are from `CORE`, 40% from all of `BOX`, and 25% from near
    w0 + wa = 0, where dark energy matters at early times too.
    """
    sobol = qmc.Sobol(len(BOX) + 2, rng=np.random.default_rng(1)).random(1 << count.bit_length())
    *even, kind, species = sobol[:count].T
    unit = {x: 0.3 * u + 0.7 * np.sin(np.pi * u / 2) ** 2 for x, u in zip(BOX, even, strict=True)}
    unit["Omega_m"] **= 2
    unit["m_nu"] **= 1.3

    def within(box: Box, name: str) -> NDArray[np.float64]:
        return np.interp(unit[name], (0, 1), box[name])

    columns = {name: within(BOX, name) for name in BOX}
    lowest, highest = BOX["wa"][0], np.minimum(BOX["wa"][1], -columns["w0"])
    wide = columns["w0"], lowest + (highest - lowest) * unit["wa"]
    early_w0 = -BOX["wa"][1] * unit["w0"] ** 1.5
    early = early_w0, -early_w0 - 0.7 * unit["wa"] ** 1.3
    core = within(CORE, "w0"), within(CORE, "wa")
    columns["w0"], columns["wa"] = np.where(kind < 0.35, core, np.where(kind < 0.75, wide, early))
    columns[SPECIES] = np.where(species < 0.5, 1.0, 3.0)
    return [{name: float(x[index]) for name, x in columns.items()} for index in range(count)]


def held_out_points(prior: Box, count: int) -> list[dict[str, float]]:
    """Points drawn evenly from ``prior``."""
    defaults = {"w0": -1.0, "wa": 0.0, SPECIES: 1.0}
    return [defaults | point for point in draw(prior, count, seed=2)]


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
