"""A point in parameter space, as models take it and as samplers name it."""

from collections.abc import Mapping
from typing import Any, NamedTuple, Self

from emulator_core.baryons.parameters import Baryons
from emulator_core.cosmology.amplitude import COSMOLOGY_ARGUMENTS, cosmology_from
from emulator_core.cosmology.parameters import Cosmology
from emulator_core.lensing.systematics import Systematics


class Point(NamedTuple):
    """The arguments of a model's ``predict``; ``baryons`` is None for gravity only."""

    cosmo: Cosmology
    baryons: Baryons | None = None
    systematics: Systematics | None = None

    @classmethod
    def from_flat(cls, values: Mapping[str, object], n_bins: int, *, with_baryons: bool) -> Self:
        """From samplers' names, with one of sigma8, S8 and A_s, and any `Cosmology.choices`."""
        feedback = {name: values[name] for name in Baryons.declared() if name in values}
        return cls(
            cosmology_from(
                **{name: values[name] for name in COSMOLOGY_ARGUMENTS if name in values}
            ),
            Baryons(feedback) if with_baryons else None,
            Systematics.from_flat(values, n_bins),
        )

    def flat(self, n_bins: int, amplitude: str = "sigma8") -> dict[str, Any]:
        """Every parameter under a sampler's name for it, with sigma8 or S8 as the ``amplitude``."""
        values = Cosmology.expect(self.cosmo).numbers() | self.cosmo.choices()
        del values["sigma8"]
        values[amplitude] = getattr(self.cosmo, amplitude)
        if self.baryons is not None:
            values |= Baryons.expect(self.baryons).numbers()
        return values | Systematics.for_bins(self.systematics, n_bins).flat(n_bins)
