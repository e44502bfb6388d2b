"""Make mock shear catalogues on a ragged, holed field of uneven depth, measure them and fit them.

    python mock_survey.py gaussian 200    # does the input S8 come back, with the right errors?
    python mock_survey.py haloes 200      # do Map2 and Map3 have the means that they must have?

Run it in the folder that `bcm examples` wrote. A mock takes a second or two.
"""

import subprocess
import sys
from argparse import ArgumentParser
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import yaml
from astropy.table import Table
from scipy.integrate import cumulative_trapezoid
from tqdm import trange

from bcm_likelihood import Likelihood
from bcm_likelihood.settings.survey import SurveySettings
from bcm_likelihood.surveys.survey import Survey
from emulator_core import DataSet, Row
from emulator_core._jax.arrays import Floats
from measurement import Galaxies, galaxy_moments
from measurement.galaxies.mocks import GaussianShear, RaggedField, RandomHaloes, sheared
from measurement.galaxies.moments import Estimator

AREA = 50  # deg^2, of which 15% is in holes; the depth scatters by 30%
# Few galaxies with little shape noise are quick, and as noisy as 29 per arcmin^2 with 0.3.
DENSITY, SIGMA_E = 0.2, 0.025
# The flat priors. The other parameters are fixed.
OMEGA_M, S8 = np.linspace(0.2, 0.4, 21), np.linspace(0.7, 0.9, 101)


def print_means(rows: Sequence[Row], vectors: Floats, theory: Floats) -> None:
    """Compare the mean of the mocks with the theory."""
    ratios = vectors / theory
    errors = ratios.std(axis=0, ddof=1) / np.sqrt(len(ratios))
    print(f"The mean of {len(vectors)} mocks over the theory:")
    for row, mean, error in zip(rows, ratios.mean(axis=0), errors, strict=True):
        scales = ", ".join(f"{x:.3g}" for x in row.scales)
        print(f"  {row.statistic:9} bins {row.bins}, {scales} arcmin: {mean:.3f} +- {error:.3f}")


def measured_by_the_command(mock: Galaxies) -> DataSet:
    """Write a catalogue, and make a data set of it as one would of real galaxies."""
    columns = [mock.ra, mock.dec, mock.e1, mock.e2, mock.weights, mock.bins.astype(int)]
    table = Table(columns, names=["ra", "dec", "e1", "e2", "weight", "bin"])
    table.write("mock_survey.fits", overwrite=True)
    words = ["measure", "galaxies", "mock_survey.yaml", "-o", "mock_survey.npz", "--force"]
    subprocess.run([sys.executable, "-m", "bcm_likelihood.cli.main", *words], check=True)
    return DataSet.load("mock_survey.npz")


def s8_quantiles(likelihood: Likelihood, predictions: Floats) -> Floats:
    """The 16th, 50th and 84th percentiles of S8, from the predictions [Omega_m, S8, row]."""
    log_posterior = np.apply_along_axis(likelihood.score_vector, -1, predictions)
    marginal = np.trapezoid(np.exp(log_posterior - log_posterior.max()), OMEGA_M, axis=0)
    below = cumulative_trapezoid(marginal, S8, initial=0)
    return np.interp([0.16, 0.5, 0.84], below / below[-1], S8)


def gaussian(field: RaggedField, count: int, rng: np.random.Generator) -> None:
    """Fit Omega_m and S8 to the second order of each of many Gaussian fields."""
    settings = yaml.safe_load(Path("mock_survey.yaml").read_text())
    del settings["catalogue"]
    survey = Survey.from_settings(SurveySettings.of(settings))
    model, (cosmo, *others) = survey.model(), survey.point
    galaxies = field.galaxies([DENSITY / survey.sources.n_bins] * survey.sources.n_bins, rng)
    draw = GaussianShear(galaxies, survey.spectrum(model), lmax=12_000)

    # All mocks have the same galaxies, and so the same covariance as the first.
    data = measured_by_the_command(sheared(galaxies, draw(rng), SIGMA_E, rng))
    estimator, vectors = Estimator(data.rows), [data.values]
    for _ in trange(count - 1, desc="Mocks"):
        vectors.append(estimator.measure(sheared(galaxies, draw(rng), SIGMA_E, rng)).vector)
    theory = np.asarray(model.predict(cosmo, *others).vector)
    print_means(data.rows, np.array(vectors), theory)

    def predict(omega_m: float, s8: float) -> Floats:
        point = replace(cosmo, Omega_m=omega_m, sigma8=s8 * np.sqrt(0.3 / omega_m))
        return np.asarray(model.predict(point, *others).vector)

    predictions = np.array([[predict(omega_m, s8) for s8 in S8] for omega_m in OMEGA_M])
    exact = {"model": model, "gravity_error": False}  # The mocks have the model's own spectra.
    likelihoods = [Likelihood(replace(data, values=vector), **exact) for vector in vectors]
    low, median, high = np.transpose([s8_quantiles(x, predictions) for x in likelihoods])
    truth, sigma = cosmo.sigma8 * np.sqrt(cosmo.Omega_m / 0.3), np.mean(high - low) / 2
    offsets = (median - truth) / sigma
    chi2 = np.mean([x.chi2_of_vector(theory) for x in likelihoods])
    ratios = np.std(vectors, axis=0, ddof=1) / np.sqrt(np.diag(data.covariance))
    print(
        f"The mocks scatter by {ratios.min():.2f} to {ratios.max():.2f} of the analytic errors, "
        f"and their mean chi^2 is {chi2:.1f} for {len(theory)} points.\n"
        f"S8 = {median.mean():.4f} for an input of {truth:.4f}, with errors of {sigma:.4f}: off by "
        f"{offsets.mean():.2f} +- {offsets.std(ddof=1) / np.sqrt(count):.2f} sigma.\n"
        f"{np.mean((low < truth) & (truth < high)):.0%} of the 68% intervals cover the input."
    )


def haloes(field: RaggedField, count: int, rng: np.random.Generator) -> None:
    """Measure many fields of random haloes, without shape noise so that the mean is precise."""
    population = RandomHaloes(
        density=np.array([2e-3, 4e-4]), width=np.array([4, 8]), amplitude=np.array([[0.08, 0.04]])
    )
    galaxies, results = field.galaxies(DENSITY, rng), []
    for _ in trange(count, desc="Mocks"):
        mock = sheared(galaxies, population.shear(galaxies, rng), 0, rng)
        results.append(galaxy_moments(mock, radii=[4, 8], patches=1))
    rows = results[0].rows
    print_means(rows, np.array([x.vector for x in results]), population.expected(rows))


if __name__ == "__main__":
    kinds = {"gaussian": gaussian, "haloes": haloes}
    parser = ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("kind", choices=kinds)
    parser.add_argument("mocks", type=int, nargs="?", default=200)
    arguments = parser.parse_args()
    if arguments.mocks < 2:
        parser.error("a mean and its error need at least 2 mocks")
    generator = np.random.default_rng(0)
    kinds[arguments.kind](RaggedField(AREA, generator), arguments.mocks, generator)
