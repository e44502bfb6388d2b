"""The slow step, with the linear spectrum and the distances of CAMB or CLASS."""

from collections.abc import Mapping
from contextlib import suppress
from typing import ClassVar

import numpy as np
from cobaya.theory import Provider
from scipy.interpolate import CubicSpline

from bcm_likelihood.cobaya.boltzmann import REQUIREMENT, Boltzmann
from bcm_likelihood.cobaya.gravity import GravityBase
from bcm_likelihood.inference.priors import Values, limited_quantities
from bcm_likelihood.settings.cobaya import BoltzmannOptions
from emulator_core import Cosmology, InputError, LinearTable, OutOfRangeError, cosmology_from
from emulator_core._jax.checks import Limit
from emulator_core.cosmology.grids import Z_MAX
from emulator_core.cosmology.host import dark_energy_of, refuse_other_expansion
from emulator_core.cosmology.parameters import NEUTRINO_MASS_PER_DENSITY

_BACKGROUND = ("comoving_radial_distance", "angular_diameter_distance", "Hubble")
#: CAMB's and CLASS's names, which tell the range of the prior without running either. The model
#: itself takes nothing from them.
_NAMES = {
    "n_s": ("ns", "n_s"),
    "w0": ("w", "w0_fld"),
    "wa": ("wa", "wa_fld"),
    "m_nu": ("mnu", "m_ncdm"),
    "sigma8": ("sigma8",),
    "A_s": ("As", "A_s"),
    "H0": ("H0",),
    "h": ("h",),
    "omega_b": ("ombh2", "omega_b"),
    "omega_c": ("omch2", "omega_cdm"),
    "omega_m": ("omega_m",),
    "Omega_b": ("Omega_b",),
    "Omega_c": ("Omega_cdm",),
    "Omega_m": ("Omega_m",),
}


def _from_inputs(values: Values) -> dict[str, float]:
    """Those of our parameters that follow from a Boltzmann code's, without running it."""
    given = {ours: values[x] for ours, names in _NAMES.items() for x in names if x in values}
    # CLASS takes several neutrinos' masses as one string.
    given = {name: sum(map(float, str(value).split(","))) for name, value in given.items()}
    point: dict[str, float] = {
        x: given[x] for x in ("n_s", "w0", "wa", "m_nu", "sigma8", "A_s") if x in given
    }
    if not given.keys() & {"h", "H0"}:
        return point
    point["h"] = h = given["h"] if "h" in given else given["H0"] / 100
    shares = {f"O{x[1:]}": given[x] / h**2 for x in given if x.startswith("omega")} | given
    neutrinos = given.get("m_nu", 0) / NEUTRINO_MASS_PER_DENSITY / h**2
    if shares.keys() >= {"Omega_b", "Omega_c"}:
        shares.setdefault("Omega_m", shares["Omega_b"] + shares["Omega_c"] + neutrinos)
    return point | {x: shares[x] for x in ("Omega_b", "Omega_m") if x in shares}


def _limited(point: dict[str, float]) -> Values:
    """With the amplitudes, where the embedded spectrum can tell them."""
    if not point.keys() >= {"h", "Omega_b", "Omega_m"}:
        return point
    if point.keys() & {"sigma8", "A_s"}:
        with suppress(OutOfRangeError):
            return limited_quantities(cosmology_from(**{"n_s": 0.96} | point))
    neutrinos = point.get("m_nu", 0) / NEUTRINO_MASS_PER_DENSITY / point["h"] ** 2
    return point | {"Omega_cold": point["Omega_m"] - neutrinos}


class BoltzmannGravity(GravityBase[BoltzmannOptions]):
    """Has no parameters of its own: they are the Boltzmann code's."""

    _options = BoltzmannOptions
    _own: ClassVar[Mapping[str, object]] = {"speed": 400}

    def get_requirements(self) -> Mapping[str, object]:
        """See `Boltzmann`."""
        return REQUIREMENT

    def get_can_provide_params(self) -> list[str]:
        """The derived parameters."""
        return ["S8", "sigma8_cold"]

    def initialize_with_provider(self, provider: Provider) -> None:
        """Ask for the linear spectrum as far as the lenses reach."""
        super().initialize_with_provider(provider)
        needed = [model.z_max for model in self._models.values()] + [self.settings.z_max or 0]
        self._z = np.expm1(np.linspace(0, np.log1p(max(needed) or Z_MAX), 16))
        self._z[-1] = max(needed) or Z_MAX
        linear = {"z": self._z, "k_max": self.settings.k_max, "nonlinear": False}
        request = {"Pk_grid": linear} | {name: {"z": self._z} for name in _BACKGROUND}
        with self.setting_up():
            self._link = Boltzmann(provider, [request])
            self._link.refuse_unused_nonlinear_model()
        self._link.request_contents()
        self.check_cosmological_prior(self.limits(tabulated=True))
        named = dict.fromkeys([*self._link.inputs.values(), *self._link.extra], 1.0)
        if unknown := [x for x in ("h", "Omega_b", "Omega_m") if x not in _from_inputs(named)]:
            self.log.warning(
                "The range of %s cannot be checked before the run, as only the Boltzmann code can "
                "tell it from the parameters, such as theta. Points outside the model's range are "
                "rejected, and the first of each kind is logged.",
                ", ".join(unknown),
            )

    def check_cosmological_prior(self, limits: tuple[Limit, ...]) -> None:
        """`check_prior`, as far as it can be told from the Boltzmann code's inputs."""
        link = Boltzmann(self.provider, [])
        known = {name for names in _NAMES.values() for name in names}
        inputs = {name: own for name, own in link.inputs.items() if own in known}

        def convert(values: Values) -> Values:
            return _limited(_from_inputs(link.extra | {inputs[x]: y for x, y in values.items()}))

        self.check_prior(inputs, limits, convert)

    def cosmology(self, values: Values) -> Cosmology:
        """The Boltzmann code's current cosmology, in h-units."""
        code, contents = self._link.code, self._link.contents(self._z)
        chi, angular, hubble = (getattr(code, f"get_{name}")(self._z) for name in _BACKGROUND)
        if abs(angular[-1] * (1 + self._z[-1]) / chi[-1] - 1) > 1e-5:
            raise InputError("The Boltzmann code's universe is curved, and ours must be flat")
        h = float(hubble[0]) / 100
        k, z, power = code.get_Pk_grid(nonlinear=False)
        # CLASS returns redshifts of its own, and in descending order.
        order = np.argsort(z)
        power = np.exp(CubicSpline(np.log1p(z[order]), np.log(power[order]))(np.log1p(self._z)))
        w0, wa = dark_energy_of(self._z, contents.w)
        cosmo = Cosmology(
            Omega_m=contents.Omega_m,
            Omega_b=contents.Omega_b,
            h=h,
            n_s=contents.n_s,
            m_nu=contents.Omega_nu * h**2 * NEUTRINO_MASS_PER_DENSITY,
            w0=w0,
            wa=wa,
            linear=LinearTable(k / h, self._z, power * h**3, chi=chi * h),
        )
        refuse_other_expansion(cosmo, self._z, hubble / hubble[0])
        return cosmo
