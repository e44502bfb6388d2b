"""The embedded cosmology, in place of a Boltzmann module."""

from typing import TYPE_CHECKING

import numpy as np

from bcm_likelihood.cosmosis import blocks
from bcm_likelihood.cosmosis.module import Physics, entry_points
from bcm_likelihood.cosmosis.universe import EMBEDDED, SIGNATURE, signature
from bcm_likelihood.settings.cosmosis import CosmologyModule
from emulator_core import InputError, MatterSpectra
from emulator_core.gravity.loading import load_gravity

if TYPE_CHECKING:
    from bcm_likelihood.cosmosis.blocks import DataBlock

_USUAL_KEYS = {
    "h0": "h",
    "omega_m": "Omega_m",
    "omega_b": "Omega_b",
    "mnu": "m_nu",
    "n_s": "n_s",
    "w": "w0",
    "wa": "wa",
    "sigma_8": "sigma8",
    "s_8": "S8",
}


class EmbeddedCosmology(Physics):
    """Writes the usual cosmological keys and, with ``spectra``, distances, growth and P(k)."""

    writes_power = True

    def __init__(self, options: "DataBlock") -> None:
        super().__init__(options)
        given = self.read_options(CosmologyModule)
        self._spectra = given.spectra
        self._gravity = given.gravity
        if load_gravity(given.gravity).reads_table:
            raise InputError(f"[{self.pipeline.name}] writes P(k), so its gravity cannot be host")
        self._z = np.linspace(0, given.zmax, given.nz)
        self._k = np.geomspace(given.kmin, given.kmax, given.nk)
        self.depend_on(given, None, load_gravity(given.gravity).limits if given.spectra else ())

    def with_gravity(self, given: dict[str, object]) -> dict[str, object]:
        """A choice that was made for the whole run is passed over where it does not apply."""
        inherited = "gravity" in given and "gravity" in self.pipeline.inherited
        if inherited and (
            given.get("spectra") is False
            or load_gravity(self.stated_gravity()[self.pipeline.name]).reads_table
        ):
            given = {name: value for name, value in given.items() if name != "gravity"}
        return given if given.get("spectra") is False else super().with_gravity(given)

    def run(self, block: "DataBlock") -> None:
        """Fill the standard library's sections."""
        if block.has_section(blocks.LINEAR):
            raise InputError(f"An earlier module has written {blocks.LINEAR}; use it or this one")
        cosmo = self.read_cosmology(block)
        block[EMBEDDED] = True
        for key, name in _USUAL_KEYS.items():
            if not block.has_value(blocks.COSMOLOGY, key):
                block[blocks.COSMOLOGY, key] = float(getattr(cosmo, name))
        for key, count in cosmo.choices().items():
            if not block.has_value(blocks.COSMOLOGY, key):
                block[blocks.COSMOLOGY, key] = count
        if not self._spectra:
            self.mark(block, False)
            return
        matter = MatterSpectra(cosmo, gravity=self._gravity)
        z, k = self._z, self._k
        block[blocks.COSMOLOGY, "a_s"] = float(matter.A_s)
        for name, power in [(blocks.LINEAR, matter.linear_power), (blocks.NONLINEAR, matter.power)]:
            block.put_grid(name, "z", z, "k_h", k, "p_k", np.array([power(k, x) for x in z]))
        self.mark(block, matter.extrapolated(z))
        block[SIGNATURE] = signature(block, k[0], k[-1])
        chi, rate = matter.comoving_distance(z) / cosmo.h, matter.hubble_rate(z) * cosmo.h
        growth, f = matter.growth(z), matter.growth_rate(z)
        sections = {
            "distances": {
                "d_c": chi,
                "d_m": chi,
                "d_a": chi / (1 + z),
                "d_l": chi * (1 + z),
                "h": rate,
            },
            "growth_parameters": {
                "d_z": growth,
                "f_z": f,
                "sigma_8": growth * cosmo.sigma8,
                "fsigma_8": f * growth * cosmo.sigma8,
            },
        }
        for name, columns in sections.items():
            for key, values in ({"z": z, "a": 1 / (1 + z)} | columns).items():
                block[name, key] = values


setup, execute = entry_points(EmbeddedCosmology)
