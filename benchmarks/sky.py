"""`aperture_moments` beside the plain healpy recipe, on one core.

python benchmarks/sky.py [NSIDE] [--alone]
"""

import harness  # isort: skip

import sys
import time
from itertools import combinations_with_replacement

import healpy as hp
import numpy as np

from measurement import aperture_moments

#: In arcmin at nside 1024; at another they keep their size in pixels.
RADII = np.array([9.0, 14.0, 22.0, 35.0, 55.0])


def skewed_map(nside: int) -> np.ndarray:
    """A lognormal map with about the convergence's spectrum, refined from nside 1024 if finer."""
    np.random.seed(0)  # noqa: NPY002
    ell = np.arange(3.0 * min(nside, 1024))
    field = hp.synfast((ell + 30) ** -1.6 * (ell > 1), min(nside, 1024))
    kappa = 0.03 * np.expm1(0.6 * field / field.std())
    return hp.ud_grade(kappa, nside) if nside > 1024 else kappa


def plain(kappa: np.ndarray, radii: np.ndarray) -> np.ndarray:
    """Map2 and Map3 from map2alm at its defaults, almxfl and alm2map."""
    alm, nside = hp.map2alm(kappa), hp.get_nside(kappa)
    halves = np.outer(np.radians(radii / 60), np.arange(3 * nside)) ** 2 / 2
    maps = [hp.alm2map(hp.almxfl(alm, x * np.exp(-x)), nside) for x in halves]
    sums = [x @ x for x in maps] + [
        (a * b) @ c for a, b, c in combinations_with_replacement(maps, 3)
    ]
    return np.array(sums) / len(kappa)


def main() -> None:
    """Print the times, their ratio, the worst difference, and the peak memory."""
    kappa = skewed_map(int(sys.argv[1]) if sys.argv[1:] else 1024)
    radii, start = RADII * 1024 / hp.get_nside(kappa), time.perf_counter()
    ours = aperture_moments(kappa, radii).vector
    seconds = time.perf_counter() - start
    peak = harness.peak_megabytes() * 2**20 / 1e9
    print(f"aperture_moments: {seconds:.2f} s; the process has held {peak:.1f} GB")
    if "--alone" not in sys.argv:
        start = time.perf_counter()
        theirs = plain(kappa, radii)
        peer, worst = time.perf_counter() - start, np.abs(ours / theirs - 1).max()
        print(
            f"healpy: {peer:.1f} s, {peer / seconds:.1f} times as long; they differ by {worst:.3%}"
        )


if __name__ == "__main__":
    main()
