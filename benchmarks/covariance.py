"""The analytic covariance against that of mock maps whose statistics are known.

The masked maps have a ragged outline, 15% in holes, and 30% scatter in depth. Words after the
script's name choose the set-ups that have them all.
"""

import sys
from pathlib import Path

sys.path.append(str(Path(__file__).parents[1] / "tests"))
from sky_mocks import Agreement, Skies, ragged_weights

WIDE, NARROW = ragged_weights(32, 14000), ragged_weights(32, 6000)


def without_map3(skies: Skies) -> Skies:
    """The same mocks, for second order alone."""
    skies.rows = [row for row in skies.rows if row.statistic != "map3"]
    return skies


XI_KAPPA = Skies(32, NARROW, haloes=False, xi=[2.1, 4, 8, 14])
XI_SHEAR = Skies(32, NARROW, haloes=False, shear=True, xi=[2.1, 4, 8, 10.5])
#: The mocks, their number, and the patches of each.
SET_UPS = {
    "Whole skies, Gaussian": (Skies(32, haloes=False), 1500, 1),
    "Whole skies, haloes": (Skies(32, haloes=True), 3000, 1),
    "19 patches of each sky, Gaussian": (Skies(64, haloes=False), 150, 19),
    "Masked convergence, Gaussian": (Skies(32, WIDE, haloes=False), 1000, 1),
    "Masked convergence, haloes": (Skies(32, WIDE, haloes=True), 1000, 1),
    "Masked shear, Gaussian": (Skies(32, WIDE, haloes=False, shear=True), 1000, 1),
    "Masked shear, haloes": (Skies(32, WIDE, haloes=True, shear=True), 1000, 1),
    "xi_kappa under a mask, Gaussian": (without_map3(XI_KAPPA), 400, 1),
    "xi+- under a mask, Gaussian": (without_map3(XI_SHEAR), 400, 1),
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
