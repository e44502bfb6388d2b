"""What importing a network from another code takes, whichever code it is."""

from collections.abc import Iterable, Mapping, Sequence

import numpy as np
import numpy.typing as npt

from emulator_core._jax.arrays import Floats, finite_floats
from emulator_core.baryons.networks.inputs import WAVENUMBERS
from emulator_core.errors import InputError
from emulator_core.networks.network import Layer


def flat(values: npt.ArrayLike) -> Floats:
    """An array, a list or a scalar as a float64 vector."""
    return np.asarray(values, dtype=np.float64).ravel()


def layers_from(
    weights: Sequence[np.ndarray],
    biases: Sequence[np.ndarray],
    alphas: Iterable[np.ndarray],
    betas: Iterable[np.ndarray],
) -> tuple[Layer, ...]:
    """Layers from weights [input, output]; the last layer has no alpha and beta."""
    linear = [np.zeros_like(flat(biases[-1]))]
    return tuple(
        Layer(np.asarray(weight, np.float32), *(flat(x).astype(np.float32) for x in vectors))
        for weight, *vectors in zip(
            weights, biases, [*alphas, *linear], [*betas, *linear], strict=True
        )
    )


def response_bounds(
    inputs: Sequence[str], given: Mapping[str, object]
) -> dict[str, tuple[float, float]]:
    """The bounds of a response, in z and k, from those of a network's ``inputs``."""
    bounds = {}
    for name, ends in given.items():
        pair = finite_floats(f"The bounds of {name}", np.asarray(ends))
        if pair.shape != (2,) or pair[0] > pair[1] or (name in ("a", "k") and pair[0] <= 0):
            raise InputError(f"The bounds of {name} must be [low, high], and a and k positive")
        bounds[name] = (float(pair[0]), float(pair[1]))
    if "a" in bounds:
        earliest, latest = bounds.pop("a")
        bounds["z"] = (max(1 / latest - 1, 0.0), 1 / earliest - 1)
    needed = {"k" if x in WAVENUMBERS else "z" if x == "a" else x for x in [*inputs, "k", "z"]}
    if missing := sorted(needed - bounds.keys()):
        raise InputError(f"Bounds are missing for {', '.join(missing)}")
    return {name: ends for name, ends in bounds.items() if name not in WAVENUMBERS[1:]}
