"""Linear compression to one number for each parameter (MOPED; Heavens et al. 2000)."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from scipy.linalg import orth

from bcm_likelihood.data_files import load_data
from bcm_likelihood.settings.likelihood import Compression
from emulator_core import DataSet, InputError, LensingModel, OutOfRangeError, Systematics
from emulator_core.arrays import Floats
from emulator_core.datasets.covariance import whitening_matrix, with_theory_error
from emulator_core.errors import refuse_unknown

_STEP = 1e-3


def _independent_covariance(source: object, data: DataSet) -> Floats:
    """A covariance for the weights whose noise is not that of the likelihood's own."""
    if source is None:
        if data.n_mocks is not None:
            raise InputError(
                "Weights from the mocks' own covariance would understate the errors. Set the "
                "compression's covariance to an analytic or independent data set, as from bcm mock."
            )
        return data.covariance
    other = load_data(source)
    index = data.places_in(other, "The compression's covariance")
    covariance = other.covariance[np.ix_(index, index)]
    if data.n_mocks is not None and np.allclose(covariance, data.covariance, rtol=1e-6, atol=0):
        raise InputError("The compression's covariance is the mocks' own; it must be independent")
    return covariance


def _derivatives(model: LensingModel, settings: Compression) -> Floats:
    """d vector / d parameter, up to a factor each, as [row, parameter]."""
    cosmo, baryons, systematics = settings.point()
    n_bins = model.sources.n_bins
    groups: list[Mapping[str, Any]] = [
        cosmo.numbers(),
        baryons.numbers() if baryons else {},
        Systematics.for_bins(systematics, n_bins).flat(n_bins),
    ]

    def vector(name: str = "", step: float = 0.0) -> Floats:
        a, b, c = ({x: y + step * (x == name) for x, y in group.items()} for group in groups)
        point = type(cosmo)(**a), baryons and type(baryons)(**b), Systematics.from_flat(c, n_bins)
        return np.asarray(model.predict(*point).vector)

    def difference(name: str) -> Floats:
        try:
            return vector(name, _STEP) - centre
        except OutOfRangeError:
            return vector(name, -_STEP) - centre

    names = ["sigma8" if name in ("S8", "A_s") else name for name in settings.parameters]
    refuse_unknown(names, [name for group in groups for name in group], "parameter to compress")
    centre = vector()
    return np.transpose([difference(name) for name in names])


def moped_weights(
    settings: Compression, data: DataSet, model: LensingModel, theory_error: float
) -> Floats:
    """B[number, row], which spans C^-1 dm/dparameter and has B C B^T = 1.

    Args:
        settings: The parameters, the covariance C, and where the derivatives are taken.
        data: The data set.
        model: Its model.
        theory_error: See `Likelihood`.
    """
    covariance = _independent_covariance(settings.covariance, data)
    whitening = whitening_matrix(with_theory_error(covariance, data.values, theory_error))
    directions = whitening @ _derivatives(model, settings)
    lengths = np.linalg.norm(directions, axis=0)
    if not lengths.all():
        name = settings.parameters[lengths.argmin()]
        raise InputError(f"The model does not depend on {name}, so it cannot be compressed for it")
    return orth(directions / lengths).T @ whitening
