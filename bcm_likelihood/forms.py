"""ln L as a function of chi^2. Every form is normalised to 0 at chi^2 = 0."""

from collections.abc import Callable
from typing import Any

import jax.numpy as jnp
import numpy as np

from emulator_core.arrays import is_traced
from emulator_core.errors import InputError, refuse_unknown

FORMS = ("auto", "gaussian", "hartlap", "percival")


def percival_exponent(n_mocks: int, n_data: int, n_parameters: int) -> float:
    """m of Percival et al. (2022), Eqs. 29-30 of the paper."""
    spare = n_mocks - n_data
    excess = (spare - 2) / ((spare - 1) * (spare - 4)) * (n_data - n_parameters)
    if excess <= -1:
        raise InputError(
            f"Percival's form is undefined for {n_parameters} parameters, {n_data} data points "
            f"and {n_mocks} mocks"
        )
    return n_parameters + 2 + (n_mocks - 1 + excess) / (1 + excess)


def resolve_form(form: str, n_mocks: int | None, n_data: int) -> str:
    """The form to use: by default Percival's for a covariance from mocks, else Gaussian."""
    form = str(form).lower()
    refuse_unknown([form], FORMS, "form of the likelihood")
    if form == "auto":
        form = "gaussian" if n_mocks is None else "percival"
    if n_mocks is None:
        if form != "gaussian":
            raise InputError(f"The {form} form is for a covariance from mocks, so it needs n_mocks")
        return form
    needed = n_data + {"gaussian": 1, "hartlap": 3, "percival": 5}[form]
    if n_mocks < needed:
        raise InputError(
            f"{n_mocks} mocks are too few for {n_data} data points: the {form} form needs "
            f"{needed}. Cut or compress the data vector."
        )
    return form


def log_likelihood_of_chi2(
    form: str, n_mocks: int | None, n_data: int, n_parameters: int | None
) -> Callable[[Any], Any]:
    """The function for a form that `resolve_form` gave.

    gaussian: -chi^2 / 2
    hartlap:  -(chi^2 / 2) (n_mocks - n_data - 2) / (n_mocks - 1)
    percival: -(m / 2) ln[1 + chi^2 / (n_mocks - 1)]
    """
    if form == "gaussian" or n_mocks is None:
        return lambda chi2: -chi2 / 2
    if form == "hartlap":
        return lambda chi2: -chi2 / 2 * (n_mocks - n_data - 2) / (n_mocks - 1)
    if not isinstance(n_parameters, int | np.integer) or n_parameters < 0:
        raise InputError(
            "Percival's form needs n_parameters, the number of sampled parameters, "
            f"not {n_parameters!r}"
        )
    m = percival_exponent(n_mocks, n_data, n_parameters)
    return lambda chi2: -m / 2 * (jnp if is_traced(chi2) else np).log1p(chi2 / (n_mocks - 1))
