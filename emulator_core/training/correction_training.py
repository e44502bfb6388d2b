"""From simulations' gravity-only P or B to a network for their ratio to a base model."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, fields, replace
from functools import partial
from pathlib import Path
from typing import Self

import numpy as np
from numpy.typing import NDArray
from tqdm import tqdm

from emulator_core._jax.arrays import Array, Floats
from emulator_core._jax.execution import run
from emulator_core._jax.numerics import gauss_legendre
from emulator_core.cosmology.parameters import Cosmology
from emulator_core.errors import InputError
from emulator_core.gravity.learned import OUTPUT, features, ratio, taper
from emulator_core.matter import MatterSpectra
from emulator_core.networks.network import Network
from emulator_core.networks.trainer import Recipe, percentiles, train
from emulator_core.training.simulated_spectra import COUNTS, SimulatedSpectra

#: The tolerance is in sigma of a row.
RECIPE = Recipe(hidden=(16, 16), steps=3000, batch=512, tolerance=3.0, rate=3e-3, optimiser="soap")
#: As shares of the spectrum: no row counts as better than the first, and none may be worse than
#: the second.
_ERROR_RANGE = {"P": (0.005, 0.2), "B": (0.01, 0.5)}
#: Small boxes scatter by less than these factors, and a missing h^3 or h^6 gives more.
_MOST_RATIO = {"P": 2.5, "B": 6.25}
#: How far from a suite's one value of a parameter the correction still counts as calibrated.
_MARGINS = {
    **{"Omega_m": 0.015, "Omega_b": 0.005, "sigma8": 0.03, "h": 0.03, "n_s": 0.02},
    **{"m_nu": 0.1, "w0": 0.05, "wa": 0.1},
}
#: The step of each input over which a correction changes by about 10%.
_STEPS = {"ln_k": 1, "ln_shortest_over_longest": 1, "ln_middle_over_longest": 0.3, "a": 0.3}
_FEWEST_ROWS, _ROWS_TO_SMOOTH = 8, 50_000


def _nodes(low: Floats, high: Floats, count: int) -> tuple[Floats, Floats]:
    """Gauss-Legendre nodes and weights on each (low, high), along a new first axis."""
    width = np.maximum(high - low, 0)
    x, weights = (np.multiply.outer(y, width) for y in gauss_legendre(0, 1, count))
    return low + x, weights


def _mean_over_middle(spectrum: Callable[..., Array], low: Floats, high: Floats) -> Floats:
    """A spectrum's mean over bins with the ends [side, bin], over its value at the mean sides.

    Modes are spread as k^2 dk, and closed triangles as k1 k2 k3 dk1 dk2 dk3.
    """
    if len(low) == 1:
        k, weights = _nodes(low[0], high[0], 8)
        sides, weights = [k], weights * k**2
    else:
        # Each side's range is that in which the following ones can close the triangle.
        a, first = _nodes(np.maximum(low[2], low[0] - high[1]), high[2], 3)
        b, second = _nodes(np.maximum(low[1], low[0] - a), np.minimum(high[1], high[0] + a), 4)
        c, third = _nodes(np.maximum(low[0], np.abs(a - b)), np.minimum(high[0], a + b), 3)
        sides = [x.reshape(-1, low.shape[1]) for x in np.broadcast_arrays(a, b, c)]
        weights = (first * second * third * a * b * c).reshape(sides[0].shape)
    if not weights.any(axis=0).all():
        raise InputError("The edges of a bin of B hold no closed triangle")
    middles = [np.average(x, axis=0, weights=weights) for x in sides]
    mean = np.average(spectrum(*sides), axis=0, weights=weights)
    return np.asarray(mean / spectrum(*middles))


def _gaussian_errors(columns: dict[str, Floats], waves: Floats, power: Floats) -> Floats:
    """sigma of P or B from the count of modes, given P with its shot noise at each side."""
    if len(waves) == 1:
        return power[0] * np.sqrt(2 / columns["n_modes"])
    equal_pairs = np.isclose(waves[1:], waves[:-1], rtol=1e-4).sum(axis=0)
    symmetry = np.array([1, 2, 6])[equal_pairs]
    variance = symmetry * columns["box_size"] ** 3 * power.prod(axis=0) / columns["n_triangles"]
    return np.sqrt(variance)


@dataclass(frozen=True)
class Ratios:
    """Simulated spectra over the base model's. Every array has the rows on its last axis.

    Attributes:
        waves: k or the descending sides in h/Mpc, as [side, row].
        z: The redshift.
        parameters: Those of `Cosmology.names`, as [parameter, row].
        node: The table's label of the simulation, or 0.
        values: The ratio.
        errors: Its statistical error, or 0 if the table gives none.
    """

    waves: Floats
    z: Floats
    parameters: Floats
    node: Floats
    values: Floats
    errors: Floats

    @property
    def symbol(self) -> str:
        """P or B."""
        return "P" if len(self.waves) == 1 else "B"

    @classmethod
    def of(cls, tables: Sequence[SimulatedSpectra], base: str) -> Self:
        """The rows of ``tables`` in which neither shot noise nor a few modes hide the spectrum.

        Raises:
            InputError: If they are too few, or so far from ``base`` that a unit must be wrong.
        """
        symbol = tables[0].symbol
        snapshots = [(table, *snapshot) for table in tables for snapshot in table.snapshots()]
        parts = [
            cls._of_snapshot(table, rows, MatterSpectra(cosmo, gravity=base), z)
            for table, cosmo, z, rows in tqdm(snapshots, f"{symbol} of {base}", delay=2)
        ]
        every = cls(
            *(np.concatenate([getattr(x, y.name) for x in parts], axis=-1) for y in fields(cls))
        )
        if len(every.z) < _FEWEST_ROWS:
            raise InputError(
                f"Only {len(every.z)} values of {symbol} are above the shot noise and have errors "
                f"within {_ERROR_RANGE[symbol][1]:.0%}; at least {_FEWEST_ROWS} are needed"
            )
        typical, most = np.median(every.values), _MOST_RATIO[symbol]
        if not 1 / most < typical < most:
            raise InputError(
                f"{symbol} is typically {typical:.3g} times that of {base}. It must be in powers "
                "of Mpc/h, with k in h/Mpc, and of the stated cosmology and redshift."
            )
        return every

    @classmethod
    def _of_snapshot(
        cls, table: SimulatedSpectra, rows: NDArray[np.intp], matter: MatterSpectra, z: float
    ) -> Self:
        symbol, waves = table.symbol, table.waves()[:, rows]
        columns = {name: column[rows] for name, column in table.columns.items()}
        spectrum = partial(matter.power if symbol == "P" else matter.bispectrum, z=z)
        expected = np.asarray(spectrum(*waves))
        if table.has_edges:
            ends = (table.waves(end)[:, rows] for end in ("_low", "_high"))
            expected = expected * _mean_over_middle(spectrum, *ends)
        power, noise = np.asarray(matter.power(waves, z)), columns.get("P_noise", 0.0)
        errors = columns.get("error", np.zeros(len(rows)))
        if "error" not in columns and COUNTS[symbol] in columns:
            errors = _gaussian_errors(columns, waves, power + noise)
        usable = (errors < _ERROR_RANGE[symbol][1] * expected) & (power[0] > noise)
        parameters = np.array(list(matter.cosmo.numbers().values()))
        return cls(
            waves,
            columns["z"],
            np.repeat(parameters[:, None], len(rows), axis=1),
            columns.get("node", np.zeros(len(rows))),
            columns[symbol] / expected,
            errors / expected,
        ).take(usable)

    def take(self, rows: NDArray[np.bool_]) -> Self:
        """Those ``rows``."""
        return type(self)(*(getattr(self, field.name)[..., rows] for field in fields(self)))

    def inputs(self) -> dict[str, Floats]:
        """The `features` of each row."""
        parameters = dict(zip(Cosmology.names(), self.parameters, strict=True))
        found = features(tuple(np.log(self.waves)), self.z, parameters)
        return {name: np.asarray(column) for name, column in found.items()}

    def held_out(self, share: float) -> tuple[str, NDArray[np.bool_]]:
        """What is held out, and its rows: simulations or redshifts, or rows if those are few."""
        keys = {
            "simulations": np.vstack([self.parameters, self.node]).T,
            "redshifts": self.z[:, None],
            "rows": np.arange(len(self.z))[:, None],
        }
        groups = {x: np.unique(y, axis=0, return_inverse=True)[1].ravel() for x, y in keys.items()}
        kind = next(name for name, group in groups.items() if group.max() >= 3)
        count = groups[kind].max() + 1
        # The first and the last redshift would test the hold, and not the network.
        choice = np.arange(1, count - 1) if kind == "redshifts" else np.arange(count)
        size = min(max(round(share * count), 1), count - 2)
        return kind, np.isin(groups[kind], np.random.default_rng(0).permutation(choice)[:size])

    def misfit(self, network: Network) -> Floats:
        """The simulation over the corrected model, minus 1."""
        return self.values / np.asarray(run(partial(ratio, network), self.inputs())) - 1


def _calibrated(ratios: Ratios) -> dict[str, tuple[float, float]]:
    """The range of each parameter, or `_MARGINS` about its middle if that is wider."""
    ranges = {}
    for name, column in zip(Cosmology.names(), ratios.parameters, strict=True):
        middle = (column.min() + column.max()) / 2
        reach = max(np.ptp(column) / 2 + 1e-9, _MARGINS[name])
        ranges[name] = float(middle - reach), float(middle + reach)
    return ranges


def _smoothed(inputs: dict[str, Floats], errors: Floats) -> dict[str, Floats]:
    """Copies [copy, row] of the rows, each scattered as far as half its error could hide.

    A network would otherwise follow the noise of the few modes on large scales.
    """
    copies = np.clip(_ROWS_TO_SMOOTH // len(errors), 1, 64) if errors.any() else 1
    rng, width = np.random.default_rng(0), np.minimum(errors / 0.1 / 2, 0.5)
    return {
        name: column + _STEPS.get(name, 0) * width * rng.normal(size=(copies, len(errors)))
        for name, column in inputs.items()
    }


def fit(ratios: Ratios, recipe: Recipe, checkpoint: Path | None = None) -> Network:
    """The network of `ratio`. The fit is linear in the simulation's values, so noise is no bias."""
    every = ratios.inputs()
    inputs = {x: column for x, column in every.items() if np.ptp(column) > 1e-6 or x == "ln_k"}
    bounds = {name: (float(column.min()), float(column.max())) for name, column in inputs.items()}
    fading = np.asarray(run(partial(taper, ln_k_first=bounds["ln_k"][0]), inputs["ln_k"]))
    scattered = _smoothed(inputs, ratios.errors)
    targets = np.broadcast_to((ratios.values - 1) / fading, scattered["ln_k"].shape)
    sensitivity = fading / np.hypot(ratios.errors, _ERROR_RANGE[ratios.symbol][0])
    quantity = f"({ratios.symbol} / base - 1) / taper"
    network = train(quantity, scattered, targets[..., None], recipe, sensitivity, checkpoint)
    outputs = np.asarray(run(network, inputs))
    # Below -1 the spectrum would turn negative.
    bounds[OUTPUT] = max(float(outputs.min()), -0.9), max(float(outputs.max()), -0.9)
    provenance = {**network.provenance, "samples": len(ratios.z), "calibrated": _calibrated(ratios)}
    return replace(network, bounds=bounds, provenance=provenance)


def learn_correction(
    ratios: Ratios, recipe: Recipe, share: float, folder: Path | None = None
) -> tuple[Network, Ratios, Floats]:
    """The network of all rows; and the ``share`` that a first one has not seen, with its misfit.

    Interrupted training goes on from checkpoints in ``folder``.
    """

    def checkpoint(label: str) -> Path | None:
        return folder and folder / f"{ratios.symbol}_{label}.checkpoint.npz"

    kind, is_held = ratios.held_out(share)
    testing = ratios.take(is_held)
    misfit = testing.misfit(fit(ratios.take(~is_held), recipe, checkpoint("trial")))
    accuracy = {
        f"held-out {kind}": percentiles(misfit),
        "the same without the correction": percentiles(testing.values - 1),
    }
    if testing.errors.any():
        accuracy["their statistical errors"] = percentiles(testing.errors)
    return replace(fit(ratios, recipe, checkpoint("all")), accuracy=accuracy), testing, misfit
