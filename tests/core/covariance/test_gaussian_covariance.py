import numpy as np
from scipy import fft

from emulator_core.covariance.analytic import analytic_covariance
from emulator_core.covariance.footprint import Footprint
from emulator_core.covariance.observed import Observed
from emulator_core.datasets.rows import all_rows

CELLS, PIXEL, MOCKS = 128, 1.0, 4000  # arcmin
ARCMIN = np.radians(1 / 60)
NOISE = np.array([0.004, 0.008])
MIXING = np.array([[1.0, 0.0], [0.9, 1.2]])


def shape(ell):
    return 6e-10 / (1 + (ell / 1500) ** 2)


def spectrum(ell, bins):
    return (MIXING @ MIXING.T)[bins[0] - 1, bins[1] - 1] * shape(ell)


def gaussian_covariance(rows, spectrum, area, noise):
    return analytic_covariance(rows, Observed(spectrum, Footprint.disc(area, noise)), None)


def measure(rows, rng):
    """The statistics of one periodic, noisy Gaussian field."""
    axis = 2 * np.pi * fft.fftfreq(CELLS, PIXEL * ARCMIN)
    ell = np.hypot(axis[:, None], axis[: CELLS // 2 + 1])
    white = fft.rfft2(rng.normal(size=(4, CELLS, CELLS))) / (PIXEL * ARCMIN)
    modes = np.tensordot(MIXING, white[:2], 1) * np.sqrt(shape(ell))
    modes += white[2:] * np.sqrt(NOISE)[:, None, None] * ARCMIN
    halves = {r: (r * ARCMIN * ell) ** 2 / 2 for r in (2.0, 3.0)}
    maps = {r: fft.irfft2(modes * x * np.exp(-x)) for r, x in halves.items()}
    xi = {
        (i, j): fft.irfft2(modes[i - 1] * modes[j - 1].conj()) for i, j in [(1, 1), (1, 2), (2, 2)]
    }
    lag = np.hypot(*np.meshgrid(*[fft.fftfreq(CELLS, 1 / (CELLS * PIXEL))] * 2))
    values = []
    for statistic, bins, scales in rows:
        if statistic == "xi_kappa":
            values.append(xi[bins][(lag >= scales[0]) & (lag < scales[1])].mean() / CELLS**2)
        else:
            radii = scales * 2 if statistic == "map2" else scales
            product = 1
            for number, radius in zip(bins, radii, strict=True):
                product = product * maps[radius][number - 1]
            values.append(product.mean())
    return values


def test_against_random_fields():
    rows = all_rows(2, {"xi_kappa": [3.5, 7.5, 11.5], "map2": [2, 3], "map3": [2, 3]})
    rng = np.random.default_rng(0)
    sample = np.cov([measure(rows, rng) for _ in range(MOCKS)], rowvar=False)
    analytic = gaussian_covariance(rows, spectrum, (CELLS * PIXEL / 60) ** 2, NOISE)
    sigma = np.sqrt(np.diag(analytic))
    # The sampling error of each element is at most sqrt(2 / MOCKS) = 0.022.
    assert np.abs((sample - analytic) / np.outer(sigma, sigma)).max() < 0.09
    assert abs(np.trace(np.linalg.solve(analytic, sample)) / len(rows) - 1) < 0.03


def test_pure_noise_counts_pairs():
    # Schneider et al. (2002): var xi+- = (2 sigma_e^2)^2 / (2 pairs), and they are uncorrelated.
    rows = all_rows(1, {"xi_plus": [1, 2, 4], "xi_minus": [1, 2, 4]})
    covariance = gaussian_covariance(rows, lambda ell, _: 0 * ell, 100.0, np.array([0.09 / 10]))
    pairs = 100 * 3600 * 10**2 * np.pi * np.array([3, 12, 3, 12]) / 2
    np.testing.assert_allclose(covariance, np.diag(0.18**2 / (2 * pairs)), rtol=1e-6, atol=1e-25)
