"""The Gaussian term of Map3's covariance that a survey's edge adds (T_PPP,2 of Linke et al. 2023).

Over a finite area the mean of M_ap is not zero, and Map3 takes it up times Map2 of its other two
legs. For an edge of length L around the area A, those means have the covariance

    (2 L / A^2) Int d^2 ell / (2 pi)^2 u u' C / ell^3.
"""

from collections.abc import Sequence

import numpy as np

from emulator_core.arrays import Floats
from emulator_core.covariance.gaussian import Spectrum, signal_spectra
from emulator_core.datasets.rows import Row
from emulator_core.lensing.filters import ARCMIN, aperture_filter, second_order_filters


def edge_covariance(rows: Sequence[Row], spectrum: Spectrum, area: float, noise: Floats) -> Floats:
    """For a spherical cap; the arguments are those of `gaussian_covariance`."""
    legs = sorted(
        {x for row in rows if row.statistic == "map3" for x in zip(*row[1:], strict=True)}
    )
    if not legs:
        return np.zeros((len(rows), len(rows)))
    bins, radii = np.array([b for b, _ in legs]) - 1, np.array([radius for _, radius in legs])
    ell, measure, _ = second_order_filters([("map2", (x,)) for x in set(radii)], accuracy=0.1)
    total = signal_spectra(spectrum, len(noise), ell) + np.diag(noise)[..., None] * ARCMIN**2
    u = aperture_filter(radii, ell)
    spectra = total[np.ix_(bins, bins)] * u[:, None] * u * measure
    map2, uptake = spectra.sum(axis=-1), np.zeros((len(rows), len(legs)))
    for weights, row in zip(uptake, rows, strict=True):
        mine = (
            [legs.index(x) for x in zip(*row[1:], strict=True)] if row.statistic == "map3" else []
        )
        for place, leg in enumerate(mine):
            weights[leg] += map2[mine[place - 1], mine[place - 2]]
    steradians = area * (60 * ARCMIN) ** 2
    length = np.sqrt(steradians * max(4 * np.pi - steradians, 0))
    return 2 * length / steradians**2 * uptake @ (spectra @ ell**-3) @ uptake.T
