"""The matter bispectrum on a list of triangles."""

from itertools import combinations_with_replacement
from typing import TYPE_CHECKING

import numpy as np

from bcm_likelihood.cosmosis.module import Physics, entry_points
from bcm_likelihood.cosmosis.nuisance import read_baryons
from bcm_likelihood.settings.cosmosis import BispectrumModule
from emulator_core import InputError, MatterSpectra, load_response
from emulator_core._jax.arrays import ascending
from emulator_core.gravity.loading import load_gravity
from emulator_core.options import SpectraOptions

if TYPE_CHECKING:
    from bcm_likelihood.cosmosis.blocks import DataBlock


class Bispectrum(Physics):
    """Writes ``b_k[z, triangle]`` in (Mpc/h)^6 for all closed triangles of a logarithmic grid."""

    def __init__(self, options: "DataBlock") -> None:
        super().__init__(options)
        given = self.read_options(BispectrumModule)
        grid = np.geomspace(given.kmin, given.kmax, given.nk)
        sides = np.array(list(combinations_with_replacement(grid, 3)))
        self._sides = np.ascontiguousarray(sides[sides[:, 2] <= sides[:, 0] + sides[:, 1]].T)
        self._z = ascending("z", given.z)
        self._section = given.output_section
        self._response = response = load_response(given.response) if given.baryons else None
        if response is not None:
            response.require("R")
            if self._z[-1] > response.redshifts.high and not given.hold:
                raise InputError(f"{response.redshifts.complaint(self._z[-1])}; see beyond_range")
        self._spectra = given.part(SpectraOptions) | ({"response": response} if response else {})
        self.depend_on(given, response, load_gravity(given.gravity).limits)
        self.take_host(given, with_bispectrum=True)
        model = f"B of {given.gravity}" + (f" times R of {response.name}" if response else "")
        self.say(f"{self._section} is {model}, on {self._sides.shape[1]} triangles")

    def run(self, block: "DataBlock") -> None:
        """Also writes z, k1_h <= k2_h <= k3_h, b_k_gravity_only and the ratio r_k."""
        cosmo, response = self.read_cosmology(block), self._response
        k1, k2, k3 = self._sides
        baryons = None if response is None else read_baryons(block, response)
        matter = MatterSpectra(cosmo, baryons, **self._spectra)
        gravity, factor = matter.factors(self._z[:, None], k1=k1, k2=k2, k3=k3)
        self.mark(block, matter.extrapolated(self._z, 3))
        ratio = factor * np.ones_like(gravity)
        if response is not None:
            block[self._section, "baryon_response"] = response.name
        results = {"z": self._z, "b_k": gravity * ratio, "b_k_gravity_only": gravity, "r_k": ratio}
        for key, values in (results | {"k1_h": k1, "k2_h": k2, "k3_h": k3}).items():
            block[self._section, key] = values


setup, execute = entry_points(Bispectrum)
