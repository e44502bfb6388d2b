"""The slow step, with the linear spectrum and the distances of CAMB or CLASS."""

from contextlib import suppress
from typing import Any

import numpy as np
from scipy.interpolate import CubicSpline

from bcm_likelihood.cobaya.boltzmann import REQUIREMENT, Boltzmann
from bcm_likelihood.cobaya.gravity import GravityBase
from bcm_likelihood.priors import Values, limited_quantities
from emulator_core import Cosmology, InputError, LinearTable, OutOfRangeError, cosmology_from
from emulator_core.checks import Limit
from emulator_core.cosmology.grids import Z_MAX
from emulator_core.cosmology.linear import parameter_limits
from emulator_core.cosmology.parameters import NEUTRINO_MASS_PER_DENSITY

_TODAY = ("Hubble", "Omega_b", "Omega_cdm", "Omega_nu_massive")
_DISTANCES = ("comoving_radial_distance", "angular_diameter_distance")
#: CAMB's and CLASS's names, which tell the range of the prior without running either.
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
    "Omega_b": ("Omega_b",),
    "Omega_c": ("Omega_cdm",),
    "Omega_m": ("Omega_m",),
}


def _from_inputs(values: Values) -> Values:
    """Our parameters from a Boltzmann code's. Raises `KeyError` if they do not follow."""
    given = {ours: values[x] for ours, names in _NAMES.items() for x in names if x in values}
    h = given["h"] if "h" in given else given["H0"] / 100
    shares = {f"O{x[1:]}": given[x] / h**2 for x in ("omega_b", "omega_c") if x in given} | given
    neutrinos = given.get("m_nu", 0) / NEUTRINO_MASS_PER_DENSITY / h**2
    total = shares.get("Omega_m") or shares["Omega_b"] + shares["Omega_c"] + neutrinos
    point: dict[str, Any] = {
        x: given[x] for x in ("n_s", "w0", "wa", "m_nu", "sigma8", "A_s") if x in given
    }
    point |= {"h": h, "Omega_b": shares["Omega_b"], "Omega_m": total}
    point = {"n_s": 0.96} | point
    # Where the embedded spectrum cannot tell the amplitude, it is checked point by point instead.
    if point.keys() & {"sigma8", "A_s"}:
        with suppress(OutOfRangeError):
            return limited_quantities(cosmology_from(**point))
    return point | {"Omega_cold": total - neutrinos}


class BoltzmannGravity(GravityBase):
    """Has no parameters of its own: they are the Boltzmann code's."""

    k_max: float
    z_max: float | None

    def get_requirements(self) -> dict[str, Any]:
        """See `Boltzmann`."""
        return REQUIREMENT

    def get_can_provide_params(self) -> list[str]:
        """The derived parameters."""
        return ["S8", "sigma8_cold"]

    def initialize_with_provider(self, provider: Any) -> None:
        """Ask for the linear spectrum as far as the lenses reach."""
        super().initialize_with_provider(provider)
        needed = [model.z_max for model in self._models.values()] + [self.z_max or 0]
        self._z = np.expm1(np.linspace(0, np.log1p(max(needed) or Z_MAX), 16))
        self._z[-1] = max(needed) or Z_MAX
        linear = {"z": self._z, "k_max": self.k_max, "nonlinear": False}
        request: dict[str, Any] = {"Pk_grid": linear}
        request |= {name: {"z": self._z} for name in _DISTANCES} | {x: {"z": [0.0]} for x in _TODAY}
        with self.setting_up():
            self._link = Boltzmann(provider, [request])
        self.check_cosmological_prior(parameter_limits(tabulated=True))

    def check_cosmological_prior(self, limits: tuple[Limit, ...]) -> None:
        """`check_prior`, as far as it can be told from the Boltzmann code's inputs."""
        known = {name for names in _NAMES.values() for name in names}
        inputs = known & set(self.provider.model.parameterization.input_params())
        try:
            self.check_prior(inputs, limits, _from_inputs)
        except KeyError as error:
            self.refuse_truncation(f"that cannot be ruled out, as {error} is not among the inputs")

    def cosmology(self, values: Values) -> Cosmology:
        """The Boltzmann code's current cosmology, in h-units."""
        code = self._link.code
        hubble, baryons, dark, neutrinos = (getattr(code, f"get_{x}")(0.0).item() for x in _TODAY)
        chi, angular = (getattr(code, f"get_{name}")(self._z) for name in _DISTANCES)
        if abs(angular[-1] * (1 + self._z[-1]) / chi[-1] - 1) > 1e-5:
            raise InputError("The Boltzmann code's universe is curved, and ours must be flat")
        n_s, w0, wa = (self._link.setting(*_NAMES[name]) for name in ("n_s", "w0", "wa"))
        if n_s is None:
            raise InputError("BiHalofit needs the spectral index; give ns (CAMB) or n_s (CLASS)")
        h, (k, z, power) = hubble / 100, code.get_Pk_grid(nonlinear=False)
        # CLASS returns redshifts of its own, and in descending order.
        order = np.argsort(z)
        power = np.exp(CubicSpline(np.log1p(z[order]), np.log(power[order]))(np.log1p(self._z)))
        return Cosmology(
            Omega_m=baryons + dark + neutrinos,
            Omega_b=baryons,
            h=h,
            n_s=n_s,
            m_nu=neutrinos * h**2 * NEUTRINO_MASS_PER_DENSITY,
            w0=-1.0 if w0 is None else w0,
            wa=wa or 0.0,
            linear=LinearTable(k / h, self._z, power * h**3, chi=chi * h),
        )
