"""The model from Python, from one source bin to ten and from three radii to twelve, on one core."""

import harness  # isort: skip

import time
from collections.abc import Callable
from importlib.util import find_spec
from itertools import combinations_with_replacement

import jax
import numpy as np

from bcm_likelihood import Likelihood
from emulator_core import Baryons, Cosmology, LensingModel, LinearTable, MatterSpectra, Systematics

EUCLID, POINTS = Likelihood.from_file("euclid_dr1"), harness.points()
ANGLES = np.geomspace(1, 100, 16)


def report(label: str, function: Callable[[], object], repeats: int = 100) -> float:
    """Print and return the seconds of a call."""
    seconds = harness.seconds(lambda: jax.block_until_ready(function()), repeats)
    print(f"{label}: {1e3 * seconds:.2f} ms; peak so far {harness.peak_megabytes():.0f} MB")
    return seconds


def surveys() -> None:
    """xi+-, Map2 and every Map3, with alignments."""
    nla = Systematics(A_ia=0.5)
    for n_bins, n_radii, angles in [
        (1, 3, 15),
        (1, 12, 15),
        (1, 5, 150),
        (3, 5, 15),
        (10, 3, 15),
        (10, 12, 15),
    ]:
        radii, edges = np.geomspace(2, 32, n_radii), np.geomspace(1, 100, angles + 1)
        start, sources = time.perf_counter(), harness.binned(EUCLID.data.sources, n_bins)
        model = LensingModel(sources, xi_plus=edges, xi_minus=edges, map2=radii, map3=radii)
        label = f"{n_bins} bin(s), {n_radii} radii, {len(model.rows)} values"
        report(
            f"{label}, built in {time.perf_counter() - start:.1f} s",
            lambda: model.predict(*next(POINTS), nla).vector,
        )


def gradients() -> None:
    """The Euclid likelihood of its eight parameters."""
    names, x = ("Omega_m", "Omega_b", "sigma8"), np.array([0.3, 0.05, 0.8, 14, 11, -0.3, -0.3, -1])

    def function(x: np.ndarray) -> object:
        cosmo = Cosmology(**harness.COSMOLOGY | dict(zip(names, x[:3], strict=True)))
        return EUCLID.log_likelihood(
            cosmo, Baryons(**dict(zip(harness.BARYONS, x[3:], strict=True)))
        )

    value = report("ln L", lambda: function(x))
    both, batched = jax.jit(jax.value_and_grad(function)), jax.jit(jax.vmap(function))
    print(f"  {report('With its gradient', lambda: both(x)) / value:.1f} times the value")
    batch = report("64 points by vmap", lambda: batched(np.tile(x, (64, 1))), 10)
    print(f"  {batch / 64 / value:.2f} times the value each")


def spectra() -> None:
    """P and B at many points."""
    for count in (100, 1_000_000):
        k = np.geomspace(0.01, 20, count)
        repeats = 100 if count < 1000 else 3
        report(f"P at {count} k", lambda: MatterSpectra(*next(POINTS)).power(k, 0.5), repeats)
        report(
            f"B at {count} triangles",
            lambda: MatterSpectra(*next(POINTS)).bispectrum(k, k, k / 2, 0.5),
            repeats,
        )


def shear_beside_pyccl() -> None:
    """Five bins of xi+-. We apply Halofit to the linear P(k), and pyccl is given the result."""
    sources, matter = (
        harness.binned(EUCLID.data.sources, 5),
        MatterSpectra(Cosmology(**harness.COSMOLOGY)),
    )
    k, z = np.geomspace(1e-4, 100, 400), np.linspace(0, 3.2, 40)
    linear, nonlinear = matter.linear_power(k, z[:, None]), matter.power(k, z[:, None])
    model, shape = LensingModel(sources, xi_plus=ANGLES, xi_minus=ANGLES), harness.COSMOLOGY

    def ours() -> np.ndarray:
        return model.predict(Cosmology(**shape, linear=LinearTable(k, z, linear))).vector

    seconds = report("Five-bin xi+- from a table", ours)
    if not find_spec("pyccl"):
        print("  pyccl is not installed, so it was not timed")
        return
    import pyccl

    h, ell, theta = shape["h"], np.geomspace(1, 1e5, 200), np.sqrt(ANGLES[1:] * ANGLES[:-1]) / 60
    densities = {"Omega_c": shape["Omega_m"] - shape["Omega_b"], "Omega_b": shape["Omega_b"]}
    table = {
        "a": 1 / (1 + z[::-1]),
        "k": k * h,
        "delta_matter:delta_matter": nonlinear[::-1] / h**3,
    }

    def theirs() -> np.ndarray:
        cosmo = pyccl.CosmologyCalculator(
            **densities, h=h, n_s=shape["n_s"], sigma8=shape["sigma8"], pk_nonlin=table
        )
        tracers = [pyccl.WeakLensingTracer(cosmo, dndz=(sources.z, nz)) for nz in sources.nz]
        c_ells = [
            pyccl.angular_cl(cosmo, *pair, ell)
            for pair in combinations_with_replacement(tracers, 2)
        ]
        return np.ravel(
            [
                [pyccl.correlation(cosmo, ell=ell, C_ell=x, theta=theta, type=kind) for x in c_ells]
                for kind in ("GG+", "GG-")
            ]
        )

    ratio, gap = report("  pyccl", theirs, 5) / seconds, np.median(np.abs(theirs() / ours() - 1))
    print(f"  {ratio:.0f} times ours; at bin centres it differs from our averages by {gap:.1%}")


if __name__ == "__main__":
    gradients()
    shear_beside_pyccl()
    spectra()
    surveys()
