"""A Boltzmann code's linear spectrum, and optionally its distances and nonlinear spectrum."""

from collections.abc import Sequence
from typing import NamedTuple, Self, TypeAlias, cast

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

#: In h/Mpc. Lensing at an arcminute needs the nonlinear spectrum itself to about 10.
_K_FIRST, _K_LAST_LINEAR, K_LAST_NONLINEAR = 1e-3, 5.0, 9.0
#: In h/Mpc: waves on which a nonlinear spectrum is linear, to within the tolerance.
_K_LINEAR, _LINEAR_TOLERANCE = 0.01, 0.1
_WIDEST_STEP = {"ln k": 0.5, "ln(1 + z)": 0.41}

#: Wavenumbers, redshifts and P[z, k].
Grid: TypeAlias = tuple[npt.ArrayLike, npt.ArrayLike, npt.ArrayLike]


class Nonlinear(NamedTuple):
    """ln P[k, z] on the package's grids, which holds within ``ln_k_range``."""

    ln_power: Array
    ln_k_range: Array


@jax.tree_util.register_pytree_node_class
class LinearTable:
    """The linear power spectrum of total matter on a grid.

    Args:
        k: Increasing wavenumbers in h/Mpc that cover at least 0.001 to 5. Beyond them the
            spectrum follows the shape of Eisenstein & Hu (1998).
        z: Increasing redshifts from 0 to the farthest lens, at least four.
        P: P[z, k] in (Mpc/h)^3.
        chi: Comoving distances to ``z`` in Mpc/h, to use instead of the built-in ones.
        nonlinear: For ``gravity="host"``: the nonlinear P[z, k] of total matter on the same grid,
            or ``(k, z, P)`` on its own. It must cover 0.01 to 9 h/Mpc.
        has_baryons: Declares that ``nonlinear`` has feedback in it. A response and the
            bispectrum are then refused.
    """

    ln_power: Array  # ln P[k, z] on the package's grids, held constant beyond the table's k
    ln_k_range: Array
    sigma8: ArrayLike
    reduced_distance: Array | None  # chi / ln(1 + z)
    nonlinear: Nonlinear | None
    z_max: float
    has_baryons: bool

    def __init__(
        self,
        k: npt.ArrayLike,
        z: npt.ArrayLike,
        P: npt.ArrayLike,
        chi: npt.ArrayLike | None = None,
        *,
        nonlinear: npt.ArrayLike | Grid | None = None,
        has_baryons: bool = False,
    ) -> None:
        k, z, power = _checked((k, z, P), _K_FIRST, _K_LAST_LINEAR)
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
        self.nonlinear, self.has_baryons = None, bool(has_baryons)
        if nonlinear is not None:
            # A table has at least four rows, so three items are a grid.
            is_grid = isinstance(nonlinear, tuple | list) and len(nonlinear) == 3
            try:
                self._add_nonlinear(cast(Grid, nonlinear if is_grid else (k, z, nonlinear)))
            except InputError as error:
                raise InputError(f"In the nonlinear spectrum, {error}") from error
        elif has_baryons:
            raise InputError("has_baryons describes the nonlinear spectrum, and there is none")

    def _add_nonlinear(self, grid: Grid) -> None:
        k, z, power = _checked(grid, _K_LINEAR, K_LAST_NONLINEAR)
        ln_k, nodes = np.log(k), LN_X - LN_SOUND_HORIZON
        # Interpolation at the first k needs a few nodes below it.
        on_nodes = _resample(ln_k, np.log(power).T, np.maximum(nodes, ln_k[0] - 0.5))
        ln_power = _resample(np.log1p(z), on_nodes.T, EPOCHS).T
        self.z_max = min(self.z_max, float(z[-1]))
        self.nonlinear = Nonlinear(ln_power, ln_k[[0, -1]])
        shared = (nodes > np.log(_K_LINEAR)) & (nodes < np.log(_K_LAST_LINEAR))
        ratio = np.exp((ln_power - self.ln_power)[shared][:, np.log1p(self.z_max) >= EPOCHS])
        worst = ratio[0, np.abs(ratio[0] - 1).argmax()]
        if abs(worst - 1) > _LINEAR_TOLERANCE:
            raise InputError(
                f"P is {worst:.3g} times the linear one at k = {_K_LINEAR} h/Mpc, so it is of "
                "another cosmology, or not in h/Mpc and (Mpc/h)^3"
            )
        if np.abs(ratio[:, 0] - 1).max() < 1e-3:
            raise InputError("P is the linear one; switch on the nonlinear model of its code")

    def tree_flatten(self) -> tuple[list[object], tuple[float, bool]]:
        """Split into JAX's leaves and static data."""
        return [getattr(self, name) for name in _LEAVES], (self.z_max, self.has_baryons)

    @classmethod
    def tree_unflatten(cls, static: tuple[float, bool], leaves: Sequence[object]) -> Self:
        """Undo `tree_flatten`."""
        table = object.__new__(cls)
        vars(table).update(zip(_LEAVES, leaves, strict=True))
        table.z_max, table.has_baryons = static
        return table


_LEAVES = ("ln_power", "ln_k_range", "sigma8", "reduced_distance", "nonlinear")


def _resample(axis: Floats, values: Floats, nodes: Floats) -> Floats:
    """Spline the first axis of ``values``, continued as a straight line past its last point."""
    spline = CubicSpline(axis, values)
    beyond = np.maximum(nodes - axis[-1], 0)
    return spline(nodes - beyond) + np.multiply.outer(beyond, spline(axis[-1], 1))


def _checked(grid: Grid, k_first: float, k_last: float) -> tuple[Floats, Floats, Floats]:
    """k, z and P[z, k] of a table that must reach from ``k_first`` to ``k_last``."""
    k, z, power = ascending("k", grid[0]), ascending("z", grid[1]), finite_floats("P", grid[2])
    if power.shape == (k.size, z.size) != (z.size, k.size):
        power = power.T
    if not (0 < k[0] <= k_first * 1.001 and k[-1] >= k_last * 0.999):
        raise InputError(
            f"k runs from {k[0]:g} to {k[-1]:g}, but must be positive and cover "
            f"{k_first:g} to {k_last:g} h/Mpc"
        )
    _check_axes(k, z)
    _check_power(power, k, z)
    return k, z, power


def _check_axes(k: Floats, z: Floats) -> None:
    if abs(z[0]) > 1e-8 or z.size < 4:
        raise InputError(
            f"z must start at 0 and have at least 4 values, not {z.size} from {z[0]:g}"
        )
    # On longer waves P is a power law, which CAMB samples sparsely.
    curved = k[max(np.searchsorted(k, _K_FIRST) - 1, 0) :]
    for name, axis in {"ln k": np.log(curved), "ln(1 + z)": np.log1p(z)}.items():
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
