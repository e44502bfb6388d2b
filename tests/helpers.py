"""Parameter points and reference data that many tests use."""

import importlib.util
import os
import subprocess
import sys
from functools import cache
from pathlib import Path

import numpy as np
import pytest

from emulator_core import Baryons, Cosmology, LinearTable, Sources

ROOT = Path(__file__).parents[1]
COMPUTED = ROOT / "tests" / "reference"
#: Other people's files, which may not be passed on.
REFERENCE = Path(os.environ.get("BCM_REFERENCE_DIR", ROOT.parent / "shared" / "reference"))

D3A = {"Omega_m": 0.306, "Omega_b": 0.0486, "sigma8": 0.807, "h": 0.681, "n_s": 0.967}
TABLE_4 = {"log_mc": 14, "log_m1": 11, "log_beta": -0.35, "log_eta": -0.35, "log_theta_inn": -1}
COSMO, BARYONS = Cosmology(**D3A), Baryons(**TABLE_4)
STRONG = Baryons(log_mc=14.5, log_m1=12.3, log_beta=0.35, log_eta=0, log_theta_inn=-0.5)
WIDE_PRIOR = {
    "Omega_m": (0.1, 0.6),
    "Omega_b": (0.03, 0.07),
    "sigma8": (0.5, 1.5),
    "h": (0.55, 0.91),
    "n_s": (0.85, 1.1),
    "m_nu": (0, 0.6),
    "w0": (-2, -0.5),
    "wa": (-1, 0.5),
}


def unavailable(reason):
    """Skip the test; in CI, where everything must be present, fail it."""
    (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)(reason)


def installed(module):
    if importlib.util.find_spec(module) is None:
        unavailable(f"{module} is not installed; `make frameworks` needs gfortran and LAPACK")


def command(name):
    """A program of the environment that the tests run in."""
    return str(Path(sys.executable).with_name(name))


def shell(*arguments, cwd, timeout=250):
    return subprocess.run(arguments, cwd=cwd, capture_output=True, text=True, timeout=timeout)


def reference(name):
    if not REFERENCE.is_dir():
        unavailable(f"the reference data are not in {REFERENCE}; set BCM_REFERENCE_DIR")
    return REFERENCE / name


def gravity_only(name):
    """The columns of a table from pyccl, Takahashi's BiHalofit code or converged quadrature."""
    return np.loadtxt(COMPUTED / "gravity_only" / f"{name}.txt", unpack=True)


@cache
def tabulated_cosmology():
    (k, power), (z, growth, _) = gravity_only("linear_power"), gravity_only("growth")
    return Cosmology(**D3A, linear=LinearTable(k, z, np.outer(growth**2, power)))


def euclid_sources():
    z = np.linspace(0, 3, 301)
    return Sources(z, z**2 * np.exp(-((z * np.sqrt(2) / 0.9) ** 1.5)))


def gaussian_sources(*means, width=0.1):
    z = np.linspace(0, max(means) + 7 * width, 401)
    return Sources(z, [z**2 * np.exp(-(((z - mean) / width) ** 2) / 2) for mean in means])


def draw(box, count, seed=0):
    rng = np.random.default_rng(seed)
    return [{name: rng.uniform(*ends) for name, ends in box.items()} for _ in range(count)]


def worst(values, expected):
    return np.abs(np.asarray(values) / expected - 1).max()


def run_python(code, timeout=200, **options):
    result = subprocess.run(
        [sys.executable, "-c", code], capture_output=True, text=True, timeout=timeout, **options
    )
    assert result.returncode == 0, result.stderr
    return result


def camb_results(point, redshifts, nonlinear=False):
    """CAMB's results for a point without sigma8, set up apart from the package's own runs."""
    import camb

    h = point["h"]
    neutrinos = {
        "mnu": point["m_nu"],
        "num_massive_neutrinos": int(point.get("num_massive_neutrinos", 1)),
    }
    omega_nu = camb.set_params(H0=100 * h, **neutrinos).omnuh2
    settings = camb.set_params(
        H0=100 * h,
        ombh2=point["Omega_b"] * h**2,
        omch2=(point["Omega_m"] - point["Omega_b"]) * h**2 - omega_nu,
        **neutrinos,
        w=point["w0"],
        wa=point["wa"],
        dark_energy_model="ppf",
        ns=point["n_s"],
        As=point["A_s"],
        halofit_version="takahashi",
        WantCls=False,
    )
    settings.set_matter_power(redshifts[::-1], kmax=60 * h, nonlinear=nonlinear, silent=True)
    return camb.get_results(settings)
