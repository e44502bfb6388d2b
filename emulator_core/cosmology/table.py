"""A linear spectrum, and optionally distances, from a Boltzmann code."""

from collections.abc import Sequence
from typing import Self

import jax
import numpy as np
import numpy.typing as npt
from scipy.interpolate import CubicSpline

from emulator_core._jax.arrays import Array, ArrayLike, Floats, ascending, finite_floats
from emulator_core.cosmology.grids import DISTANCE_EPOCHS, EPOCHS, LN_X, Z_MAX
from emulator_core.cosmology.variance import SIGMA8_LN_K, SIGMA8_WEIGHTS
from emulator_core.errors import InputError

#: Tables are placed on the wavenumber grid as if their sound horizon were 100 Mpc/h.
LN_SOUND_HORIZON = float(np.log(100.0))

_K_NEEDED = (1e-3, 5.0)
_WIDEST_STEP = {"ln k": 0.5, "ln(1 + z)": 0.41}


@jax.tree_util.register_pytree_node_class
class LinearTable:
    """The linear power spectrum of total matter on a grid.

    Args:
        k: Increasing wavenumbers in h/Mpc that cover at least 0.001 to 5. Beyond them the
            spectrum follows the shape of Eisenstein & Hu (1998).
        z: Increasing redshifts from 0 to the farthest lens, at least four.
        P: P[z, k] in (Mpc/h)^3.
        chi: Comoving distances to ``z`` in Mpc/h, to use instead of the built-in ones.
    """

    ln_power: Array  # ln P[k, z] on the package's grids, held constant beyond the table's k
    ln_k_range: Array
    sigma8: ArrayLike
    reduced_distance: Array | None  # chi / ln(1 + z)
    z_max: float

    def __init__(
        self, k: npt.ArrayLike, z: npt.ArrayLike, P: npt.ArrayLike, chi: npt.ArrayLike | None = None
    ) -> None:
        k, z, power = ascending("k", k), ascending("z", z), finite_floats("P", P)
        if power.shape == (k.size, z.size) != (z.size, k.size):
            power = power.T
        _check_axes(k, z)
        _check_power(power, k, z)
        ln_k, epochs = np.log(k), np.log1p(z)
        in_k = CubicSpline(ln_k, np.log(power), axis=1)
        on_nodes = in_k(np.clip(LN_X - LN_SOUND_HORIZON, ln_k[0], ln_k[-1]))
        self.ln_power = _resample(epochs, on_nodes, EPOCHS).T
        self.ln_k_range = ln_k[[0, -1]]
        self.sigma8 = float(np.sqrt(SIGMA8_WEIGHTS @ np.exp(in_k(SIGMA8_LN_K)[0])))
        self.reduced_distance = None
        self.z_max = min(float(z[-1]), Z_MAX)
        if chi is not None:
            chi = ascending("chi", chi)
            if chi.shape != z.shape:
                raise InputError(f"chi has {chi.size} values for {z.size} redshifts")
            self.reduced_distance = _resample(epochs[1:], chi[1:] / epochs[1:], DISTANCE_EPOCHS)

    def tree_flatten(self) -> tuple[tuple[object, ...], float]:
        """Split into JAX's leaves and static data."""
        return (self.ln_power, self.ln_k_range, self.sigma8, self.reduced_distance), self.z_max

    @classmethod
    def tree_unflatten(cls, z_max: float, leaves: Sequence[Array]) -> Self:
        """Undo `tree_flatten`."""
        table = object.__new__(cls)
        table.ln_power, table.ln_k_range, table.sigma8, table.reduced_distance = leaves
        table.z_max = z_max
        return table


def _resample(epochs: Floats, values: Floats, nodes: Floats) -> Floats:
    """Spline the first axis of ``values``, continued as a straight line past the last epoch."""
    spline = CubicSpline(epochs, values)
    beyond = np.maximum(nodes - epochs[-1], 0)
    return spline(nodes - beyond) + np.multiply.outer(beyond, spline(epochs[-1], 1))


def _check_axes(k: Floats, z: Floats) -> None:
    if not (0 < k[0] <= _K_NEEDED[0] * 1.001 and k[-1] >= _K_NEEDED[1] * 0.999):
        raise InputError(
            f"k runs from {k[0]:g} to {k[-1]:g}, but must be positive and cover "
            f"{_K_NEEDED[0]:g} to {_K_NEEDED[1]:g} h/Mpc"
        )
    if abs(z[0]) > 1e-8 or z.size < 4:
        raise InputError(
            f"z must start at 0 and have at least 4 values, not {z.size} from {z[0]:g}"
        )
    for name, axis in {"ln k": np.log(k), "ln(1 + z)": np.log1p(z)}.items():
        step = np.diff(axis).max()
        if step > _WIDEST_STEP[name]:
            raise InputError(
                f"The table is too coarse to interpolate: it has a step of {step:.2f} in {name}, "
                f"and the limit is {_WIDEST_STEP[name]}"
            )


def _check_power(power: Floats, k: Floats, z: Floats) -> None:
    if power.shape != (z.size, k.size):
        raise InputError(f"P has shape {power.shape}, but (z, k) is {(z.size, k.size)}")
    if power.min() <= 0:
        raise InputError(f"P must be positive, but holds {power.min():g}")
    if np.any(np.diff(power[:, np.searchsorted(k, 0.1)]) >= 0):
        raise InputError("P must fall with redshift; is it P[z, k], with its rows in z's order?")
