"""Map2 and Map3 of masked and noisy maps, against the same skies whole and clean.

python benchmarks/masks.py [holes] [noise]
"""

import harness  # noqa: F401  # isort: skip

import sys
import time
from pathlib import Path

import numpy as np

from measurement import aperture_moments

sys.path.append(str(Path(__file__).parents[1] / "tests"))
from masked_skies import cap, depth, holes, lognormal_sky, mean_ellipticity, turned

RADII = np.array([12.0, 20.0, 32.0])


def _worst(excess: np.ndarray) -> str:
    """The largest mean of ``excess`` [map, row], with its error."""
    row = np.abs(excess.mean(axis=0)).argmax()
    error = excess[:, row].std(ddof=1) / np.sqrt(len(excess))
    return f"{excess[:, row].mean():+.2%} +- {error:.2%}"


def with_holes() -> None:
    """A lognormal sky at nside 512, in eight orientations under 15% of holes."""
    for name, field in zip(("Convergence", "Shear"), lognormal_sky(512, 0), strict=True):
        truth = aperture_moments(field, RADII).vector
        for arcmin in (0, 10, 40, 160):
            mask, start = holes(512, arcmin, 0.15), time.process_time()
            found = [aperture_moments(x, RADII, mask=mask).vector for x in turned(field)]
            seconds = (time.process_time() - start) / len(found)
            map2, map3 = np.split(np.array(found) / truth - 1, [len(RADII)], axis=1)
            print(
                f"{name}, holes of {arcmin or 'one pixel'}: Map2 {_worst(map2)}, Map3 "
                f"{_worst(map3)}; {seconds:.1f} s a map",
                flush=True,
            )


def pure_noise() -> None:
    """Mean ellipticities at nside 1024, of 1.5 galaxies per arcmin^2 with 30% scatter in depth."""
    rng, power = np.random.default_rng(0), 0.3**2 / 1.5
    counts = rng.poisson(1.5 * 3.4355**2 * depth(1024, 0.3)) * cap(1024, 4700)
    for name, options in [("no weights", {"noise": power}), ("counts", {"weights": counts})]:
        start = time.process_time()
        maps = (mean_ellipticity(counts, rng) for _ in range(12))
        found = np.array([aperture_moments(x, RADII, **options).map2 for x in maps])
        left, seconds = found * 8 * np.pi * RADII**2 / power, time.process_time() - start
        sigmas = np.round(left.mean(axis=0) / left.std(axis=0, ddof=1), 2)
        print(
            f"Pure noise, {name}: {_worst(left)} of its Map2 is left. {len(left)} maps' means "
            f"are {sigmas} sigma of one; {seconds / len(left):.1f} s a map",
            flush=True,
        )


if __name__ == "__main__":
    for part in sys.argv[1:] or ["holes", "noise"]:
        {"holes": with_holes, "noise": pure_noise}[part]()
