"""Linear compression to one number for each parameter (MOPED; Heavens et al. 2000)."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from scipy.linalg import orth

from bcm_likelihood.data_files import load_data
from bcm_likelihood.settings import mapping, point_from
from emulator_core import DataSet, InputError, LensingModel, OutOfRangeError, Systematics
from emulator_core.arrays import Floats
from emulator_core.datasets.covariance import whitening_matrix, with_theory_error
from emulator_core.datasets.rows import places
from emulator_core.errors import refuse_unknown

_SETTINGS = ("parameters", "covariance", "cosmology", "baryons", "systematics")
_STEP = 1e-3


def _independent_covariance(source: Any, data: DataSet) -> Floats:
    """A covariance for the weights whose noise is not that of the likelihood's own."""
    if source is None:
        if data.n_mocks is not None:
            raise InputError(
                "Weights from the mocks' own covariance would understate the errors. Set the "
                "compression's covariance to an analytic or independent data set, as from bcm mock."
            )
        return data.covariance
    other = load_data(source)
    index = places(data.rows, other.rows, "The compression's covariance")
    covariance = other.covariance[np.ix_(index, index)]
    if data.n_mocks is not None and np.allclose(covariance, data.covariance, rtol=1e-6, atol=0):
        raise InputError("The compression's covariance is the mocks' own; it must be independent")
    return covariance


def _derivatives(model: LensingModel, settings: Mapping[str, Any]) -> Floats:
    """d vector / d parameter, up to a factor each, as [row, parameter]."""
    cosmo, baryons, systematics = point_from(settings)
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

    given = settings.get("parameters")
    if not isinstance(given, list | tuple) or not given:
        raise InputError("The compression needs a list of parameters")
    names = ["sigma8" if name in ("S8", "A_s") else name for name in given]
    refuse_unknown(names, [name for group in groups for name in group], "parameter to compress")
    centre = vector()
    return np.transpose([difference(name) for name in names])


def moped_weights(
    settings: Mapping[str, Any], data: DataSet, model: LensingModel, theory_error: float
) -> Floats:
    """B[number, row], which spans C^-1 dm/dparameter and has B C B^T = 1.

    Args:
        settings: ``parameters`` to keep the information on; the ``covariance`` C, as any data set
            with these rows; and the ``cosmology``, ``baryons`` and ``systematics`` at which the
            derivatives are taken, by default those of the example.
        data: The data set.
        model: Its model.
        theory_error: See `Likelihood`.
    """
    settings = mapping("compression", settings, _SETTINGS)
    covariance = _independent_covariance(settings.get("covariance"), data)
    whitening = whitening_matrix(with_theory_error(covariance, data.values, theory_error))
    directions = whitening @ _derivatives(model, settings)
    lengths = np.linalg.norm(directions, axis=0)
    for name in np.array(settings["parameters"])[lengths == 0]:
        raise InputError(f"The model does not depend on {name}, so it cannot be compressed for it")
    return orth(directions / lengths).T @ whitening
