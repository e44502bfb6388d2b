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

_FORMAT, _VERSION = "bcm-likelihood network", 2
_CONTEXT = "context_"
_SCALINGS = ("input_mean", "input_scale", "output_mean", "output_scale")


class Layer(NamedTuple):
    """u = x @ weight + bias, then u [beta + (1 - beta) sigmoid(alpha u)] unless it is the last.

    The activation is that of Alsing et al. (2020), which CosmoPower and the paper use.
    """

    weight: Array
    bias: Array
    alpha: Array
    beta: Array


def forward(layers: Sequence[Layer], x: Array, steering: Array | None = None) -> jax.Array:
    """Pass standardised inputs ``x[..., input]`` through ``layers``.

    ``steering[..., 2 n]`` has, layer by layer, a gain g and then a shift s for each of the n
    hidden units. Their u becomes (1 + g) x @ weight + bias + s (Perez et al. 2018).
    """
    return _after_first_product(layers, _product(x, layers[0].weight), steering)


def _product(x: Array, weight: Array) -> jax.Array:
    return matmul(x.reshape(-1, x.shape[-1]), weight).reshape(*x.shape[:-1], weight.shape[1])


# Kept for a gradient, its parts would take a buffer so large that each call had to map it anew.
@jax.checkpoint
def _activated(product: Array, gain: ArrayLike, bias: Array, alpha: Array, beta: Array) -> Array:
    u = gain * product + bias
    # sigmoid(2 y) = (1 + tanh y) / 2, and XLA's tanh is the faster.
    return u * ((1 + beta) / 2 + (1 - beta) / 2 * jnp.tanh(alpha / 2 * u))


def _after_first_product(
    layers: Sequence[Layer], product: jax.Array, steering: Array | None = None
) -> jax.Array:
    for (_, bias, alpha, beta), following in pairwise(layers):
        gain: ArrayLike = 1.0
        if steering is not None:
            more, shift, steering = jnp.split(steering, [bias.size, 2 * bias.size], axis=-1)
            gain, bias = 1 + more, bias + shift
        product = _product(_activated(product, gain, bias, alpha, beta), following.weight)
    return product + layers[-1].bias


def _from_columns(
    layers: Sequence[Layer], x: Sequence[ArrayLike], steering: Array | None = None
) -> jax.Array:
    """`forward` for a list of inputs. Those of one shape enter together, so none is repeated."""
    groups: dict[tuple[int, ...], list[int]] = {}
    for index, column in enumerate(x):
        groups.setdefault(np.shape(column), []).append(index)
    product = jnp.zeros(())
    for group in groups.values():
        columns = jnp.stack([x[i] for i in group], axis=-1, dtype=float)
        product += _product(columns, layers[0].weight[np.array(group)])
    return _after_first_product(layers, product, steering)


def _named(layers: Sequence[Layer], prefix: str = "") -> dict[str, Array]:
    return {
        f"{prefix}{name}_{index}": array
        for index, layer in enumerate(layers)
        for name, array in layer._asdict().items()
    }


def _shapes(inputs: int, widths: Sequence[int], prefix: str = "") -> dict[str, tuple[int, ...]]:
    return {
        f"{prefix}{name}_{index}": (before, width) if name == "weight" else (width,)
        for index, (before, width) in enumerate(pairwise([inputs, *widths]))
        for name in Layer._fields
    }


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
        context: A second network, if any, which alone reads the first inputs and steers ``layers``
            (see `forward`). Where many points share those inputs, as all wavenumbers share a
            cosmology, it runs once for them all, and ``layers`` can be small.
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
    context: tuple[Layer, ...] = ()

    def __post_init__(self) -> None:
        if not all(np.isfinite(array).all() for array in self._arrays().values()):
            raise InputError("the weights are not all finite")
        if not self.layers or not self.input_scale.all():
            raise InputError("the network has no layers, or an input that never varied")
        count, widths = len(self.inputs), [layer.bias.size for layer in self.layers]
        expected: dict[str, tuple[int, ...]] = {"input_mean": (count,), "input_scale": (count,)}
        expected |= _shapes(count - self._shared, widths)
        hidden, width = [layer.bias.size for layer in self.context[:-1]], widths[-1]
        expected |= _shapes(self._shared, [*hidden, 2 * sum(widths[:-1])], _CONTEXT)
        expected |= {"output_mean": (width,), "output_scale": (width,), "output_k": (width,)}
        for name, array in self._arrays().items():
            if array.shape != expected[name]:
                raise InputError(f"{name} has shape {array.shape} instead of {expected[name]}")

    def __call__(self, inputs: Mapping[str, ArrayLike]) -> jax.Array:
        """The outputs along a last axis, for ``inputs`` that broadcast against each other.

        They are computed in the caller's precision, float64. The rounding of float32 would put
        noise of 1e-6 on ln L, which stops minimisers that take finite differences.
        """
        x = [
            (inputs[name] - mean) / scale
            for name, mean, scale in zip(
                self.inputs, self.input_mean, self.input_scale, strict=True
            )
        ]
        steering = _from_columns(self.context, x[: self._shared]) if self.context else None
        y = _from_columns(self.layers, x[self._shared :], steering)
        return y * self.output_scale + self.output_mean

    @property
    def _shared(self) -> int:
        return len(self.context[0].weight) if self.context else 0

    def _arrays(self) -> dict[str, Array]:
        names = _SCALINGS if self.output_k is None else (*_SCALINGS, "output_k")
        scalings = {name: getattr(self, name) for name in names}
        return scalings | _named(self.layers) | _named(self.context, _CONTEXT)

    def parts(self) -> tuple[dict[str, object], dict[str, Array]]:
        """The header and the arrays of its file."""
        names = ("quantity", "inputs", "bounds", "accuracy", "provenance")
        header = {name: getattr(self, name) for name in names} | {"layers": len(self.layers)}
        return header | ({"context": len(self.context)} if self.context else {}), self._arrays()

    def save(self, path: Path) -> None:
        """Write the network as plain arrays, in the oldest version of the format that holds it."""
        write_archive(path, _FORMAT, _VERSION if self.context else 1, *self.parts())

    @classmethod
    def load(cls, path: Path) -> Self:
        """Read a file that `save` wrote."""
        with read_archive(path, _FORMAT, _VERSION) as (header, arrays):
            return cls.from_parts(header, arrays)

    @classmethod
    def from_parts(cls, header: Mapping[str, Any], arrays: Mapping[str, Any]) -> Self:
        """The reverse of `parts`."""

        def layers(count: int, prefix: str = "") -> tuple[Layer, ...]:
            return tuple(
                Layer(*(arrays[f"{prefix}{x}_{index}"].astype(np.float32) for x in Layer._fields))
                for index in range(count)
            )

        return cls(
            quantity=header["quantity"],
            inputs=tuple(header["inputs"]),
            layers=layers(header["layers"]),
            context=layers(header.get("context", 0), _CONTEXT),
            **{name: arrays[name].astype(np.float64) for name in _SCALINGS},
            bounds={
                name: (float(low), float(high))
                for name, (low, high) in dict(header["bounds"]).items()
            },
            accuracy=header["accuracy"],
            provenance=header["provenance"],
            output_k=arrays.get("output_k"),
        )
