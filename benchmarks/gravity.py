"""The models of P against the N-body emulators, Mira-Titan and CAMB's HMcode. About two minutes.

python gravity.py emulators WORK [PYTHON]   PYTHON has the emulators; WORK keeps their answers
python gravity.py camb

With --store, the figure in docs/ and the tests' reference numbers are written anew.
"""

import argparse
import sys
import warnings
from dataclasses import replace
from importlib.metadata import version
from pathlib import Path

import numpy as np
from tqdm import tqdm

from bcm_likelihood.plots.figures import panels, save_figure
from emulator_core import Baryons, Cosmology, MatterSpectra, load_response
from emulator_core.cosmology.published_priors import PUBLISHED
from emulator_core.errors import ExtrapolationWarning, OutOfRangeError
from emulator_core.training.nbody_runs import OVERLAP, K, Runs, cached_runs, draw
from emulator_core.training.nbody_training import HELD_OUT_Z, SHARED, held_out_runs

ROOT = Path(__file__).parents[1]
sys.path.append(str(ROOT / "tests"))
import camb_spectra  # noqa: E402

MODELS = ("halofit", "hmcode2020", "nbody")
EMULATORS = ("GokuNEmu", "Dark Emulator 2", "EuclidEmulator2")
MIRA_TITAN = "Mira-Titan IV"
TARGETS = {"P": 0.01, "S": 0.003}
WAVES = K[SHARED]
#: Where Mira-Titan overlaps with the other three.
ALL_FOUR = {name: ends for name, ends in OVERLAP.items() if name != "Omega_b"} | {
    "Omega_m": (0.28, 0.33),
    "omega_b": (0.0215, 0.0235),
    "h": (0.655, 0.69),
}
NAMES = (*Cosmology.names(), "num_massive_neutrinos")


def mira_titan(cosmo: Cosmology) -> np.ndarray:
    """Its ln P[z, k], with NaN outside its range."""
    import pyccl

    theirs = pyccl.Cosmology(
        Omega_c=cosmo.Omega_cold - cosmo.Omega_b,
        **{name: getattr(cosmo, name) for name in Cosmology.names() if name != "Omega_m"},
        mass_split="equal",
    )
    try:
        spectrum = pyccl.CosmicemuMTIVPk("tot").get_pk2d(theirs)
    except ValueError:
        return np.full((HELD_OUT_Z.size, WAVES.size), np.nan)
    k = WAVES * cosmo.h
    ln_power = np.log([spectrum(k, 1 / (1 + min(z, 2))) * cosmo.h**3 for z in HELD_OUT_Z])
    return np.where((WAVES < 7) & (HELD_OUT_Z[:, None] <= 2), ln_power, np.nan)


def ln_spectra(runs: Runs) -> tuple[list[Cosmology], dict[str, np.ndarray]]:
    """ln P[point, z, k] of each emulator and model. CAMB gives the models' linear spectra."""
    cosmologies, rows = [], []
    for index in tqdm(range(len(runs.covered)), desc="Cosmologies", mininterval=5):
        point = {name: x[index] for name, x in runs.points.items()}
        if "sigma8" in point:
            del point["A_s"]
            point["S8"] = point.pop("sigma8") * (point["Omega_m"] / 0.3) ** 0.5
        cosmo = camb_spectra.Camb(point | {"num_massive_neutrinos": 3}).cosmo
        try:
            matter = {name: MatterSpectra(cosmo, gravity=name) for name in MODELS}
        except OutOfRangeError:  # GokuNEmu goes on to w0 > 0.
            continue
        row = {name: np.log(x.power(WAVES, HELD_OUT_Z[:, None])) for name, x in matter.items()}
        ln_linear = runs.ln_linear[index][..., SHARED].copy()
        ln_linear[2] = np.log(matter["halofit"].linear_power(WAVES, HELD_OUT_Z[:, None]))
        row |= dict(zip(EMULATORS, runs.ln_boost[index][..., SHARED] + ln_linear, strict=True))
        cosmologies.append(cosmo)
        rows.append(row | {MIRA_TITAN: mira_titan(cosmo)})
    return cosmologies, {name: np.array([row[name] for row in rows]) for name in rows[0]}


def summary(errors: np.ndarray) -> str:
    """Their rms and the worst, in per cent."""
    return (
        f"{100 * np.nanmean(errors**2) ** 0.5:.2f}% rms, {100 * np.nanmax(abs(errors)):.2f}% worst"
    )


def print_table(title: str, values: np.ndarray) -> None:
    """``values[z, k]`` in per cent at a few wavenumbers."""
    k = np.array([0.02, 0.05, 0.1, 0.2, 0.5, 1, 2, 5, 9])
    print(f"\n{title}\n  z \\ k" + "".join(f"{x:7g}" for x in k))
    for z, row in zip(HELD_OUT_Z, values[:, np.searchsorted(WAVES, k)], strict=True):
        print(f"{z:7g}" + "".join(f"{100 * x:7.2f}" for x in row))


def print_modes(departures: np.ndarray, count: int = 4) -> None:
    """The leading principal components of ``departures[sample, z, k]``, each at its rms."""
    flat = departures.reshape(len(departures), -1) / len(departures) ** 0.5
    _, sizes, modes = np.linalg.svd(flat, full_matrices=False)
    for index in range(count):
        title = f"Mode {index + 1}: {sizes[index] ** 2 / (sizes**2).sum():.0%} of the variance"
        print_table(title, sizes[index] * modes[index].reshape(departures.shape[1:]))


def plot(departures: dict[str, np.ndarray], path: Path) -> None:
    """Each model's median and 68% range, over the spread of the emulators."""
    shown = np.searchsorted(HELD_OUT_Z, [0, 1, 2])
    figure, axes = panels(len(shown), len(MODELS), sharex=True, sharey=True)
    spread = 100 * np.mean([departures[name] ** 2 for name in EMULATORS], axis=(0, 1)) ** 0.5
    for row, z in zip(axes, shown, strict=True):
        for axis, name in zip(row, MODELS, strict=True):
            axis.fill_between(WAVES, -spread[z], spread[z], color="0.85", label="emulators' rms")
            for key, label, colour in [(name, "model", "C0"), (MIRA_TITAN, MIRA_TITAN, "C1")]:
                low, median, high = np.nanpercentile(100 * departures[key][:, z], [16, 50, 84], 0)
                axis.plot(WAVES, median, color=colour, label=label)
                axis.fill_between(WAVES, low, high, color=colour, alpha=0.25, linewidth=0)
            axis.axhline(0, color="k", linewidth=0.5)
            axis.set(xscale="log", ylim=(-7, 7), title=f"{name}, z = {HELD_OUT_Z[z]:g}")
        row[0].set_ylabel("P / emulators' mean - 1 [%]")
    for axis in axes[-1]:
        axis.set_xlabel("k [h/Mpc]")
    axes[0, -1].legend(frameon=False, loc="upper left")
    save_figure(figure, path)


def store(name: str, cosmologies: list[Cosmology], source: str, **arrays: np.ndarray) -> None:
    """Write reference numbers for the tests, with each cosmology's parameters."""
    rows = [[getattr(cosmo, key) for key in NAMES] for cosmo in cosmologies]
    small = {key: np.asarray(x, np.float32) for key, x in arrays.items()}
    path = ROOT / "tests" / "reference" / name
    np.savez_compressed(path, source=source, names=NAMES, parameters=rows, **small)


def departures_of(
    group: str, runs: Runs
) -> tuple[list[Cosmology], np.ndarray, dict[str, np.ndarray]]:
    """The cosmologies, the emulators' mean ln P, and each source's departure, which it prints."""
    cosmologies, spectra = ln_spectra(runs)
    mean = np.nanmean([spectra[name] for name in EMULATORS], axis=0)
    within = np.isfinite(spectra[MIRA_TITAN]).any(axis=(1, 2)).sum()
    print(f"\n== {group}: {len(cosmologies)} cosmologies, {within} within Mira-Titan's range")
    for name in (*MODELS, *EMULATORS) if runs.covered.all() else MODELS:
        line = f"{name:16} against the mean: {summary((spectra[name] - mean)[..., WAVES > 0.1])}"
        if within > 9:
            other = (spectra[name] - spectra[MIRA_TITAN])[..., WAVES > 0.1]
            line += f"; against Mira-Titan: {summary(other)}"
        print(line)
    return cosmologies, mean, {name: x - mean for name, x in spectra.items()}


def against_emulators(work: Path, python: str, *, stored: bool) -> None:
    """On cosmologies that `nbody` was not trained on, for 0.1 < k < 9.4 h/Mpc and z <= 3."""
    groups = held_out_runs(work, python)
    runs = cached_runs(draw(ALL_FOUR, 48, 3), HELD_OUT_Z, work, python)
    groups["all four"] = runs.overlap()
    results = {group: departures_of(group, runs) for group, runs in groups.items()}
    cosmologies, mean, departures = results["overlap"]
    departures[MIRA_TITAN] = results["all four"][2][MIRA_TITAN]

    spread = np.concatenate([departures[name] for name in EMULATORS])
    print_table("rms of one emulator about the mean", (spread**2).mean(axis=0) ** 0.5)
    print_modes(spread)
    for name in (MIRA_TITAN, *MODELS):
        print_table(f"{name}: mean error", np.nanmean(departures[name], axis=0))
        print_table(f"{name}: rms error", np.nanmean(departures[name] ** 2, axis=0) ** 0.5)
    if stored:
        plot(departures, ROOT / "docs" / "figures" / "gravity_power.png")
        chosen = np.argsort([cosmo.m_nu for cosmo in cosmologies])[::7]
        store(
            "nbody_emulators.npz",
            [cosmologies[index] for index in chosen],
            "ln P[point, z, k], averaged over GokuNEmu 0.2.1, Dark Emulator 2 1.0.2 and "
            "EuclidEmulator2 1.4.3 by benchmarks/gravity.py",
            k=WAVES[::5],
            z=HELD_OUT_Z,
            ln_power=mean[chosen, :, ::5],
        )


def store_camb() -> None:
    """CAMB's P and S for two cosmologies from each prior."""
    points = [x for i, prior in enumerate(PUBLISHED, 20) for x in camb_spectra.draws(prior, 2, i)]
    runs = [camb_spectra.Camb(point | {"num_massive_neutrinos": 1}) for point in points]
    heats = np.linspace(7.3, 8.3, len(runs))
    power = np.array([run.hmcode() for run in runs])
    store(
        "hmcode_camb.npz",
        [run.cosmo for run in runs],
        f"mead2020, and mead2020_feedback over it, as [point, z, k] from CAMB {version('camb')}",
        k=camb_spectra.K[::2],
        z=camb_spectra.Z,
        log_T_agn=heats,
        power=power[..., ::2],
        ratio=(np.array([x.hmcode(heat) for x, heat in zip(runs, heats, strict=True)]) / power)[
            ..., ::2
        ],
    )


def against_camb(count: int) -> None:
    """HMcode and its feedback, to k = 20 h/Mpc and z = 3, from CAMB's linear spectrum and ours."""
    k, z, response = camb_spectra.K, camb_spectra.Z[:, None], load_response("hmcode2020")
    heats = np.random.default_rng(0).uniform(7.3, 8.3, count)
    for seed, prior in enumerate(PUBLISHED, 10):
        errors: dict[str, list[np.ndarray]] = {}
        for point, heat in zip(camb_spectra.draws(prior, count, seed), heats, strict=True):
            run = camb_spectra.Camb(point)
            power = run.hmcode()
            ratio = run.hmcode(heat) / power
            for source, cosmo in [
                ("table", run.cosmo),
                ("embedded", replace(run.cosmo, linear=None)),
            ]:
                ours = MatterSpectra(cosmo, gravity="hmcode2020").power(k, z)
                errors.setdefault(f"P, {source}", []).append(ours / power - 1)
                ours = response.power(k, z, cosmo, Baryons(log_T_agn=heat))
                errors.setdefault(f"S, {source}", []).append(ours / ratio - 1)
        for label, found in errors.items():
            worst = np.abs(found).max(axis=(1, 2))
            print(
                f"{prior:13}{label:12} {count} draws: {summary(np.array(found))}, "
                f"median worst {np.median(worst):.2%}, "
                f"{(worst > TARGETS[label[0]]).sum()} over the target"
            )


def main() -> None:
    """Print the accuracy tables."""
    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("against", choices=["emulators", "camb"])
    parser.add_argument("work", nargs="?", type=Path, default=Path("training_runs"))
    parser.add_argument("python", nargs="?", default=sys.executable)
    parser.add_argument("--store", action="store_true")
    given = parser.parse_args()
    warnings.simplefilter("ignore", ExtrapolationWarning)
    warnings.filterwarnings("ignore", "Mean of empty slice|All-NaN")
    if given.against == "camb":
        against_camb(40)
        if given.store:
            store_camb()
    else:
        against_emulators(given.work, given.python, stored=given.store)


if __name__ == "__main__":
    main()
