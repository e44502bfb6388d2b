"""The priors that lensing surveys publish with, over which the models are tested."""

from collections.abc import Mapping

import numpy as np

from emulator_core.cosmology.parameters import NEUTRINO_MASS_PER_DENSITY, SPECIES

#: The ends of each uniform prior. omega_c and omega_b are Omega h^2.
Box = Mapping[str, tuple[float, float]]

DES: Box = {
    "Omega_m": (0.1, 0.9),
    "Omega_b": (0.03, 0.07),
    "A_s": (0.5e-9, 5e-9),
    "h": (0.55, 0.91),
    "n_s": (0.87, 1.07),
    "m_nu": (0.0, 0.6),
    "w0": (-2.0, -1 / 3),
    SPECIES: (3, 3),
}
KIDS: Box = {
    "omega_c": (0.051, 0.255),
    "omega_b": (0.019, 0.026),
    "S8": (0.1, 1.3),
    "h": (0.64, 0.82),
    "n_s": (0.84, 1.1),
    "m_nu": (0.06, 0.06),
}
#: Only the part with w0 + wa < 0 counts.
DARK_ENERGY: Box = {"w0": (-2.0, 0.0), "wa": (-3.0, 2.0)}
PUBLISHED: Mapping[str, Box] = {
    "DES": DES,
    "KiDS": KIDS,
    "DES, w0-wa": {**DES, **DARK_ENERGY},
    "KiDS, w0-wa": {**KIDS, **DARK_ENERGY},
}


def as_arguments(point: Mapping[str, float]) -> dict[str, float]:
    """A point of one of these priors as the arguments of `cosmology_from`."""
    values = dict(point)
    if "omega_c" in values:
        cold, baryons = values.pop("omega_c"), values.pop("omega_b")
        matter = cold + baryons + values["m_nu"] / NEUTRINO_MASS_PER_DENSITY
        values |= {"Omega_m": matter / values["h"] ** 2, "Omega_b": baryons / values["h"] ** 2}
    return values


def draw(box: Box, count: int, seed: int = 0) -> list[dict[str, float]]:
    """Points drawn evenly from the part of ``box`` with w0 + wa < 0; see `as_arguments`."""
    rng, points = np.random.default_rng(seed), list[dict[str, float]]()
    while len(points) < count:
        point = {name: float(rng.uniform(*ends)) for name, ends in box.items()}
        if point.get("w0", -1) + point.get("wa", 0) < 0:
            points.append(as_arguments(point))
    return points
