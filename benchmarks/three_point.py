"""Map3 of a limited range beside fastnc's three-point function put through TreeCorr's sums."""

import harness  # isort: skip

import os
import sys
import tempfile
import time

import numpy as np
import treecorr
from likelihood import fastnc_bispectrum

from bcm_likelihood import Likelihood
from emulator_core import Cosmology, DataSet, LensingModel, MatterSpectra, Row, Sources, Systematics
from emulator_core.datasets.rows import all_rows, mean_separation

EDGES, RADII = np.geomspace(0.5, 80, 21)[11:], (7.0, 14.0, 25.0, 40.0)


def through_fastnc(sources: Sources, cosmo: Cosmology, refinement: int) -> np.ndarray:
    """Map3 at `RADII`, then at (14, 7, 7), from the bin-averaged function on DES Y3's bins."""
    sizes = {"nrbin": 35, "nubin": 35, "nvbin": 25, "nellbin": 100, "npsibin": 80, "nmubin": 50}
    tables = {name: refinement * size for name, size in sizes.items()} | {"Lmax": 50}
    fastnc, bispectrum = fastnc_bispectrum(sources, MatterSpectra(cosmo), tables, shift=0.5)
    summed = treecorr.GGGCorrelation(
        min_sep=EDGES[0], max_sep=EDGES[-1], nbins=len(EDGES) - 1, nphi_bins=100, bin_type="LogSAS"
    )
    # Each bin is averaged over three rings, in the projection that TreeCorr's multipoles have.
    rings = np.geomspace(EDGES[0], EDGES[-1], 6 * len(EDGES) - 5)[1::2]
    settings = {"t1": np.radians(rings / 60), "phi": summed.phi1d, "projection": "x", "nfft": 300}
    settings |= {"Lmax": 50, "Mmax": 20, "cache": False}
    function = fastnc.fastnc.FastNaturalComponents(settings, verbose=False)
    function.set_bispectrum(bispectrum())
    function.compute()
    average = np.kron(np.eye(len(EDGES) - 1), rings[:3] ** 2 / np.sum(rings[:3] ** 2))
    sides = mean_separation(EDGES[:-1], EDGES[1:])
    bins = np.meshgrid(sides, sides, summed.phi1d, indexing="ij")
    summed.meand2[:], summed.meand3[:], summed.meanphi[:] = bins
    # fastnc has the opposite sign, and numbers the last two components the other way round.
    for ours, theirs in enumerate((0, 1, 3, 2)):
        gamma = np.einsum("ia,jb,abp->ijp", average, average, getattr(function, f"Gamma{theirs}"))
        gamma *= -fastnc.fastnc.x2cent(theirs, *bins)
        getattr(summed, f"gam{ours}r")[:], getattr(summed, f"gam{ours}i")[:] = (
            gamma.real,
            gamma.imag,
        )
    return np.append(
        summed.calculateMap3(R=RADII)[0], summed.calculateMap3(R=[14.0], k2=0.5, k3=0.5)[0]
    )


def main() -> None:
    """Print the agreement, then the times."""
    euclid, cosmo = Likelihood.from_file("euclid_dr1"), Cosmology(**harness.COSMOLOGY)
    sources, triples = euclid.data.sources, [(x, x, x) for x in RADII] + [(14.0, 7.0, 7.0)]
    rows = [Row("map3", (1, 1, 1), x) for x in triples]
    ours = LensingModel(sources, rows=rows, map3_range=EDGES).predict(cosmo).vector
    for refinement in () if sys.argv[1:] == ["time"] else (2, 3):
        start, theirs = time.perf_counter(), through_fastnc(sources, cosmo, refinement)
        print(
            f"fastnc, tables x {refinement}, {time.perf_counter() - start:.0f} s:",
            theirs.tolist(),
        )
        print("  ours over that:", (ours / theirs).round(4))

    z = np.linspace(0, 3, 301)
    four = Sources(z, [z * np.exp(-(((z - x) / 0.25) ** 2)) for x in (0.25, 0.45, 0.7, 0.9)])
    rows = [row for radius in RADII for row in all_rows(4, {"map3": [radius]})]
    data = DataSet(
        four, tuple(rows), np.ones(80), np.eye(80), map3_range=tuple(EDGES), map3_nside=1024
    )
    with tempfile.TemporaryDirectory() as os.environ["BCM_CACHE_DIR"]:
        for label in ("Building the weights", "With them cached"):
            start, des = time.perf_counter(), Likelihood(data)
            print(f"{label}: {time.perf_counter() - start:.2f} s")
    points, nla = harness.points(), Systematics(A_ia=0.5, dz=np.full(4, 0.01))
    single = harness.seconds(lambda: euclid.log_likelihood(*next(points)), 300)
    many = harness.seconds(lambda: des.log_likelihood(*next(points), nla), 300)
    print(f"80 values like DES Y3's: {1e3 * many:.1f} ms, {many / single:.1f} times Euclid's")


if __name__ == "__main__":
    main()
