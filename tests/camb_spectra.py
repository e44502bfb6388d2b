"""CAMB's linear spectrum and its HMcode-2020, and draws from the priors of surveys."""

import numpy as np

from emulator_core import Cosmology, LinearTable, cosmology_from
from emulator_core.cosmology.parameters import SPECIES
from emulator_core.cosmology.published_priors import PUBLISHED, draw

#: Where HMcode is compared; the redshifts lie between the nodes of its tables too.
K = np.geomspace(1e-3, 20, 120)
Z = np.array([0, 0.12, 0.4, 0.75, 1.2, 1.7, 2.3, 3])
_TABLE_Z = np.union1d(Z, [0.25, 0.55, 1, 2, 2.65, 3.5, 4.2, 5])
_TABLE_K = np.exp(np.r_[-9.2:-4.6:0.1, -4.6:0:0.025, 0:5.01:0.1])


def draws(prior, count, seed=0):
    """Points of a published prior, with one massive neutrino and three in turn."""
    points = draw(PUBLISHED[prior], count, seed)
    return [{"w0": -1.0, "wa": 0.0, **x, SPECIES: (1, 3)[i % 2]} for i, x in enumerate(points)]


def wide_cosmologies(count=25):
    """Draws from every published prior, and the weakest and the strongest field in them."""
    corner = {"Omega_b": 0.07, "h": 0.55, "n_s": 0.87, "m_nu": 0.6, "w0": -1e-3, "A_s": 0.5e-9}
    other = {"Omega_b": 0.03, "h": 0.91, "n_s": 1.07, "w0": -2, "wa": -3, "A_s": 5e-9}
    points = [x for prior in PUBLISHED for x in draws(prior, count)]
    points += [corner | {"Omega_m": 0.1}, other | {"Omega_m": 0.9}]
    return [cosmology_from(**point | {SPECIES: 1}) for point in points]


class Camb:
    """One run. ``cosmo`` is the same cosmology with CAMB's linear spectrum as its table."""

    def __init__(self, point):
        import camb

        h, amplitude = point["h"], point.get("A_s", 2e-9)
        settings = camb.CAMBparams(WantCls=False, Want_CMB=False, DoLensing=False)
        settings.set_cosmology(
            H0=100 * h,
            ombh2=point["Omega_b"] * h**2,
            mnu=point["m_nu"],
            num_massive_neutrinos=point["num_massive_neutrinos"],
        )
        settings.omch2 = (point["Omega_m"] - point["Omega_b"]) * h**2 - settings.omnuh2
        settings.set_dark_energy(w=point["w0"], wa=point["wa"], dark_energy_model="ppf")
        settings.InitPower.set_params(As=amplitude, ns=point["n_s"])
        settings.set_matter_power(_TABLE_Z[::-1], 150 * h, nonlinear=True, silent=True)
        self._results = camb.get_transfer_functions(settings)
        self._results.calc_power_spectra()
        if "S8" in point:
            ratio = point["S8"] * (0.3 / point["Omega_m"]) ** 0.5 / self._results.get_sigma8_0()
            self._results.Params.InitPower.set_params(As=amplitude * ratio**2, ns=point["n_s"])
            self._results.calc_power_spectra()
        linear = self._results.get_matter_power_interpolator(nonlinear=False)
        self.table = (_TABLE_K, _TABLE_Z, linear.P(_TABLE_Z, _TABLE_K))
        self.parameters = {name: x for name, x in point.items() if name not in ("A_s", "S8")}
        self.cosmo = Cosmology(**self.parameters, linear=LinearTable(*self.table))

    def hmcode(self, log_T_agn=None):
        """P[z, k] on `Z` and `K`, without feedback or with it."""
        version = "mead2020" if log_T_agn is None else "mead2020_feedback"
        self._results.Params.NonLinearModel.set_params(version, HMCode_logT_AGN=log_T_agn or 7.8)
        self._results.calc_power_spectra()
        return self._results.get_matter_power_interpolator().P(Z, K)
