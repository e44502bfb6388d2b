"""Random networks in the file format of Burger et al. (2025), whose real ones need a download."""

import pickle
import zipfile
from itertools import pairwise

import numpy as np

FOLDER = "bispectrum_baryonic_boost"
FILES = {"S": "powerspectra_ratio_bcm_emu_folded.pkl", "R": "bispectra_ratio_bcm_emu_folded.pkl"}
RANGES = {
    "Omega_m": (0.23, 0.40),
    "Omega_b": (0.04, 0.06),
    "sigma8": (0.73, 0.90),
    "M_c": (10.0, 16.0),
    "eta": (-0.7, 0.2),
    "beta": (-1.0, 0.7),
    "M1_z0_cen": (9.0, 13.0),
    "theta_inn": (-2.0, 0.0),
    "expfactor": (0.25, 1.0),
    "k": (0.0179, 17.66),
}


def network(symbol):
    rng = np.random.default_rng(ord(symbol))
    names = [*RANGES] if symbol == "S" else [*list(RANGES)[:-1], "k1", "k2", "k3"]
    names = [names[index] for index in rng.permutation(len(names))]
    ends = np.array([RANGES.get(name, RANGES["k"]) for name in names])
    return {
        "parameters": names,
        "n_parameters": len(names),
        "parameter_ranges": {name: np.array(pair) for name, pair in RANGES.items()},
        "weights": {
            f"layer_{i}": {"w": rng.normal(size=(n, m)) / m**0.5, "b": 0.1 * rng.normal(size=n)}
            for i, (m, n) in enumerate(pairwise([len(names), 32, 32, 32, 32, 1]))
        },
        "hyper_params": rng.normal(0.5, 0.5, (4, 2, 32)).astype(np.float32),
        "param_train_mean": ends.mean(axis=1),
        "param_train_std": np.ptp(ends, axis=1) / 3.5,
        "feature_train_mean": np.array([0.1]),
        "feature_train_std": np.array([0.3]),
        "feature_dimensions": 1,
        "scaling_division": np.float64(0.4),
        "scaling_subtraction": 0.9,
    }


def write_folder(parent, protocol=4):
    folder = parent / FOLDER
    folder.mkdir(parents=True)
    for symbol, name in FILES.items():
        (folder / name).write_bytes(pickle.dumps(network(symbol), protocol))
    return folder


def write_zip(path):
    with zipfile.ZipFile(path, "w") as archive:
        for symbol, name in FILES.items():
            archive.writestr(f"{FOLDER}/{name}", pickle.dumps(network(symbol)))
    return path


def baccoemu_boosts(folder):
    """baccoemu's own evaluation of S and R; given these paths it downloads nothing."""
    import baccoemu

    off = ("linear", "no_wiggles", "nonlinear_boost", "compute_sigma8", "verbose")
    power = baccoemu.Matter_powerspectrum(
        baryonic_model_name="Burger2025",
        baryonic_emu_path=str(folder / FILES["S"]),
        **dict.fromkeys(off, False),
    )
    bispectrum = baccoemu.Matter_bispectrum(
        baryonic_emu_path=str(folder / FILES["R"]), verbose=False
    )
    return power.get_baryonic_boost, bispectrum.get_baryonic_boost
