"""Maps whose covariance is known: Gaussian fields, and haloes at random places."""

import zlib

import healpy as hp
import numpy as np

from emulator_core.covariance.analytic import analytic_covariance
from emulator_core.covariance.footprint import Footprint
from emulator_core.covariance.lenses import Lenses
from emulator_core.covariance.observed import Observed
from emulator_core.datasets.rows import all_rows
from measurement.sky.maps import Sky
from measurement.sky.pixels import pixel_size
from measurement.sky.realisations import Realisations

WEIGHTS = np.array([[1.0, 0.2], [0.7, 1.0]])  # [bin, slice]


def compare(folder, nside, mocks, patches=1, *, haloes, xi=False):
    """The mocks' variance over the analytic one, their mean chi^2 per point, and the same ratio
    for the Gaussian terms alone. All scales are in proportion to the pixels."""
    pixel, count, ell = np.radians(pixel_size(nside) / 60), 12 * nside**2, np.arange(3 * nside)
    radii = pixel_size(nside) * np.array([2.0, 3.5])
    edges = pixel_size(nside) * np.array([3.0, 6.0]) if xi else None
    rows = all_rows(2, {"xi_kappa": edges, "map2": radii, "map3": radii})
    per_pixel, widths = np.array([[0.006], [0.012]]), pixel * np.array([[1.6], [1.1]])
    number, noise = per_pixel / pixel**2, np.array([0.002, 0.004]) * pixel_size(nside) ** 2

    def profiles(ell):
        return pixel**2 * np.exp(-((widths[..., None] * ell) ** 2) / 2)

    def moment(*legs):
        return (number[..., None] * np.prod([profiles(x) for x in legs], axis=0)).sum(axis=1)

    def load(name):
        rng = np.random.default_rng([0, zlib.crc32(name.encode())])
        shape = (2, count)
        points = rng.poisson(per_pixel, shape) if haloes else rng.normal(0, per_pixel**0.5, shape)
        alms = hp.map2alm(1.0 * points, pol=False, iter=0)
        slices = [hp.almxfl(x, y[0] / pixel**2) for x, y in zip(alms, profiles(ell), strict=True)]
        sky = Sky.of(WEIGHTS @ hp.alm2map(slices, nside, pol=False))
        return [sky.with_noise_power(noise).plus_noise(rng)]

    names = [str(i) for i in range(mocks)]
    plan = Realisations(names, load, str, rows, patches)
    measured = plan.measure_all(folder, {})
    vectors, area = measured.vectors.reshape(-1, len(rows)), measured.area / patches

    def spectrum(ell, bins):
        return (WEIGHTS[bins[0] - 1] * WEIGHTS[bins[1] - 1]) @ moment(ell, ell)

    observed = Observed(spectrum, Footprint.disc(area, noise))
    spectra = lambda x: haloes * moment(x, x), lambda sides: haloes * moment(*sides)
    lenses = Lenses(WEIGHTS, haloes * number, profiles, *spectra, 0 * number, np.zeros(2))
    analytic = analytic_covariance(rows, observed, lenses)
    gaussian = analytic_covariance(rows, observed, None)
    sample = np.cov(vectors, rowvar=False)
    chi2 = np.trace(np.linalg.solve(analytic, sample)) / len(rows)
    return np.diag(sample) / np.diag(analytic), chi2, np.diag(sample) / np.diag(gaussian)
