"""Latin hypercubes of halo-model evaluations, on which the `halo` response is trained."""

from collections.abc import Mapping
from typing import NamedTuple

import jax
import numpy as np
from scipy.stats import qmc
from tqdm import tqdm

from emulator_core.arrays import Array, Floats
from emulator_core.baryons.halo_model import halo_model_response
from emulator_core.baryons.parameters import PAPER_BARYON_BOX, Baryons
from emulator_core.cosmology.grids import Z_MAX
from emulator_core.cosmology.parameters import Cosmology
from emulator_core.execution import run
from emulator_core.triangles import Sides

K_MAX = 50.0
Box = Mapping[str, tuple[float, float]]

_EVERYWHERE = {**PAPER_BARYON_BOX, "a": (1 / (1 + Z_MAX), 1.0)}
#: The paper's Table 2, continued to z = 5.
PAPER_BOX = _EVERYWHERE | {
    "Omega_cold": (0.23, 0.40),
    "Omega_b": (0.04, 0.06),
    "sigma8_cold": (0.73, 0.90),
}
#: Holds Omega_m 0.1-0.6 and sigma8 0.5-1.5 for neutrinos of up to 0.6 eV.
WIDE_BOX = _EVERYWHERE | {
    "Omega_cold": (0.078, 0.6),
    "Omega_b": (0.03, 0.07),
    "sigma8_cold": (0.5, 1.8),
}

_WAVENUMBERS, _TRIANGLES, _BLOCK = 32, 48, 100


class Nodes(NamedTuple):
    """Parameters as [node, 1]; wavenumbers in h/Mpc, S and R as [node, sample]."""

    point: dict[str, Floats]
    k: Floats
    sides: tuple[Floats, Floats, Floats]
    power: Floats
    bispectrum: Floats


def _triangles(longest: Floats, rng: np.random.Generator) -> tuple[Floats, Floats, Floats]:
    """Random shapes: half with the shortest side even in k, half even in ln k down to 0.002."""
    unit = 1 - rng.random(longest.shape)
    shortest = np.where(rng.random(longest.shape) < 0.5, unit, (0.002 / longest) ** unit) * longest
    # Shapes that overshoot pile up on the flat and isosceles edges, which need the samples.
    flatness = np.clip(rng.uniform(-0.05, 1.05, longest.shape), 0, 1)
    return longest, longest - flatness * np.minimum(shortest, longest - shortest), shortest


@jax.jit
@jax.vmap
def _evaluate(point: Mapping[str, Array], k: Array, sides: Sides) -> tuple[jax.Array, jax.Array]:
    # As in the paper, h and n_s stay those of its simulation.
    cosmo = Cosmology(
        Omega_m=point["Omega_cold"],
        Omega_b=point["Omega_b"],
        sigma8=point["sigma8_cold"],
        h=0.68,
        n_s=0.96,
    )
    baryons = Baryons(**{name: point[name] for name in PAPER_BARYON_BOX})
    return halo_model_response(k, sides, point["z"], cosmo, baryons)


def halo_nodes(box: Box, count: int, k_min: float, rng: np.random.Generator) -> Nodes:
    """Evaluate the halo model at ``count`` nodes, at random k (or longest sides) over ``k_min``."""
    unit = qmc.LatinHypercube(len(box), rng=rng).random(count)
    point = dict(zip(box, qmc.scale(unit, *zip(*box.values(), strict=True)).T, strict=True))
    point["z"] = 1 / point.pop("a") - 1

    def wavenumbers(samples: int) -> Floats:
        return K_MAX * (k_min / K_MAX) ** rng.random((count, samples))

    k, sides = wavenumbers(_WAVENUMBERS), _triangles(wavenumbers(_TRIANGLES), rng)
    blocks = [
        run(_evaluate, *jax.tree.map(lambda x, i=start: x[i : i + _BLOCK], (point, k, sides)))
        for start in tqdm(range(0, count, _BLOCK), desc="Halo model", unit="block", mininterval=2)
    ]
    power, bispectrum = (np.concatenate(parts) for parts in zip(*blocks, strict=True))
    return Nodes({name: x[:, None] for name, x in point.items()}, k, sides, power, bispectrum)
