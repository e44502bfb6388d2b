import numpy as np
import pytest
from helpers import COSMO, STRONG, euclid_sources, reference, worst

from emulator_core import Cosmology, LensingModel, MatterSpectra, Sources, Systematics
from emulator_core.lensing.model import CONVERGED

WIGGLY = Cosmology(Omega_m=0.23, Omega_b=0.06, sigma8=0.95, h=0.65, n_s=0.95, m_nu=0.1)


def kids():
    files = [reference(f"nofz/K1000_TOMO{i}_Nz.asc") for i in (1, 2, 5)]
    bins = [Sources.from_file(path, z_is="lower edges") for path in files]
    return Sources(bins[0].z, [x.nz[0] for x in bins])


def both(sources, **scales):
    return [LensingModel(sources, **scales, accuracy=x) for x in (1, CONVERGED)]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("sources", "radii"),
    [
        (euclid_sources, [0.5, 3, 20, 100]),
        (euclid_sources, [100]),
        (lambda: Sources(1.0, 1.0), [0.5, 8, 100]),
        (lambda: Sources(0.1, 1.0), [2, 30]),
        (lambda: Sources.from_file(reference("nofz/nz_MR.dat")), [2, 8]),
    ],
)
def test_the_default_is_converged(sources, radii):
    default, converged = both(sources(), map2=radii, map3=radii, xi_kappa=np.geomspace(0.5, 250, 9))
    for point in [(COSMO, None), (WIGGLY, STRONG)]:
        assert worst(default.predict(*point).vector, converged.predict(*point).vector) < 2e-3


def test_alignments_on_narrow_bins_are_converged():
    edges = np.geomspace(0.5, 300, 6)
    default, converged = both(kids(), xi_plus=edges, xi_minus=edges, map2=[4, 16], map3=[4, 16])
    point = (COSMO, STRONG, Systematics(A_ia=1.0, alpha_ia=1.0, dz=[0.01, -0.01, 0.02]))
    lensing, expected = converged.predict(*point[:2]).vector, converged.predict(*point).vector
    assert worst(expected, lensing) > 0.5
    # Alignments can cancel the lensing, so errors are measured against the larger of the two.
    errors = (default.predict(*point).vector - expected) / np.maximum(abs(expected), lensing)
    assert np.abs(errors).max() < 3e-3


def test_a_single_plane_against_a_plain_sum():
    matter, z = MatterSpectra(COSMO), (np.arange(2000) + 0.5) / 2000
    chi, edges = matter.comoving_distance(z), matter.comoving_distance(np.linspace(0, 1, 2001))
    efficiency = 1.5 * 0.306 / 2997.92458**2 * (1 - chi / edges[-1]) * (1 + z)
    ell = np.array([30.0, 300.0, 3000.0])
    expected = matter.power((ell[:, None] + 0.5) / chi, z) @ (efficiency**2 * np.diff(edges))
    spectra = LensingModel(Sources(1.0, 1.0), map2=[2]).spectra
    assert worst(spectra.c_kappa(ell, COSMO), expected) < 2e-4
