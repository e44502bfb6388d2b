"""ln L as a function of chi^2. Every form is normalised to 0 at chi^2 = 0."""

import jax.numpy as jnp
import numpy as np

from emulator_core._jax.arrays import ArrayLike, is_traced
from emulator_core.errors import InputError

#: How many more mocks than data points each form needs.
_SPARE_MOCKS = {"gaussian": 1, "hartlap": 3, "percival": 5}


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


class Form:
    """ln L of ``n_data`` points whose covariance is from ``n_mocks`` mocks, or analytic if None.

    gaussian: -chi^2 / 2
    hartlap:  -(chi^2 / 2) (n_mocks - n_data - 2) / (n_mocks - 1)
    percival: -(m / 2) ln[1 + chi^2 / (n_mocks - 1)]

    Attributes:
        name: The form in use; "auto" becomes Percival's for mocks, and otherwise Gaussian.
        slope: -2 dln L / dchi^2 at chi^2 = 0.
    """

    def __init__(
        self, name: str, n_mocks: int | None, n_data: int, n_parameters: int | None
    ) -> None:
        if name == "auto":
            name = "gaussian" if n_mocks is None else "percival"
        self.name, self.slope = name, 1.0
        if n_mocks is None:
            if name != "gaussian":
                raise InputError(
                    f"The {name} form is for a covariance from mocks, so it needs n_mocks"
                )
            return
        if n_mocks < n_data + _SPARE_MOCKS[name]:
            raise InputError(
                f"{n_mocks} mocks are too few for {n_data} data points: the {name} form needs "
                f"{n_data + _SPARE_MOCKS[name]}. Cut or compress the data vector."
            )
        self._freedom = n_mocks - 1
        if name == "hartlap":
            self.slope = (n_mocks - n_data - 2) / self._freedom
        elif name == "percival":
            if n_parameters is None:
                raise InputError(
                    "Percival's form needs n_parameters, the number of sampled parameters"
                )
            self.slope = percival_exponent(n_mocks, n_data, n_parameters) / self._freedom

    def __call__(self, chi2: ArrayLike) -> ArrayLike:
        """ln L."""
        if self.name != "percival":
            return -self.slope * chi2 / 2
        log1p = jnp.log1p if is_traced(chi2) else np.log1p
        return -self.slope * self._freedom / 2 * log1p(chi2 / self._freedom)
