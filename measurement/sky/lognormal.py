"""Lognormal convergence maps with a given spectrum, from GLASS (Tessore et al. 2023)."""

from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from emulator_core._io.optional import require
from emulator_core._jax.arrays import Floats
from emulator_core.covariance.observed import Spectrum, signal_spectra
from emulator_core.datasets.sources import Sources


def lognormal_maps(
    sources: Sources, spectrum: Spectrum, nside: int
) -> Callable[[np.random.Generator], NDArray[np.float64]]:
    """A function that draws maps [bin, pixel]. Their skewness is only roughly that of the model.

    The shift of each bin is that of Hilbert et al. (2011) at its mean redshift.
    """
    glass, ell = require("glass", "measure"), np.arange(3.0 * nside)
    mean_z: Floats = sources.mean_share_beyond(np.array([0, sources.z[-1]]))[:, 0] * sources.z[-1]
    fields = [glass.grf.Lognormal(glass.lognormal_shift_hilbert2011(z)) for z in mean_z]
    signal = signal_spectra(spectrum, sources.n_bins, np.maximum(ell, 1)) * (ell > 0)
    pairs = glass.spectra_indices(sources.n_bins)
    wanted = [signal[i, j] for i, j in pairs]
    gaussian = glass.solve_gaussian_spectra(fields, wanted)
    # The highest multipoles of a spectrum that is cut off can come out slightly negative.
    valid = np.all([gaussian[i] > 0 for i, (a, b) in enumerate(pairs) if a == b], axis=0)
    gaussian = [x * valid for x in gaussian]
    return lambda rng: np.array(list(glass.generate(fields, gaussian, nside, rng=rng)))
