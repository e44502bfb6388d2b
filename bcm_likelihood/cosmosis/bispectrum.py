"""The matter bispectrum on a list of triangles."""

from itertools import combinations_with_replacement
from typing import Any

import numpy as np

from bcm_likelihood.cosmosis import blocks
from bcm_likelihood.cosmosis.module import Module, entry_points, read_options
from emulator_core import InputError, MatterSpectra, load_response
from emulator_core.arrays import ascending

_DEFAULTS = {
    "response": "halo",
    "baryons": True,
    "z": 0.0,
    "kmin": 0.02,
    "kmax": 20.0,
    "nk": 20,
    "output_section": "matter_bispectrum_nl",
}
_MOST_SIDES = 200


class Bispectrum(Module):
    """Writes ``b_k[z, triangle]`` in (Mpc/h)^6 for all closed triangles of a logarithmic grid."""

    def __init__(self, options: Any) -> None:
        super().__init__()
        given = read_options(options, _DEFAULTS)
        if not (0 < given["nk"] <= _MOST_SIDES and 0 < given["kmin"] <= given["kmax"]):
            raise InputError(f"The grid needs 0 < kmin <= kmax, and nk from 1 to {_MOST_SIDES}")
        grid = np.geomspace(given["kmin"], given["kmax"], given["nk"])
        sides = np.array(list(combinations_with_replacement(grid, 3)))
        self._sides = np.ascontiguousarray(sides[sides[:, 2] <= sides[:, 0] + sides[:, 1]].T)
        self._z, self._section = ascending("z", given["z"]), given["output_section"]
        self._response = load_response(given["response"]) if given["baryons"] else None
        self._read = blocks.CosmologyReader()

    def run(self, block: Any) -> None:
        """Also writes z, k1_h <= k2_h <= k3_h, b_k_gravity_only and the ratio r_k."""
        cosmo, (k1, k2, k3) = self._read(block), self._sides
        points = k1, k2, k3, self._z[:, None]
        gravity = MatterSpectra(cosmo).bispectrum(*points)
        ratio: Any = np.ones_like(gravity)
        if self._response is not None:
            baryons = blocks.baryons_from(blocks.section(block, blocks.BARYONS), self._response)
            ratio = self._response.bispectrum(*points, cosmo, baryons)
            block[self._section, "baryon_response"] = self._response.name
        results = {"z": self._z, "b_k": gravity * ratio, "b_k_gravity_only": gravity, "r_k": ratio}
        for key, values in (results | {f"k{i}_h": k for i, k in enumerate(self._sides, 1)}).items():
            block[self._section, key] = values


setup, execute = entry_points(Bispectrum)
