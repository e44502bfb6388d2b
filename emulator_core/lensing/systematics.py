"""The nuisance parameters of a shear survey."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from emulator_core.arrays import ArrayLike
from emulator_core.errors import InputError
from emulator_core.parameters import Parameters


@dataclass(frozen=True, kw_only=True)
class Systematics(Parameters):
    """Shear calibration, photo-z shifts and intrinsic alignments (NLA). All default to none.

    Attributes:
        m: The multiplicative bias, one for all source bins or one for each: a factor (1 + m).
        dz: The photo-z shift, likewise: n(z) becomes n(z - dz).
        A_ia: The amplitude of -A_ia C1 rho_crit Omega_m / D(z), with C1 rho_crit = 0.013877.
        alpha_ia: The power of (1 + z) / (1 + z_pivot) that multiplies it.
        z_pivot: Where that factor is 1.
    """

    PER_BIN = ("m", "dz")

    m: ArrayLike = 0.0
    dz: ArrayLike = 0.0
    A_ia: ArrayLike = 0.0
    alpha_ia: ArrayLike = 0.0
    z_pivot: ArrayLike = 0.62

    @classmethod
    def flat_names(cls, n_bins: int) -> list[str]:
        """The parameters as samplers name them, with m_1, m_2, ... and dz_1, dz_2, ..."""
        numbered = [f"{name}_{i}" for name in cls.PER_BIN for i in range(1, n_bins + 1)]
        return numbered + [name for name in cls.names() if name not in cls.PER_BIN]

    def flat(self, n_bins: int) -> dict[str, Any]:
        """The values under `flat_names`."""
        values: list[Any] = []
        for name in self.names():
            value = getattr(self, name)
            is_one = isinstance(value, float) or not np.ndim(value)
            values += [value] * (n_bins if name in self.PER_BIN else 1) if is_one else list(value)
        return dict(zip(self.flat_names(n_bins), values, strict=True))

    @classmethod
    def from_flat(cls, values: Mapping[str, float], n_bins: int) -> "Systematics | None":
        """From any of `flat_names`."""
        if not values:
            return None
        numbers = range(1, n_bins + 1)
        per_bin: dict[str, Any] = {
            x: [values.get(f"{x}_{i}", 0.0) for i in numbers] for x in cls.PER_BIN
        }
        return cls(**per_bin, **{name: values[name] for name in cls.names() if name in values})

    @classmethod
    def for_bins(cls, given: "Systematics | None", n_bins: int) -> "Systematics":
        """``given``, checked against the number of source bins, or none at all."""
        if given is None:
            return _NONE
        for name in cls.PER_BIN:
            shape = np.shape(getattr(cls.expect(given), name))
            if shape not in [(), (n_bins,)]:
                raise InputError(f"{name} has {shape[0]} values for {n_bins} source bin(s)")
        return given


_NONE = Systematics()
