"""The errors that `bcm measure sky` gives masked maps, against the scatter of many such maps.

The skies are Gaussian with the model's C_ell, at nside 128.

python benchmarks/sky_errors.py [convergence] [shear]
"""

import harness  # noqa: F401  # isort: skip

import sys
import tempfile
from pathlib import Path

import healpy as hp
import numpy as np

from bcm_likelihood.measuring.sky.data_set import measure_sky
from bcm_likelihood.settings.sky import SkySettings
from bcm_likelihood.surveys.survey import Survey
from emulator_core import DataSet

sys.path.append(str(Path(__file__).parents[1] / "tests"))
from masked_skies import cap, depth, holes, mean_ellipticity, shear_of

NSIDE, MOCKS, RADII = 128, 500, [48, 90, 160]
SURVEY = {"sources": {"z0": 0.6, "alpha": 2, "beta": 1.5, "z_max": 3}, "map2": RADII, "map3": RADII}


def report(name: str, data: DataSet, scatter: DataSet) -> None:
    """Print the errors of ``data`` over the true ones, and the mocks' mean chi^2 under them."""
    ratios = np.sqrt(np.diag(data.covariance) / np.diag(scatter.covariance))
    chi2 = np.trace(np.linalg.solve(data.covariance, scatter.covariance)) / len(ratios)
    if data.n_mocks:
        chi2 *= (data.n_mocks - len(ratios) - 2) / (data.n_mocks - 1)
    print(f"{name}: sigma is {ratios.min():.2f} to {ratios.max():.2f} of the scatter", end="; ")
    print(f"chi^2 / points = {chi2:.2f}\n{ratios.round(2)}", flush=True)


def compare(folder: Path, *, is_shear: bool) -> None:
    """Convergence on a whole sky with 15% holes, or noisy shear on 4700 deg^2 of uneven depth."""
    rng, ell = np.random.default_rng(0), np.arange(3.0 * NSIDE)
    settings: dict[str, object] = dict(SURVEY)
    counts = 1.0 * holes(NSIDE, 40, 0.15)
    kind: dict[str, object] = {}
    if is_shear:
        counts *= rng.poisson(755 * depth(NSIDE, 0.3)) * cap(NSIDE, 4700)
        settings |= {"xi_plus": [60, 120, 240], "xi_minus": [60, 120, 240]}
        kind = {"field": "shear", "shear_signs": [1, 1]}
    survey = Survey.from_settings(settings)
    c_ell = survey.spectrum(survey.model(NSIDE))(np.maximum(ell, 1), (1, 1))
    np.save(folder / "counts.npy", counts)
    for i in range(MOCKS):
        np.random.seed(i)  # noqa: NPY002
        kappa = hp.synfast(c_ell, NSIDE)
        clean = shear_of(kappa).astype(np.complex64) if is_shear else kappa.astype(np.float32)
        noise = mean_ellipticity(counts, rng).astype(np.complex64) if is_shear else 0
        np.save(folder / f"observed_{i}.npy", clean + noise)
        if i < MOCKS // 5:
            np.save(folder / f"clean_{i}.npy", kappa)
    kind |= {"ordering": "ring", "weights": "counts.npy"}
    kind |= {"shape_noise": "present" if is_shear else "absent"}
    maps = {"maps": kind | {"file": "observed_0.npy"}}
    whole = {"file": "clean_{mock}.npy", "ordering": "ring", "patches": 19}
    scatter, analytic, from_whole = (
        measure_sky(SkySettings.of(settings | more, folder=folder), folder / str(i))
        for i, more in enumerate(
            [
                {"mocks": kind | {"file": "observed_{mock}.npy"}},
                maps | {"covariance": "gaussian"},
                maps | {"mocks": whole},
            ]
        )
    )
    report("Analytic", analytic, scatter)
    report(f"From whole, clean mocks, worth {from_whole.n_mocks}", from_whole, scatter)


if __name__ == "__main__":
    for field in sys.argv[1:] or ["convergence", "shear"]:
        print(field)
        with tempfile.TemporaryDirectory() as name:
            compare(Path(name), is_shear=field == "shear")
