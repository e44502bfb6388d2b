"""How wrong P and B without baryons may be, as a few smooth modes.

The true spectrum is taken to be the model's times 1 + Sum_m x_m e_m, where each x_m is drawn from
a unit normal. The sizes come from the spread of the N-body emulators for P, and from ray tracing
and gravity-only boxes for B; docs/gravity.md compares them.
"""

import numpy as np

from emulator_core._jax.arrays import Floats

#: In h/Mpc. Towards larger scales perturbation theory holds, and every mode vanishes.
_LINEAR = 0.07


def _nonlinear(k: Floats) -> Floats:
    return k**2 / (k**2 + _LINEAR**2)


def _tilt(k: Floats) -> Floats:
    """From -1 to 1, with a slope of 1/2 in ln k at 1 h/Mpc."""
    return np.tanh(np.log(k) / 2)


def _bump(k: Floats, centre: float, width: float) -> Floats:
    """A Gaussian in ln k."""
    return np.exp(-((np.log(k / centre) / width) ** 2) / 2)


def _unresolved(k: Floats) -> Floats:
    """A step at 15 h/Mpc, beyond which no fit is calibrated."""
    return k**2 / (k**2 + 15.0**2)


def power_modes(k: Floats, z: Floats) -> dict[str, Floats]:
    """The relative errors e_m of ``nbody``'s P, at ``k`` in h/Mpc; see `Gravity.power_error`."""
    modes: dict[str, Floats | float] = {
        "amplitude": 0.010,
        **{f"near k = {x}": 0.010 * _bump(k, x, 0.7) for x in (0.3, 1, 3)},
        "small scales": 0.05 * _unresolved(k),
        "evolution": 0.008 * np.tanh(z - 0.5),
    }
    return {name: mode * _nonlinear(k) for name, mode in modes.items()}


def bispectrum_modes(k1: Floats, k2: Floats, k3: Floats, z: Floats) -> dict[str, Floats]:
    """The relative errors e_m of B, for sides k1 >= k2 >= k3 in h/Mpc."""
    k = np.sqrt(k1 * k2)
    modes: dict[str, Floats | float] = {
        "amplitude": 0.10,
        "low redshift": 0.40 * np.exp(-z / 0.15),
        "evolution": 0.04 * np.tanh(z - 0.5),
        "tilt": 0.04 * _tilt(k),
        "transition": 0.03 * _bump(k, 0.5, 1.0),
        "small scales": 0.10 * _unresolved(k),
        "squeezing": 0.04 * (1 - 2 * k3 / k1),
        "flattening": 0.02 * (2 * (k1 - k2) / k3 - 1),
    }
    return {name: mode * _nonlinear(k) for name, mode in modes.items()}


def error_modes(waves: tuple[Floats, ...], z: Floats) -> dict[str, Floats]:
    """Those of P for one wavenumber, or of B for three descending sides."""
    if len(waves) == 1:
        return power_modes(waves[0], z)
    return bispectrum_modes(waves[0], waves[1], waves[2], z)
