"""Draw the figures of responses.md and print its fits: make_figures.py REFERENCE_FOLDER."""

import sys
from dataclasses import replace
from pathlib import Path

import numpy as np

from bcm_likelihood.plots import responses as plots
from bcm_likelihood.plots.figures import panels, save_figure
from emulator_core import Cosmology, HaloModel, load_response
from emulator_core._jax.execution import run
from emulator_core.baryons import recorded
from emulator_core.baryons.halo_model import CALIBRATED, halo_model_response
from emulator_core.baryons.parameters import BARYON_BOX, DEFAULTS, FIDUCIAL
from emulator_core.baryons.simulations.ratios import MeasuredRatios
from emulator_core.cosmology.linear import linear_spectrum
from emulator_core.training.fitting import fit_baryons

FIGURES = Path(__file__).with_name("figures")
HALO, K = load_response(), np.geomspace(0.1, 20, 60)
D3A = Cosmology(Omega_m=0.306, Omega_b=0.0486, sigma8=0.807, h=0.681, n_s=0.967)
BAHAMAS = Cosmology(Omega_m=0.2793, Omega_b=0.0463, sigma8=0.821, h=0.700, n_s=0.972)
RUNS = {
    "bahamas": BAHAMAS,
    "bahamas_lowagn": BAHAMAS,
    "tng300": Cosmology(Omega_m=0.3089, Omega_b=0.0486, sigma8=0.8159, h=0.6774, n_s=0.9667),
    "eagle": Cosmology(Omega_m=0.307, Omega_b=0.04825, sigma8=0.8288, h=0.6777, n_s=0.9611),
}
#: The ranges of the parameters that the networks leave out.
LEFT_OUT = {
    "h": (0.6, 0.8),
    "n_s": (0.92, 1.01),
    "m_nu": (0, 0.4),
    "w0": (-1.15, -0.85),
    "wa": (-0.3, 0.3),
}


def against_the_paper() -> None:
    """`halo` and the recorded outputs of the released networks."""
    figure, ((left, right),) = panels(1, 2)
    point = (recorded.COSMOLOGY, recorded.BARYONS)
    k, *columns = recorded.POWER.T
    for index, (z, values) in enumerate(zip(recorded.POWER_Z, columns, strict=True)):
        left.semilogx(k, values, ".", k, HALO.power(k, z, *point), color=f"C{index}")
        left.lines[-1].set_label(f"z = {z:g}")
    *sides, values = recorded.BISPECTRUM.T
    right.plot(values, "k.", label="Burger et al. 2025")
    right.plot(HALO.bispectrum(*sides, recorded.BISPECTRUM_Z, *point), "k_", ms=12, label="halo")
    left.set(xlabel=plots.K_LABEL, ylabel="S")
    right.set(xlabel="recorded triangle", ylabel="R at z = 1/3")
    left.legend(frameon=False)
    right.legend(frameon=False)
    print(
        "S and R, worst:", [abs(x).max() for x in recorded.deviations(HALO.power, HALO.bispectrum)]
    )
    save_figure(figure, FIGURES / "against_the_paper.png")


def hydro_fits(folder: Path) -> None:
    """Residuals of the fits to each simulation."""
    figure, axes = panels(2, len(RUNS), sharex=True, sharey="row")
    for (name, cosmo), column in zip(RUNS.items(), axes.T, strict=True):
        ratios = MeasuredRatios.load(folder / f"foreman2020_{name}.npz")
        for z in (0, 1):
            fit = fit_baryons(HALO, ratios, cosmo, [z])
            print(name, z, {x: f"{y:.2%}" for x, y in fit.summary().items()})
            for axis, (symbol, data) in zip(column, fit.data.items(), strict=True):
                plots.bands(axis, data.waves[0], 100 * fit.residuals[symbol], f"C{z}", f"z = {z}")
        column[0].set_title(name)
    axes[0, 0].legend(frameon=False)
    axes[0, 0].set_ylabel("S: fit / run - 1 [%]")
    axes[1, 0].set_ylabel("R: fit / run - 1 [%]")
    figure.supxlabel(f"longest {plots.K_LABEL}")
    save_figure(figure, FIGURES / "hydro_fits.png")
    for z in (0, 1):
        tables = (
            f"{folder}/flamingo_S.npz:{x}" for x in np.load(folder / "flamingo_S.npz")["names"]
        )
        fits = (
            fit_baryons(HALO, MeasuredRatios.load(x), D3A, [z], k_range=(0.099, 10.01))
            for x in tables
        )
        print("FLAMINGO", z, f"{max(fit.summary()['S'] for fit in fits):.2%}")


def strong_fits(folder: Path) -> None:
    """Fits of all seven parameters to ratios that are raised to a power and moved to lower k."""
    cases = [("foreman2020_bahamas.npz", BAHAMAS, *x) for x in [(1.5, 1), (2, 1.3)]]
    for name in ("fgas-8sigma", "Jet_fgas-4sigma"):
        cases.append((f"flamingo_S.npz:{name}", D3A, 1.5, 1.5))
    for file, cosmo, power, shift in cases:
        given = MeasuredRatios.load(folder / file)
        ratios = replace(given, k=given.k / shift, S=given.S**power)
        if given.R is not None:
            ratios = replace(ratios, triangles=given.triangles / shift, R=given.R**power)
        for z in (0, 1):
            fit = fit_baryons(HALO, ratios, cosmo, [z], free=list(DEFAULTS))
            sizes = {x: f"{y:.2%}" for x, y in fit.summary().items()}
            print(file, power, shift, z, f"{fit.data['S'].measured.min():.2f}", sizes, flush=True)


def left_out() -> None:
    """The paper's Figs. 14-16, with the halo model."""
    figure, axes = panels(2, 3, sharex=True)
    fixed = {"log_theta_out": (-0.3, 0, 0.3), "log_m_inn": (12.86, 13.36, 13.86)}
    for (name, values), (top, bottom) in zip(fixed.items(), axes.T, strict=False):
        for value in values:
            model = HaloModel(**{name: value})
            top.semilogx(K, model.power(K, 0, D3A, FIDUCIAL), label=f"{value:g}")
            bottom.semilogx(K, model.bispectrum(K, K, K, 0, D3A, FIDUCIAL))
        top.legend(title=name, frameon=False)
    for name, ends in LEFT_OUT.items():
        # Cold matter's density and amplitude stay the same; neutrinos change the spectrum's shape.
        results = []
        for value in ends:
            cosmo = replace(D3A, **{name: value})
            linear = run(linear_spectrum, replace(cosmo, Omega_m=D3A.Omega_m + cosmo.Omega_nu))
            point = (0.5, replace(cosmo, m_nu=0), FIDUCIAL, CALIBRATED, linear)
            results.append(run(halo_model_response, K, (K, K, K), *point))
        for axis, low, high in zip(axes[:, 2], *results, strict=True):
            axis.semilogx(K, low / high, label=f"{name}: {ends[0]:g} / {ends[1]:g}")
    axes[0, 2].legend(frameon=False, fontsize=7)
    for row, label in zip(axes, ("S", "R(k, k, k)"), strict=True):
        for axis, text in zip(row, (label, label, f"ratio of {label} at z = 0.5"), strict=True):
            axis.set_ylabel(text)
    figure.supxlabel(plots.K_LABEL)
    save_figure(figure, FIGURES / "left_out.png")


def main(reference: str) -> None:
    """Draw them all."""
    against_the_paper()
    hydro_fits(Path(reference) / "hydro")
    strong_fits(Path(reference) / "hydro")
    left_out()
    centre = {name: FIDUCIAL.numbers()[name] for name in BARYON_BOX}
    cold = {"Omega_cold": D3A.Omega_m, "Omega_b": D3A.Omega_b, "sigma8_cold": D3A.sigma8}
    network = HALO.networks["S"]
    network = replace(
        network, bounds={**network.bounds, "k": (0, 20)} | {x: (y, y) for x, y in cold.items()}
    )
    save_figure(plots.dependence(network, centre), FIGURES / "dependence.png")


if __name__ == "__main__":
    main(*sys.argv[1:])
