"""The numbers in a data block's sections, and the several spellings that each may have."""

from collections.abc import Iterable, Iterator, Mapping
from math import isclose
from typing import TYPE_CHECKING

from emulator_core import InputError

if TYPE_CHECKING:
    from cosmosis.datablock import DataBlock

COSMOLOGY, BARYONS = "cosmological_parameters", "baryon_parameters"
HALO_MODEL = "halo_model_parameters"
LINEAR, NONLINEAR = "matter_power_lin", "matter_power_nl"

Numbers = Mapping[str, float]


class Section(Numbers):
    """A section's numbers, which may be none at all.

    A value is read only when it is asked for, so the block's log shows which have been used.
    """

    def __init__(self, block: "DataBlock", name: str) -> None:
        self.name, self._block = name, block
        self._keys = [key.lower() for _, key in block.keys(name)]

    def __contains__(self, key: object) -> bool:
        return key in self._keys

    def __getitem__(self, key: str) -> float:
        if key not in self._keys:
            raise KeyError(key)
        return float(self._block[self.name, key])

    def __iter__(self) -> Iterator[str]:
        return iter(self._keys)

    def __len__(self) -> int:
        return len(self._keys)


def agreed(section: str, name: str, by_key: Numbers, rtol: float, atol: float = 0) -> float | None:
    """The first of the values that several keys give the quantity ``name``, or None for no keys."""
    if not by_key:
        return None
    (first, value), *others = by_key.items()
    for key, other in others:
        if not isclose(value, other, rel_tol=rtol, abs_tol=atol):
            raise InputError(
                f"In [{section}], {first} and {key} disagree: they give {name} = {value:.6g} and "
                f"{other:.6g}. Set only one of them."
            )
    return value


def spelled(
    section: str, values: Numbers, spellings: Mapping[str, Iterable[str]]
) -> dict[str, float]:
    """Each of our parameters that ``values`` has under any of its ``spellings``."""
    found = {
        name: agreed(section, name, {key: values[key] for key in keys if key in values}, 1e-9)
        for name, keys in spellings.items()
    }
    return {name: value for name, value in found.items() if value is not None}
