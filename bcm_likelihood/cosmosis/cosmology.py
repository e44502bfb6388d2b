"""The embedded cosmology, in place of a Boltzmann module."""

from typing import Any

import numpy as np

from bcm_likelihood.cosmosis import blocks
from bcm_likelihood.cosmosis.module import Module, entry_points, read_options
from emulator_core import InputError, MatterSpectra

_DEFAULTS = {"spectra": True, "zmax": 3.0, "nz": 61, "kmin": 1e-4, "kmax": 50.0, "nk": 400}


class EmbeddedCosmology(Module):
    """Writes all three amplitudes and, with ``spectra``, distances, growth and P(k)."""

    def __init__(self, options: Any) -> None:
        super().__init__()
        given = read_options(options, _DEFAULTS)
        if (
            min(given["nz"], given["nk"]) < 4
            or given["nz"] * given["nk"] > 1e7
            or not 0 < given["kmin"] < given["kmax"]
        ):
            raise InputError(
                "The grid needs 0 < kmin < kmax, nz and nk of 4 or more, and nz nk <= 1e7"
            )
        self._spectra, self._read = given["spectra"], blocks.CosmologyReader()
        self._z = np.linspace(0, given["zmax"], given["nz"])
        self._k = np.geomspace(given["kmin"], given["kmax"], given["nk"])

    def run(self, block: Any) -> None:
        """Fill the standard library's sections."""
        if block.has_section(blocks.LINEAR):
            raise InputError(f"An earlier module has written {blocks.LINEAR}; use it or this one")
        cosmo = self._read(block)
        block[blocks.OURS, "embedded"] = True
        block[blocks.COSMOLOGY, "sigma_8"] = float(cosmo.sigma8)
        block[blocks.COSMOLOGY, "s_8"] = float(cosmo.S8)
        if not self._spectra:
            return
        matter, z, k = MatterSpectra(cosmo), self._z, self._k
        block[blocks.COSMOLOGY, "a_s"] = float(matter.A_s)
        for name, power in [(blocks.LINEAR, matter.linear_power), (blocks.NONLINEAR, matter.power)]:
            block.put_grid(name, "z", z, "k_h", k, "p_k", np.array([power(k, x) for x in z]))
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
