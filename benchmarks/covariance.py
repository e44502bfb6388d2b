"""The analytic covariance against that of mock maps whose statistics are known.

The masked maps have 3500 deg^2 in a ragged outline, 15% of it in holes, and 30% scatter in depth.
"""

import sys
from pathlib import Path

sys.path.append(str(Path(__file__).parents[1] / "tests"))
from sky_mocks import Agreement, Skies, ragged_weights

WEIGHTS = ragged_weights(64, 3500)
#: The mocks, their number, and the patches of each.
SET_UPS = {
    "Whole skies, Gaussian": (Skies(32, haloes=False), 1500, 1),
    "Whole skies, haloes": (Skies(32, haloes=True), 1500, 1),
    "19 patches of each sky, Gaussian": (Skies(64, haloes=False), 150, 19),
    "Masked convergence, Gaussian": (Skies(64, WEIGHTS, haloes=False, xi=[3, 6, 12]), 600, 1),
    "Masked convergence, haloes": (Skies(64, WEIGHTS, haloes=True), 600, 1),
    "Masked shear, Gaussian": (Skies(64, WEIGHTS, haloes=False, shear=True, xi=[3, 6, 12]), 600, 1),
    "Masked shear, haloes": (Skies(64, WEIGHTS, haloes=True, shear=True), 600, 1),
}

if __name__ == "__main__":
    for label, (skies, count, patches) in SET_UPS.items():
        if not all(word in label for word in sys.argv[1:]):
            continue
        vectors = skies.vectors(count, patches)
        print(f"{label}: {len(vectors)} mocks, {len(skies.rows)} rows")
        print("  disc:", Agreement.of(skies.rows, vectors, skies.analytic(skies.disc(patches))))
        if skies.weights is not None:
            print("  own:", Agreement.of(skies.rows, vectors, skies.analytic(skies.footprint())))
