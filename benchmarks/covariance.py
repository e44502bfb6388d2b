"""The analytic covariance against that of mock maps whose statistics are known."""

import sys
import tempfile
from pathlib import Path

import numpy as np

sys.path.append(str(Path(__file__).parents[1] / "tests"))
import sky_mocks

if __name__ == "__main__":
    for haloes in (False, True):
        with tempfile.TemporaryDirectory() as folder:
            ratios, chi2, gaussian = sky_mocks.compare(
                Path(folder), 128, 160, 19, haloes=haloes, xi=True
            )
        print(
            f"{'Random haloes' if haloes else 'Gaussian fields'}: variances within "
            f"{np.abs(ratios - 1).max():.1%}, mean chi^2 {chi2:.3f} of the {len(ratios)} points; "
            f"up to {gaussian.max():.1f} times the Gaussian terms"
        )
