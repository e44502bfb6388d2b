"""Evaluates the public N-body emulators. It runs in an interpreter that need not have this package.

Usage: python nbody_job.py REQUEST.npz RESULT.npz

All three have total matter, h-units, A_s at 0.05 / Mpc, and an Omega_m that includes neutrinos.
"""

import sys
from collections.abc import Mapping

import numpy as np
from numpy.typing import NDArray
from scipy.interpolate import CubicSpline
from tqdm import tqdm

Floats = NDArray[np.float64]
Point = Mapping[str, float]
#: ln(P / P_linear) and ln P_linear as [z, k], with NaN for what an emulator does not have.
Spectra = tuple[Floats, Floats]


def _ln_at(k: Floats, known: Floats, values: Floats) -> Floats:
    spline = CubicSpline(np.log(known), np.log(values), axis=1, extrapolate=False)
    return np.asarray(spline(np.log(k)), float)


class Emulators:
    """Each method gives one emulator's `Spectra`, or None for a point outside its range."""

    def __init__(self, k: Floats, z: Floats, goku_range: Mapping[str, Floats]) -> None:
        from dark_emulator2 import DarkEmulator2
        from euclidemu2 import PyEuclidEmulator
        from gokunemu import MatterPowerEmulator

        self._k, self._z, self._goku_range = k, z, goku_range
        self._goku, self._dark = MatterPowerEmulator(), DarkEmulator2()
        self._euclid = PyEuclidEmulator()

    def _dark_parameters(self, point: Point) -> dict[str, float]:
        names = {
            "Omega_m": "Omega_m",
            "h0": "h",
            "ns": "n_s",
            "Mnu": "m_nu",
            "w0": "w0",
            "wa": "wa",
        }
        amplitude = {"sigma8": point["sigma8"]} if "sigma8" in point else {"As": point["A_s"]}
        derived = {"omega_b": point["Omega_b"] * point["h"] ** 2, "Omega_k": 0.0}
        return {theirs: point[ours] for theirs, ours in names.items()} | derived | amplitude

    def amplitude(self, point: Point) -> float:
        """A_s. Dark Emulator 2 converts a sigma8."""
        if "A_s" in point:
            return point["A_s"]
        return float(self._dark.get_As(self._dark_parameters(point)))

    def dark(self, point: Point) -> Spectra | None:
        """Dark Emulator 2. Past the Nyquist frequency of its particles it shows shot noise."""
        given = self._dark_parameters(point)
        if not self._dark.is_in_support(given):
            return None
        given = self._dark.param.set_param(given)
        given["sigma8"] = float(self._dark.get_sigma8(given) if "As" in given else given["sigma8"])
        if not 0.6 <= given["sigma8"] * (given["Omega_m"] / 0.3) ** 0.5 <= 0.95:
            return None
        k, power = self._dark.get_pk(given, self._z, pk_type="total")
        if not (power > 0).all():  # Its splines overshoot where baryons are most of the matter.
            return None
        linear = _ln_at(self._k, *self._dark.get_lin_pk(given, self._z, pk_type="total"))
        return _ln_at(self._k, k, power) - linear, linear

    def goku(self, point: Point) -> Spectra | None:
        """GokuNEmu, which does not check its own range."""
        given = {**point, "A_s": self.amplitude(point)}
        if not all(low <= given[name] <= high for name, (low, high) in self._goku_range.items()):
            return None
        order = ("Omega_m", "Omega_b", "h", "A_s", "n_s", "w0", "wa", "m_nu")
        row = np.array([*(given[name] for name in order), 3.044, 0.0])  # Then N_eff and the running
        k, [power] = self._goku.get_matter_power(row, redshifts=self._z)
        k_linear, [linear] = self._goku.get_matter_power_lin(row, redshifts=self._z)
        boost = power / np.exp(_ln_at(k, k_linear, linear))
        return _ln_at(self._k, k, boost), _ln_at(self._k, k_linear, linear)

    def euclid(self, point: Point) -> Spectra | None:
        """EuclidEmulator2, which has no linear spectrum."""
        try:
            k, boosts = self._euclid.get_boost({**point, "A_s": self.amplitude(point)}, self._z)
        except ValueError:
            return None
        boost = _ln_at(self._k, k, np.array([boosts[index] for index in range(self._z.size)]))
        return boost, np.full_like(boost, np.nan)


def main(request: str, result: str) -> None:
    """Write ``spectra[point, emulator, boost or linear, z, k]`` and each point's A_s."""
    given = np.load(request)
    names, k, z = given["names"].tolist(), given["k"], given["z"]
    goku_range = dict(zip(given["goku_names"].tolist(), given["goku_range"], strict=True))
    emulators = Emulators(k, z, goku_range)
    points = [dict(zip(names, row, strict=True)) for row in given["points"].tolist()]
    spectra = np.full((len(points), given["emulators"].size, 2, z.size, k.size), np.nan, np.float32)
    for row, point in zip(
        spectra, tqdm(points, desc="N-body emulators", mininterval=5), strict=True
    ):
        for index, name in enumerate(given["emulators"]):
            if (found := getattr(emulators, name)(point)) is not None:
                row[index] = found
    np.savez(result, spectra=spectra, A_s=[emulators.amplitude(point) for point in points])


if __name__ == "__main__":
    main(*sys.argv[1:])
