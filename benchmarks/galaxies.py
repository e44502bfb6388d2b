"""The catalogue estimators beside TreeCorr and orpheus, in CPU seconds on one core.

python benchmarks/galaxies.py speed DENSITY [COUNT [PATIENCE]]    1e6 galaxies; 15 minutes
python benchmarks/galaxies.py accuracy DENSITY                    5 minutes
python benchmarks/galaxies.py survey COUNT SOURCE_BINS            DES's density, from a file
python benchmarks/galaxies.py nulls                               2 minutes
"""

import harness  # isort: skip

import multiprocessing
import os
import resource
import signal
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import treecorr
from scipy import fft, ndimage

from emulator_core.datasets.rows import all_rows
from measurement import Galaxies, galaxy_moments
from measurement.galaxies.files import Columns, read_galaxies
from measurement.galaxies.from_treecorr import from_correlation
from measurement.galaxies.moments import Estimator, default_patches

EDGES, RADII = np.geomspace(1, 80, 21), [2.0, 4.0, 8.0, 16.0]
PIXEL = 0.4

Catalogue = dict[str, np.ndarray]


def catalogue(count: int, density: float, seed: int = 0, pixel: float = PIXEL) -> Catalogue:
    """Galaxies on a square of lognormal shear, about as strong as that of sources at z = 1."""
    rng, side = np.random.default_rng(seed), np.sqrt(count / density)
    wave = 2 * np.pi * fft.fftfreq(fft.next_fast_len(int((side + 200) / pixel)), pixel)
    k = wave[:, None] + 1j * wave
    amplitude = (np.abs(k) + 0.02) ** -0.7 * np.exp(-((0.3 * np.abs(k)) ** 2))
    field = fft.ifft2(fft.fft2(rng.normal(size=k.shape)) * amplitude).real
    kappa = 0.028 * np.exp(0.6 * field / field.std())
    shear = fft.ifft2(fft.fft2(kappa - kappa.mean()) * np.exp(2j * np.angle(k)))
    x, y = rng.uniform(0, side, (2, count))
    e = ndimage.map_coordinates(shear, [x / pixel, y / pixel], order=1)
    e += rng.normal(0, 0.26, count) + 1j * rng.normal(0, 0.26, count)
    places = {"ra": 30 - (x - side / 2) / 60, "dec": (y - side / 2) / 60}
    return places | {"e1": e.real, "e2": e.imag, "weights": rng.uniform(0.5, 1.5, count)}


def timed(work: Callable[[], Any]) -> tuple[Any, float]:
    """The result, and its CPU seconds."""
    start = time.process_time()
    return work(), time.process_time() - start


def with_treecorr(given: Catalogue, **slop: float) -> treecorr.GGGCorrelation:
    """At its default accuracy, unless ``slop`` says otherwise."""
    shapes = {"g1": given["e1"], "g2": given["e2"], "w": given["weights"]}
    places = {"ra": given["ra"], "dec": given["dec"], "ra_units": "deg", "dec_units": "deg"}
    bins = {"min_sep": 1, "max_sep": 80, "nbins": 20, "sep_units": "arcmin", "max_n": 30}
    triangles = treecorr.GGGCorrelation(**bins, bin_type="LogMultipole", **slop)
    triangles.process(treecorr.Catalog(**places, **shapes), num_threads=1)
    return triangles


def with_orpheus(given: Catalogue) -> None:
    """With its default, the double tree, on a flat sky."""
    import orpheus

    x, y = (30 - given["ra"]) * 60, given["dec"] * 60
    tracers = orpheus.SpinTracerCatalog(2, x, y, given["e1"], given["e2"], weight=given["weights"])
    bins = {"min_sep": 1.0, "max_sep": 80.0, "nbinsr": 20, "nmaxs": 30}
    orpheus.GGGCorrelation(n_cfs=4, nthreads=1, **bins).process(tracers)


def within(seconds: float, peer: Callable[[Catalogue], object], given: Catalogue) -> float:
    """The CPU seconds of a peer in a process of its own, which is stopped after ``seconds``."""

    def limited() -> None:
        resource.setrlimit(resource.RLIMIT_CPU, (int(seconds) + 1,) * 2)
        peer(given)

    start, process = os.times(), multiprocessing.get_context("fork").Process(target=limited)
    process.start()
    process.join()
    if process.exitcode not in (0, -signal.SIGKILL):
        raise RuntimeError("The peer has failed")
    end = os.times()
    return end.children_user + end.children_system - start.children_user - start.children_system


def speed(density: float, count: float = 1e6, patience: float = 6) -> None:
    """20 bins from 1 to 80 arcmin, and 30 multipoles. A peer gets ``patience`` times our time."""
    given = catalogue(int(count), density)
    estimator = Estimator(all_rows(1, {"map3": RADII}), EDGES)
    print(f"Loading or compiling: {timed(lambda: warm(estimator))[1]:.1f} s")
    patches = default_patches(int(count))
    ours = timed(lambda: estimator.measure(Galaxies(**given), patches))[1]
    print(f"Map3: {ours:.1f} s, {harness.peak_megabytes() / 1e3:.1f} GB", flush=True)
    second = timed(lambda: galaxy_moments(Galaxies(**given), RADII, xi=EDGES, map3=False))[1]
    print(f"Map2 and xi+-: {second:.1f} s", flush=True)
    for name, peer in {"orpheus": with_orpheus, "TreeCorr": with_treecorr}.items():
        seconds = within(patience * ours, peer, given)
        state = "stopped unfinished after" if seconds >= patience * ours else "finished in"
        print(f"{name}: {state} {seconds:.0f} s, {seconds / ours:.1f} times as long", flush=True)


def warm(estimator: Estimator) -> None:
    """Make Numba load all its loops."""
    estimator.measure(Galaxies(**catalogue(4000, 0.4)))


def accuracy(density: float) -> None:
    """Against TreeCorr with every pair in its right bin. Sigma is the scatter of 16 catalogues."""
    count = 50_000
    radii = [x for x in RADII if x < np.sqrt(count / density) / 5]
    given, rows = catalogue(count, density), all_rows(1, {"map3": radii})
    estimator = Estimator(rows, EDGES)
    vectors = [
        estimator.measure(Galaxies(**catalogue(count, density, x))).vector for x in range(16)
    ]
    sigma = np.std(vectors, axis=0, ddof=1)
    exact, default = (
        from_correlation(with_treecorr(given, **slop), (1, 1, 1), rows).vector
        for slop in ({"bin_slop": 0, "angle_slop": 0.01}, {})
    )
    for name, values in {"Ours": vectors[0], "TreeCorr's default": default}.items():
        errors = np.abs(values - exact) / sigma
        print(f"{name}: worst {errors.max():.3f} sigma, rms {np.sqrt(np.mean(errors**2)):.3f}")


def survey(count: float, n_bins: float) -> None:
    """Read a file, and measure xi+-, Map2 and Map3 as DES Y3 bins them, at 6 per arcmin^2."""
    scales = dict.fromkeys(("xi_plus", "xi_minus"), np.geomspace(2.5, 250, 21))
    rows = all_rows(int(n_bins), scales | dict.fromkeys(("map2", "map3"), (7, 14, 25, 40)))
    estimator = Estimator(rows, np.geomspace(0.5, 80, 21))
    with tempfile.TemporaryDirectory() as name:
        folder, bins = Path(name), np.arange(int(count)) % int(n_bins) + 1
        table = catalogue(int(count), 6, pixel=1.0) | {"bins": bins}
        pd.DataFrame(table).to_parquet(folder / "shear.parquet")
        del table, bins
        columns = Columns(units="degrees", signs=(1, 1), weights="weights", bins="bins")
        galaxies, reading = timed(lambda: read_galaxies([folder / "shear.parquet"], columns))
        patches = max(len(galaxies) // 500_000, 1)
        seconds = timed(lambda: estimator.measure_resumably(galaxies, patches, folder, {}))[1]
    peak = harness.peak_megabytes() / 1e3
    print(f"Reading: {reading:.1f} s. Measuring: {seconds:.0f} s. Peak memory: {peak:.1f} GB")


def nulls() -> None:
    """How often pure E modes with noise, on a square with 15% in holes, fail the null tests."""
    estimator, chances = Estimator(all_rows(1, {"map2": RADII, "map3": RADII}), None, 16, 0.5), []
    for seed in range(50):
        given = catalogue(40_000, 0.3, seed, pixel=1.0)
        given["weights"] *= np.sin(9 * given["ra"]) * np.sin(7 * given["dec"]) < 0.57
        tests = estimator.measure(Galaxies(**given), 16).null_tests()
        chances.append({name: test.p_value for name, test in tests.items()})
    table = pd.DataFrame(chances)
    print(pd.DataFrame({"mean p": table.mean(), "share below 0.05": (table < 0.05).mean()}))


if __name__ == "__main__":
    task, *numbers = sys.argv[1:]
    {x.__name__: x for x in (speed, accuracy, survey, nulls)}[task](*map(float, numbers))
