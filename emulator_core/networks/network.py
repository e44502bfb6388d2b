"""A small dense network, and its file."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from itertools import pairwise
from pathlib import Path
from typing import Any, NamedTuple, Self

import jax
import jax.numpy as jnp
import numpy as np

from emulator_core._io.archive import read_archive, write_archive
from emulator_core._jax.arrays import Array, ArrayLike, Floats
from emulator_core._jax.numerics import matmul
from emulator_core.errors import InputError

_FORMAT, _VERSION = "bcm-likelihood network", 1
_SCALINGS = ("input_mean", "input_scale", "output_mean", "output_scale")


class Layer(NamedTuple):
    """u = x @ weight + bias, then u [beta + (1 - beta) sigmoid(alpha u)] unless it is the last.

    The activation is that of Alsing et al. (2020), which CosmoPower and the paper use.
    """

    weight: Array
    bias: Array
    alpha: Array
    beta: Array


def forward(layers: Sequence[Layer], x: Array) -> jax.Array:
    """Pass standardised inputs ``x[point, input]`` through ``layers``."""
    return _after_first_product(layers, matmul(x, layers[0].weight))


# Kept for a gradient, its parts would take a buffer so large that each call had to map it anew.
@jax.checkpoint
def _activated(product: Array, bias: Array, alpha: Array, beta: Array) -> Array:
    u = product + bias
    # sigmoid(2 y) = (1 + tanh y) / 2, and XLA's tanh is the faster.
    return u * ((1 + beta) / 2 + (1 - beta) / 2 * jnp.tanh(alpha / 2 * u))


def _after_first_product(layers: Sequence[Layer], product: jax.Array) -> jax.Array:
    for layer, following in pairwise(layers):
        product = matmul(_activated(product, *layer[1:]), following.weight)
    return product + layers[-1].bias


@dataclass(frozen=True, eq=False)
class Network:
    """Weights in float32, with what is needed to use them and to judge them.

    Attributes:
        quantity: What the output is.
        inputs: The names of the inputs, in order.
        bounds: (low, high) of each quantity over which the network may be used.
        accuracy: Percentiles of the relative error on held-out nodes.
        provenance: How the network was made.
        output_k: The wavenumber of each output in h/Mpc, if k is not an input.
    """

    quantity: str
    inputs: tuple[str, ...]
    layers: tuple[Layer, ...]
    input_mean: Floats
    input_scale: Floats
    output_mean: Floats
    output_scale: Floats
    bounds: Mapping[str, Sequence[float]] = field(default_factory=dict)
    accuracy: Mapping[str, Any] = field(default_factory=dict)
    provenance: Mapping[str, Any] = field(default_factory=dict)
    output_k: Floats | None = None

    def __post_init__(self) -> None:
        if not all(np.isfinite(array).all() for array in self._arrays().values()):
            raise InputError("the weights are not all finite")
        if not self.layers or not self.input_scale.all():
            raise InputError("the network has no layers, or an input that never varied")
        width = len(self.inputs)
        expected: dict[str, tuple[int, ...]] = {"input_mean": (width,), "input_scale": (width,)}
        for index, layer in enumerate(self.layers):
            expected[f"weight_{index}"] = (width, layer.bias.size)
            width = layer.bias.size
            expected |= {f"{name}_{index}": (width,) for name in Layer._fields[1:]}
        expected |= {"output_mean": (width,), "output_scale": (width,), "output_k": (width,)}
        for name, array in self._arrays().items():
            if array.shape != expected[name]:
                raise InputError(f"{name} has shape {array.shape} instead of {expected[name]}")

    def __call__(self, inputs: Mapping[str, ArrayLike]) -> jax.Array:
        """The outputs along a last axis, for ``inputs`` that broadcast against each other.

        They are computed in the caller's precision, float64. The rounding of float32 would put
        noise of 1e-6 on ln L, which stops minimisers that take finite differences.
        """
        # Inputs of one shape enter the first layer together, so constants are not repeated.
        groups: dict[tuple[int, ...], list[int]] = {}
        for index, name in enumerate(self.inputs):
            groups.setdefault(np.shape(inputs[name]), []).append(index)
        product = jnp.zeros(())
        for shape, group in groups.items():
            x = [(inputs[self.inputs[i]] - self.input_mean[i]) / self.input_scale[i] for i in group]
            columns = jnp.stack(x, axis=-1, dtype=float).reshape(-1, len(group))
            product += matmul(columns, self.layers[0].weight[np.array(group)]).reshape(*shape, -1)
        y = _after_first_product(self.layers, product.reshape(-1, product.shape[-1]))
        return y.reshape(*product.shape[:-1], -1) * self.output_scale + self.output_mean

    def _arrays(self) -> dict[str, Array]:
        names = _SCALINGS if self.output_k is None else (*_SCALINGS, "output_k")
        return {name: getattr(self, name) for name in names} | {
            f"{name}_{index}": array
            for index, layer in enumerate(self.layers)
            for name, array in layer._asdict().items()
        }

    def parts(self) -> tuple[dict[str, object], dict[str, Array]]:
        """The header and the arrays of its file."""
        names = ("quantity", "inputs", "bounds", "accuracy", "provenance")
        header = {name: getattr(self, name) for name in names} | {"layers": len(self.layers)}
        return header, self._arrays()

    def save(self, path: Path) -> None:
        """Write the network as plain arrays."""
        write_archive(path, _FORMAT, _VERSION, *self.parts())

    @classmethod
    def load(cls, path: Path) -> Self:
        """Read a file that `save` wrote."""
        with read_archive(path, _FORMAT, _VERSION) as (header, arrays):
            return cls.from_parts(header, arrays)

    @classmethod
    def from_parts(cls, header: Mapping[str, Any], arrays: Mapping[str, Any]) -> Self:
        """The reverse of `parts`."""
        return cls(
            quantity=header["quantity"],
            inputs=tuple(header["inputs"]),
            layers=tuple(
                Layer(*(arrays[f"{name}_{index}"].astype(np.float32) for name in Layer._fields))
                for index in range(header["layers"])
            ),
            **{name: arrays[name].astype(np.float64) for name in _SCALINGS},
            bounds={
                name: (float(low), float(high))
                for name, (low, high) in dict(header["bounds"]).items()
            },
            accuracy=header["accuracy"],
            provenance=header["provenance"],
            output_k=arrays.get("output_k"),
        )
