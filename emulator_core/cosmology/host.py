"""Checking that a Boltzmann code's universe is one that a `Cosmology` can stand for."""

import jax
import numpy as np

from emulator_core._jax.arrays import Floats
from emulator_core._jax.execution import run
from emulator_core.cosmology.background import expansion_rate
from emulator_core.cosmology.parameters import Cosmology
from emulator_core.errors import InputError

#: Halofit's P changes by about 0.1% for such an error in w, or in H at fixed Omega_m.
_W_TOLERANCE, _H_TOLERANCE = 0.02, 5e-3
#: CAMB's and CLASS's options, in lower case, that choose a nonlinear model.
NONLINEAR_MODELS = frozenset({"halofit_version", "non_linear", "non linear", "hmcode_version"})
#: Their parameters of feedback, with the values that stand for none.
_WITHOUT_FEEDBACK = {
    **dict.fromkeys(["hmcode_logt_agn", "log10t_heat_hmcode"], ()),
    **dict.fromkeys(["hmcode_a_baryon", "c_min"], ("3.13",)),
    **dict.fromkeys(["hmcode_eta_baryon", "eta_0"], ("0.603",)),
    **dict.fromkeys(["feedback model", "feedback_model"], ("emu_dmonly", "owls_dmonly")),
    "spk_feedback": ("false",),
}
_expansion_rate = jax.jit(expansion_rate)


def is_hmcode_feedback(name: str, value: object) -> bool:
    """Whether an input of CAMB or CLASS puts baryons in its P(k). A varied one's value is None."""
    name, text = name.lower(), str(value).lower()
    if name in NONLINEAR_MODELS:
        return "feedback" in text
    return name in _WITHOUT_FEEDBACK and text not in _WITHOUT_FEEDBACK[name]


def species_of(count: float) -> int:
    """The ``num_massive_neutrinos`` that is nearest to a Boltzmann code's ``count`` of them."""
    return 3 if count > 2 else 1


def dark_energy_of(z: Floats, w: Floats) -> tuple[float, float]:
    """w0 and wa of w(a) = w0 + wa (1 - a), fitted to the equation of state ``w`` at ``z``.

    Raises:
        InputError: If ``w`` is not of that form.
    """
    past = z / (1 + z)
    wa, w0 = np.round(np.polyfit(past, w, 1), 10).tolist()
    if (error := np.abs(w0 + wa * past - w).max()) > _W_TOLERANCE:
        raise InputError(
            f"The Boltzmann code's w(a) differs by up to {error:.2g} from any w0 + wa (1 - a), "
            "which is the dark energy that our nonlinear spectra hold for"
        )
    return w0, wa


def refuse_other_expansion(cosmo: Cosmology, z: Floats, rate: Floats) -> None:
    """Raise unless H(z) / H0 of ``cosmo`` is the Boltzmann code's ``rate``."""
    errors = np.abs(run(_expansion_rate, -np.log1p(z), cosmo) / rate - 1)
    if errors.max() > _H_TOLERANCE:
        raise InputError(
            f"The Boltzmann code's H(z) differs by {errors.max():.1%} from that of its matter "
            "and dark energy today. It has something that we do not model, such as decaying or "
            "interacting matter."
        )


def refuse_second_feedback(cosmo: Cosmology) -> None:
    """Raise if a response must not be applied, as the host's nonlinear spectrum has baryons."""
    if cosmo.linear is not None and cosmo.linear.has_baryons:
        raise InputError(
            "The table's nonlinear spectrum has baryons, so a response would count them twice. "
            "Pass baryons=None, or a gravity-only spectrum."
        )
