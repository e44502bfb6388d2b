"""`Response.bispectrum` beside baccoemu with the same weights, on one core."""

import harness  # isort: skip

import sys
import tempfile
from functools import partial
from pathlib import Path

import numpy as np

from emulator_core import load_response

sys.path.append(str(Path(__file__).parents[1] / "tests"))
import bacco_files


def triangles(count: int) -> np.ndarray:
    """Closed triangles as [side, triangle] in h/Mpc."""
    sides = np.random.default_rng(0).uniform(0.02, 8, (3, count))
    np.hypot(sides[0], sides[1], out=sides[2])
    return sides


def main() -> None:
    """Print the times and their ratios. The weights are random, in the released architecture."""
    with tempfile.TemporaryDirectory() as scratch:
        folder = bacco_files.write_folder(Path(scratch))
        ours, (_, theirs) = load_response(folder), bacco_files.baccoemu_boosts(folder)
    cosmo, baryons = next(harness.points())
    point = {"omega_cold": cosmo.Omega_m, "omega_baryon": cosmo.Omega_b, "expfactor": 0.5}
    point |= {"sigma8_cold": cosmo.sigma8, "M_c": baryons.log_mc, "M1_z0_cen": baryons.log_m1}
    point |= {"beta": baryons.log_beta, "eta": baryons.log_eta, "theta_inn": baryons.log_theta_inn}

    ours.bispectrum(*triangles(10**5), 1, cosmo, baryons)
    before, sides = harness.peak_megabytes(), triangles(10**7)
    result = ours.bispectrum(*sides, 1, cosmo, baryons)
    extra = harness.peak_megabytes() - before - (sides.nbytes + result.nbytes) / 2**20
    print(f"1e7 triangles: {max(extra, 0):.0f} MB beyond their input and output")

    for count, repeats in [(10, 200), (10**3, 200), (10**5, 20)]:
        k1, k2, k3 = triangles(count)
        peer = harness.seconds(lambda: np.asarray(theirs(k1=k1, k2=k2, k3=k3, **point)[1]), repeats)
        same, halo = (
            harness.seconds(partial(response.bispectrum, k1, k2, k3, 1, cosmo, baryons), repeats)
            for response in (ours, load_response("halo"))
        )
        print(
            f"{count} triangles: baccoemu {1e3 * peer:.2f} ms; same weights {1e3 * same:.2f} ms, "
            f"{peer / same:.1f} times faster; halo {1e3 * halo:.2f} ms"
        )


if __name__ == "__main__":
    main()
