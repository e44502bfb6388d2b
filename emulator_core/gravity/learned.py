"""A model of gravity times a correction that `bcm train` has learned from a user's simulations."""

import hashlib
import json
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import jax.numpy as jnp
import numpy as np

from emulator_core._io.archive import read_archive, write_archive
from emulator_core._jax.arrays import Array, ArrayLike
from emulator_core._jax.checks import Checks, check_scalars, limits
from emulator_core.cosmology.universe import Universe
from emulator_core.errors import InputError
from emulator_core.gravity import GRAVITY, Gravity
from emulator_core.networks.network import Network
from emulator_core.triangles import Sides

#: The file in a correction's folder.
FILE = "gravity.npz"
_FORMAT, _VERSION = "bcm-likelihood gravity correction", 1
#: The spectrum of each order.
SYMBOLS = {2: "P", 3: "B"}
#: The name under which a network's bounds hold the range of its own values.
OUTPUT = "output"
#: The share of its range that a quantity moves on, once outside it, before it has levelled off.
_OVERSHOOT = 0.05
#: In h/Mpc. On longer waves perturbation theory is better than any box.
_LONGEST_WAVE = 0.02


def held(x: ArrayLike, low: float, high: float) -> Array:
    """``x`` within [low, high]. Outside, it levels off with two continuous derivatives."""
    room, inside = _OVERSHOOT * (high - low) + 1e-9, jnp.clip(x, low, high)
    return inside + room * jnp.tanh((x - inside) / room)


def taper(ln_k: Array, ln_k_first: float) -> Array:
    """k^2 / (k^2 + k0^2), with k0 half of the first k that was measured, and at least 0.02."""
    ln_k0 = max(ln_k_first - np.log(2), np.log(_LONGEST_WAVE))
    return (1 + jnp.tanh(ln_k - ln_k0)) / 2


def features(
    ln_waves: Sides, z: ArrayLike, parameters: Mapping[str, ArrayLike]
) -> dict[str, ArrayLike]:
    """All that a correction may depend on, for one ln k or those of three descending sides."""
    found = {**parameters, "a": 1 / (1 + z), "ln_k": ln_waves[0]}
    if len(ln_waves) == 3:
        found["ln_middle_over_longest"] = ln_waves[1] - ln_waves[0]
        found["ln_shortest_over_longest"] = ln_waves[2] - ln_waves[0]
    return found


def ratio(network: Network, inputs: Mapping[str, ArrayLike]) -> Array:
    """The corrected spectrum over the base model's, 1 + taper(k) y, for `features`.

    The network gives y. Its inputs and y itself are `held` in the range of the training.
    """
    y = network({name: held(inputs[name], *network.bounds[name]) for name in network.inputs})
    fading = taper(jnp.asarray(inputs["ln_k"]), network.bounds["ln_k"][0])
    return 1 + fading * held(y[..., 0], *network.bounds[OUTPUT])


def base_model(name: str) -> type[Gravity]:
    """The model called ``name``, if a correction can rest on it."""
    base = GRAVITY[name.lower()]
    if base.reads_table:
        raise InputError(f"{name} cannot be the base model, as its spectrum is another code's")
    return base


@dataclass(frozen=True, eq=False)
class Correction:
    """What `bcm train` makes of gravity-only P and B.

    Attributes:
        base: The name of the model that it multiplies.
        base_fingerprint: That model's at the time of the training.
        networks: For "P", "B" or both; see `ratio`. The provenance of each has the range of every
            cosmological parameter that it is ``calibrated`` for.
    """

    base: str
    base_fingerprint: str
    networks: Mapping[str, Network]

    def _parts(self) -> tuple[dict[str, object], dict[str, Array]]:
        header: dict[str, object] = {"base": self.base, "base_fingerprint": self.base_fingerprint}
        arrays: dict[str, Array] = {}
        for symbol, network in self.networks.items():
            header[symbol], own = network.parts()
            arrays |= {f"{symbol}_{name}": values for name, values in own.items()}
        return header, arrays

    def save(self, path: Path) -> None:
        """Write it as plain arrays."""
        write_archive(path, _FORMAT, _VERSION, *self._parts())

    @classmethod
    def load(cls, path: Path) -> Self:
        """Read a file that `save` wrote."""
        with read_archive(path, _FORMAT, _VERSION) as (header, arrays):
            networks = {
                x: Network.from_parts(
                    header[x], {name.removeprefix(f"{x}_"): y for name, y in arrays.items()}
                )
                for x in SYMBOLS.values()
                if x in header
            }
            return cls(header["base"], header["base_fingerprint"], networks)

    def fingerprint(self) -> str:
        """The base model's, and a hash of the weights, whatever the folder is called."""
        header, arrays = self._parts()
        digest = hashlib.sha256(json.dumps(header, sort_keys=True).encode())
        for name in sorted(arrays):
            digest.update(np.ascontiguousarray(arrays[name]).data)
        return f"{self.base_fingerprint} times {digest.hexdigest()[:16]}"

    def model(self, source: str) -> type[Gravity]:
        """The corrected model, which messages call ``source``.

        Raises:
            InputError: If the base model is no longer the one that it was trained on.
        """
        base, networks, identity = base_model(self.base), self.networks, self.fingerprint()
        if base.fingerprint() != self.base_fingerprint:
            raise InputError(f"{self.base} has changed since {source} was trained; train it again")
        reason = f"the range of the simulations behind {source}"
        calibrated = {
            symbol: limits(network.provenance["calibrated"], reason, soft=True)
            for symbol, network in networks.items()
        }

        class Corrected(Gravity):
            name = source
            limits = base.limits
            power_error = base.power_error

            def __init__(self, universe: Universe, z: Array, tables: object) -> None:
                super().__init__(universe, z, tables)
                self._base, self._z = base(universe, z, tables), z

            @classmethod
            def fingerprint(cls) -> str:
                return identity

            @classmethod
            def tabulate(cls, universe: Universe) -> object:
                return base.tabulate(universe)

            def _ratio(self, symbol: str, ln_waves: Sides) -> ArrayLike:
                if symbol not in networks:
                    return 1.0
                return ratio(networks[symbol], features(ln_waves, self._z, self.cosmo.numbers()))

            def power(self, ln_k: Array) -> Array:
                return self._base.power(ln_k) * self._ratio("P", (ln_k,))

            def bispectrum(self, shape: Sides, ln_sides: Sides) -> Array:
                return self._base.bispectrum(shape, ln_sides) * self._ratio("B", ln_sides)

            def checks(self, order: int) -> Checks:
                own = check_scalars(calibrated.get(SYMBOLS[order], ()), self.cosmo.numbers())
                return self._base.checks(order) + own

        return Corrected
