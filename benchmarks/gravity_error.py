"""The error of B against simulations, and what marginalising over gravity's error does and costs.

python benchmarks/gravity_error.py simulations REFERENCE [FIGURE]    needs the reference data
python benchmarks/gravity_error.py euclid
"""

import logging
import sys
from dataclasses import replace
from itertools import pairwise
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np

from bcm_likelihood import Likelihood
from bcm_likelihood.inference.posterior import Posterior
from bcm_likelihood.runs import read_run
from bcm_likelihood.settings.common import PointSettings
from bcm_likelihood.studies.bispectrum_accuracy import bispectrum_accuracy
from emulator_core import Cosmology, LensingModel, MatterSpectra
from emulator_core._jax.arrays import Floats
from emulator_core._jax.numerics import gauss_legendre
from emulator_core.gravity.errors import bispectrum_modes

EXAMPLES = Path(__file__).parents[1] / "yaml_examples"
#: Takahashi et al. (2017), and the redshifts of the sources in their table.
RAY_TRACED = Cosmology(Omega_m=0.279, Omega_b=0.046, sigma8=0.82, h=0.7, n_s=0.97)
PLANES = (0.5078, 1.0334, 1.5345, 2.0548)
BOXES = {
    "bahamas": Cosmology(Omega_m=0.2793, Omega_b=0.0463, sigma8=0.821, h=0.7, n_s=0.972),
    "tng300": Cosmology(Omega_m=0.3089, Omega_b=0.0486, sigma8=0.8159, h=0.6774, n_s=0.9667),
}


def ray_tracing_pattern(chi: Floats) -> Floats:
    """A factor on B at the distance chi in Mpc/h, which gives the ray tracing's four ratios."""
    return 0.902 + 0.846 * np.exp(-chi / 400)


def skew_spectrum(multipole: float, plane: float, spectra: MatterSpectra) -> tuple[float, Floats]:
    """S_L = Int d^2l / (2 pi)^2 B_kappa(L, l, |L + l|) within 100 to 2000, and its error modes."""
    z, dz = gauss_legendre(0, plane, 16)
    chi, source = spectra.comoving_distance(z), spectra.comoving_distance(plane)
    kernel = 1.5 * spectra.cosmo.Omega_m / 2997.92458**2 * (1 + z) * chi * (1 - chi / source)
    along_sight = dz / spectra.hubble_rate(z) * kernel**3 / chi**4
    second, step = gauss_legendre(100, 2000, 48)
    # For each second side, the angles at which the third is within the band.
    cosines = (np.array([[2000], [100]]) ** 2 - multipole**2 - second**2) / (2 * multipole * second)
    start, end = np.arccos(np.clip(cosines, -1, 1))
    unit, unit_step = gauss_legendre(0, 1, 12)
    angle = start + np.outer(unit, end - start)
    third = np.sqrt(multipole**2 + second**2 + 2 * multipole * second * np.cos(angle))
    area = 2 * np.outer(unit_step, (end - start) * second * step) / (2 * np.pi) ** 2
    sides = np.sort(np.broadcast_arrays(multipole, second, third), axis=0)[::-1, ..., None] / chi
    terms = area[..., None] * along_sight * spectra.bispectrum(*sides, z)
    modes = [np.sum(terms * mode) for mode in bispectrum_modes(*sides, z).values()]
    return terms.sum(), np.array(modes) / terms.sum()


def ray_tracing(folder: Path) -> dict[str, tuple[Floats, ...]]:
    """L, simulation / model and the modes, for each source plane."""
    table = np.loadtxt(folder / "ray_tracing/t17_skew_spectra.txt")[2:16]
    centres, spectra, found = table[:, :2].mean(axis=1), MatterSpectra(RAY_TRACED), {}
    for plane, measured in zip(PLANES, table[:, 2:].T, strict=True):
        model, modes = zip(*(skew_spectrum(x, plane, spectra) for x in centres), strict=True)
        found[f"Ray tracing, sources at z = {plane:.1f}"] = centres, measured / model, modes
    return found


def box(folder: Path, name: str) -> dict[str, tuple[Floats, ...]]:
    """k, simulation / model and the modes, averaged over the triangles in bins of the longest."""
    table, spectra = np.load(folder / f"hydro/foreman2020_{name}.npz"), MatterSpectra(BOXES[name])
    sides, edges, found = table["triangles"].T, np.geomspace(0.3, 4, 9), {}
    usable = (sides[2] > 0.1) & (sides[0] <= sides[1] + sides[2])
    for z, measured in zip(table["z"][:3], table["B_gro"][:3], strict=True):
        ratios, modes = [], []
        for low, high in pairwise(edges):
            chosen = usable & (low <= sides[0]) & (sides[0] < high)
            ratios.append(np.mean(measured[chosen] / spectra.bispectrum(*sides[:, chosen], z)))
            modes.append([x.mean() for x in bispectrum_modes(*sides[:, chosen], z).values()])
        found[f"{name.upper()}, z = {z:.0f}"] = np.sqrt(edges[1:] * edges[:-1]), ratios, modes
    return found


def simulations(folder: str, figure: str | None = None) -> None:
    """Each simulation over BiHalofit, beside the band of the error."""
    groups = [ray_tracing(Path(folder)), *(box(Path(folder), name) for name in BOXES)]
    drawing, axes = plt.subplots(3, 4, figsize=(12, 7.5), sharey=True, layout="constrained")
    pulls = []
    for group, row in zip(groups, axes, strict=True):
        for (label, (x, ratio, modes)), panel in zip(group.items(), row, strict=False):
            band = np.linalg.norm(modes, axis=1)
            pulls.append((np.array(ratio) - 1) / band)
            print(f"{label}: {min(ratio):.2f} to {max(ratio):.2f}; error {band.mean():.1%}")
            panel.fill_between(x, 1 - band, 1 + band, color="0.85", label="Our error, 1 sigma")
            panel.axhline(1, color="0.4", linewidth=0.8)
            panel.plot(x, ratio, "o-", markersize=4, label="Simulation")
            is_box = "Ray" not in label
            panel.set(title=label, xlabel="Longest side [h/Mpc]" if is_box else "L")
            if is_box:
                panel.set_xscale("log")
                panel.set_xticks([0.5, 1, 2], ["0.5", "1", "2"])
                panel.minorticks_off()
        row[0].set_ylabel("Over BiHalofit")
    for unused in axes[1:, 3]:
        unused.set_axis_off()
    axes[1, 3].legend(*axes[0, 0].get_legend_handles_labels(), loc="center", frameon=False)
    pull = np.concatenate(pulls)
    print(f"In sigma: rms {np.sqrt(np.mean(pull**2)):.2f}, worst {np.abs(pull).max():.2f}")
    if figure:
        drawing.savefig(figure, dpi=90)


def euclid(*gravities: str) -> None:
    """The shift of the best fit if the data follow another gravity, and the Fisher errors."""
    run = read_run(EXAMPLES / "euclid_dr1.yaml")
    logging.disable(logging.WARNING)
    data, model = run.likelihood.data, run.likelihood.model
    cosmo, baryons, _ = point = PointSettings.recorded(data.notes).point()
    names = list(run.priors)
    centre = np.array([point.flat(1, "S8")[name] for name in names])
    index = [names.index("Omega_m"), names.index("S8")]
    is_map3, own = [row.statistic == "map3" for row in data.rows], model.predict(*point).vector
    cases = {f"Map3 x {x}": own * np.where(is_map3, x, 1) for x in (0.92, 1.08, 1.17)}
    stage = model.gravity(cosmo)
    stage.arrays.spectra[1] = stage.arrays.spectra[1] * ray_tracing_pattern(stage.arrays.chi[1])
    cases["B as in the ray tracing"] = model.project(model.correct(stage, baryons)).vector
    for gravity in gravities or ("halofit", "hmcode2020"):
        other = LensingModel(**data.survey(), gravity=gravity)
        cases[f"P from {gravity}"] = other.predict(*point).vector
    for error in (False, True):
        second = Likelihood(data, statistics=["xi_kappa", "map2"], gravity_error=error)
        both = Likelihood(data, model=model, gravity_error=error)
        for label, likelihood in {"Second order": second, "With Map3": both}.items():
            posterior = Posterior(likelihood, run.parameters)
            covariance = posterior.covariance(posterior.fisher(posterior.jacobian(centre)))
            sigma = np.sqrt(np.diag(covariance))[index]
            print(f"gravity_error: {error}. {label}: sigma(Omega_m, S8) = {sigma.round(4)}")
        for label, values in cases.items():
            likelihood = Likelihood(replace(data, values=values), model=model, gravity_error=error)
            shift = (Posterior(likelihood, run.parameters).best_fit(1) - centre)[index] / sigma
            print(f"  {label}: {shift[0]:+.2f}, {shift[1]:+.2f} sigma", flush=True)
    priors = zip(run.priors.items(), centre, strict=True)
    starts = {name: prior._replace(start=x) for (name, prior), x in priors}
    at_truth = Posterior(run.likelihood, run.parameters | starts)
    print(bispectrum_accuracy(at_truth, ["Omega_m", "S8"]))


if __name__ == "__main__":
    {"simulations": simulations, "euclid": euclid}[sys.argv[1]](*sys.argv[2:])
