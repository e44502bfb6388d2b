"""Maps whose covariance is known: Gaussian fields, and haloes at random places."""

from typing import NamedTuple

import healpy as hp
import numpy as np
from masked_skies import shear_of

from emulator_core.covariance.analytic import analytic_covariance
from emulator_core.covariance.footprint import Footprint
from emulator_core.covariance.lenses import Lenses
from emulator_core.covariance.observed import Observed
from emulator_core.datasets.rows import all_rows
from measurement.footprints import footprint_of_maps
from measurement.galaxies.mocks import RaggedField
from measurement.sky.maps import Sky
from measurement.sky.pixels import pixel_size
from measurement.sky.realisations import measure

#: Three kinds of Gaussian blobs: their number per pixel, width in pixels, and weight in each bin.
PER_PIXEL, WIDTHS = np.array([0.012, 0.024, 0.004]), np.array([1.6, 1.1, 5.0])
WEIGHTS = np.array([[1.0, 0.2, 3.0], [0.7, 1.0, 4.0]])


class Agreement(NamedTuple):
    """The mocks' sigma over the analytic one for each statistic, and their mean chi^2 per point."""

    ratios: dict[str, np.ndarray]
    chi2: float

    @classmethod
    def of(cls, rows, vectors, analytic):
        sample, names = np.cov(vectors, rowvar=False), np.array([row.statistic for row in rows])
        ratios = np.sqrt(np.diag(sample) / np.diag(analytic))
        chi2 = np.trace(np.linalg.solve(analytic, sample)) / len(rows)
        return cls({str(name): ratios[names == name] for name in dict.fromkeys(names)}, chi2)

    @property
    def worst(self):
        return max(np.abs(x - 1).max() for x in self.ratios.values())

    def __str__(self):
        spans = (f"{name} {x.min():.2f} to {x.max():.2f}" for name, x in self.ratios.items())
        return f"sigma of {', '.join(spans)}; mean chi^2 {self.chi2:.2f}"


def ragged_weights(nside, area, hole_pixels=(0.7, 4), scatter=0.3):
    """A map of the depth within ``area`` in deg^2, of which 15% is in holes."""
    radii = pixel_size(nside) * np.array(hole_pixels)
    field = RaggedField(area, np.random.default_rng(0), hole_radii=radii, scatter=scatter)
    return field.depth(*hp.pix2ang(nside, np.arange(12 * nside**2), lonlat=True))


class Skies:
    """Mocks of two source bins, with all scales in proportion to the pixels."""

    def __init__(
        self, nside, weights=None, *, haloes, shear=False, noise=1.0, radii=(2, 3.5), xi=None
    ):
        self.nside, self.weights, self.haloes, self.shear = nside, weights, haloes, shear
        size = pixel_size(nside)
        self.pixel = np.radians(size / 60)
        self.noise = noise * np.array([0.004, 0.008]) * size**2
        scales = dict.fromkeys(["map2", "map3"], size * np.array(radii))
        if xi is not None:
            scales |= dict.fromkeys(
                ["xi_plus", "xi_minus"] if shear else ["xi_kappa"], size * np.array(xi)
            )
        self.rows = all_rows(2, scales)

    def profiles(self, ell):
        return self.pixel**2 * np.exp(-((self.pixel * WIDTHS[:, None, None] * ell) ** 2) / 2)

    def moment(self, *legs):
        products = np.prod([self.profiles(x)[:, 0] for x in legs], axis=0)
        return PER_PIXEL[:, None] / self.pixel**2 * products

    def spectrum(self, ell, bins):
        return (WEIGHTS[bins[0] - 1] * WEIGHTS[bins[1] - 1]) @ self.moment(ell, ell)

    def draw(self, seed):
        rng, nside = np.random.default_rng(seed), self.nside
        mean, shape = PER_PIXEL[:, None], (len(PER_PIXEL), 12 * nside**2)
        points = rng.poisson(mean, shape) - mean if self.haloes else rng.normal(0, mean**0.5, shape)
        windows = self.profiles(np.arange(3 * nside))[:, 0] / self.pixel**2
        alms = WEIGHTS @ list(map(hp.almxfl, hp.map2alm(points, pol=False, iter=0), windows))
        maps = hp.alm2map(alms, nside, pol=False)
        if self.shear:
            maps = [shear_of(x) for x in maps]
        return Sky.of(maps, weights=self.weights).with_noise_power(self.noise).plus_noise(rng)

    def vectors(self, count, patches=1):
        return np.concatenate([measure(self.draw(i), self.rows, patches) for i in range(count)])

    def disc(self, patches=1):
        return Footprint.disc(self.draw(0).area / patches, self.noise)

    def footprint(self):
        sky = self.draw(0)
        return footprint_of_maps(sky.weights.maps, sky.variance, shear=self.shear)

    def analytic(self, footprint):
        """With all terms. A Gaussian field has lenses without haloes or a bispectrum."""
        share = float(self.haloes)
        number = share * PER_PIXEL[:, None] / self.pixel**2
        spectra = lambda x: self.moment(x, x), lambda sides: share * self.moment(*sides)
        lenses = Lenses(WEIGHTS, number, self.profiles, *spectra, 0 * number, np.zeros(len(number)))
        return analytic_covariance(self.rows, Observed(self.spectrum, footprint), lenses)
