"""A direct line to Cobaya's CAMB or CLASS.

Cobaya has one provider for each product. `Feedback` provides P(k) to everybody else, so our own
requests go past it: we require ``sigma8_z``, which identifies the Boltzmann code and puts it
first, and hand that code the rest ourselves. This reads ``Provider.requirement_providers``, which
is why the version of Cobaya is bounded.
"""

from collections.abc import Iterable, Mapping
from copy import deepcopy
from typing import Any

from emulator_core import InputError

REQUIREMENT = {"sigma8_z": {"z": [0.0]}}
#: Lower-case parts of the names and values that switch on HMcode's own feedback.
_HMCODE_FEEDBACK = (
    "feedback",
    "hmcode_logt_agn",
    "hmcode_a_baryon",
    "hmcode_eta_baryon",
    "log10t_heat",
    "c_min",
    "eta_0",
)


class Boltzmann:
    """The Boltzmann code of a model, once ``requests`` have been passed on to it."""

    def __init__(self, provider: Any, requests: Iterable[Mapping[str, Any]]) -> None:
        self.code, self._provider = provider.requirement_providers["sigma8_z"], provider
        inputs = list(provider.model.parameterization.input_params())
        # CAMB moves some extra arguments elsewhere, so they are read from the model's input.
        self._extra = provider.model.info()["theory"][self.code.get_name()].get("extra_args") or {}
        for name, value in (dict.fromkeys(inputs, "") | self._extra).items():
            setting = f"{name} {value}".lower()
            if any(word in setting for word in _HMCODE_FEEDBACK) and "dmonly" not in setting:
                raise InputError(
                    f"{self.code.get_name()} has HMcode's feedback on ({setting.strip()}), so "
                    "baryons would be counted twice. Use a gravity-only model such as takahashi."
                )
        for request in requests:
            self.code.must_provide(**deepcopy(dict(request)))

    def setting(self, *names: str) -> float | None:
        """The current value of the first of ``names`` that is a parameter or an extra argument."""
        given = self._extra | self._provider.params
        return next((float(given[name]) for name in names if name in given), None)
