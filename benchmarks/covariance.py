"""The analytic covariance against that of mock maps whose statistics are known."""

import sys
import tempfile
from itertools import product
from pathlib import Path

import numpy as np

sys.path.append(str(Path(__file__).parents[1] / "tests"))
import sky_mocks

#: The patches are the paper's, with radii of 27 and 48 arcmin.
SET_UPS = {
    "whole skies, with xi": {"nside": 32, "mocks": 2000, "xi": True},
    "19 patches of each sky": {"nside": 256, "mocks": 120, "patches": 19},
}

if __name__ == "__main__":
    for (label, options), haloes in product(SET_UPS.items(), (False, True)):
        with tempfile.TemporaryDirectory() as folder:
            ratios, chi2, gaussian = sky_mocks.compare(Path(folder), haloes=haloes, **options)
        print(
            f"{'Random haloes' if haloes else 'Gaussian fields'}, {label}: variances within "
            f"{np.abs(ratios - 1).max():.1%}, mean chi^2 {chi2:.3f} of the {len(ratios)} points; "
            f"up to {gaussian.max():.1f} times the Gaussian terms"
        )
