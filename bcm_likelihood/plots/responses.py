"""Figures of S and R: the accuracy of networks, their dependence, and fits."""

from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING

import numpy as np
from scipy.stats import binned_statistic, binned_statistic_2d

from bcm_likelihood.plots.figures import panels
from emulator_core._io.optional import require
from emulator_core._jax.arrays import Floats
from emulator_core._jax.execution import run
from emulator_core.baryons.networks.samples import Samples
from emulator_core.baryons.parameters import DEFAULTS
from emulator_core.baryons.responses.networks import evaluate, symbol_of
from emulator_core.networks.network import Network
from emulator_core.training.fitting import Fit

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

K_LABEL = "$k$ [$h$/Mpc]"
#: The paper's Figs. 12 and 13 show one equilateral and two other families of triangles.
_SHAPES = {"R(k, k, k)": (1, 1, 1), "R(k, k/2, k/2)": (1, 0.5, 0.5), "R(k, k, k/10)": (1, 1, 0.1)}


def bands(axis: "Axes", k: Floats, values: Floats, colour: str, label: str = "") -> None:
    """The median and the central 68% and 95% of ``values`` in bins of k."""

    def binned(x: Floats, statistic: str | Callable[[Floats], float]) -> Floats:
        return binned_statistic(np.log(k), x, statistic, min(np.unique(k).size, 20)).statistic

    def level(share: float) -> Floats:
        return binned(values, lambda x: np.percentile(x, share) if len(x) else np.nan)

    centres = binned(k, "mean")
    filled = np.isfinite(centres)
    for share, alpha in [(68, 0.35), (95, 0.15)]:
        low, high = level(50 - share / 2)[filled], level(50 + share / 2)[filled]
        axis.fill_between(centres[filled], low, high, color=colour, alpha=alpha, linewidth=0)
    axis.plot(centres[filled], level(50)[filled], color=colour, label=label)
    axis.axhline(0, color="black", linewidth=0.5)
    axis.set(xscale="log")


def accuracy(held_out: Samples, errors: Floats) -> "Figure":
    """A network's errors against k and, for R, against the shape (the paper's Figs. 1 and 2)."""
    figure, (axes,) = panels(1, 1 if held_out.symbol == "S" else 3)
    bands(axes[0], held_out.waves[0], 100 * errors, "C0")
    axes[0].set(xlabel=K_LABEL, ylabel=f"error of {held_out.symbol} [%]")
    axes[0].set_title("held out: median, 68% and 95%")
    for axis, share in zip(axes[1:], (68, 95), strict=False):
        longest, _, shortest = np.log10(held_out.waves)
        size, *edges, _ = binned_statistic_2d(
            longest,
            shortest,
            100 * np.abs(errors),
            lambda x, q=share: np.percentile(x, q) if len(x) else np.nan,
            bins=14,
        )
        figure.colorbar(axis.pcolormesh(*(10**x for x in edges), size.T), label="error of R [%]")
        axis.set(xscale="log", yscale="log", title=f"{share}% are within")
        axis.set(xlabel=f"longest {K_LABEL}", ylabel=f"shortest {K_LABEL}")
    return figure


def dependence(network: Network, centre: dict[str, float] | None = None) -> "Figure":
    """S or R as each parameter crosses its range (the paper's Figs. 12 and 13).

    The others stay at ``centre``, by default at their defaults or the middle of their ranges, and
    at the lowest z.
    """
    bounds = dict(network.bounds)
    low, high = bounds.pop("k")
    k = np.geomspace(max(low, 0.05), high, 80)[:, None]
    middle = {name: float(np.mean(ends)) for name, ends in bounds.items()} | {"z": bounds["z"][0]}
    middle |= {
        x: min(max(y, bounds[x][0]), bounds[x][1]) for x, y in DEFAULTS.items() if x in bounds
    }
    names = list(centre or [name for name, ends in bounds.items() if ends[0] < ends[1]] or ["z"])
    shapes = {"S": (1,)} if symbol_of(network) == "S" else _SHAPES
    columns = min(len(names), 5)
    blocks = -(-len(names) // columns)
    figure, axes = panels(blocks * len(shapes), columns, sharex=True)
    colours = require("matplotlib", "train").colormaps["viridis"](np.linspace(0, 0.95, 5))
    for block, (label, shape) in zip(axes.reshape(len(shapes), -1), shapes.items(), strict=True):
        for axis, name in zip(block, names, strict=False):
            values = np.linspace(bounds[name][0], bounds[name][1], 5)
            point = middle | (centre or {}) | {name: values}
            axis.set_prop_cycle(color=colours)
            curves = run(partial(evaluate, network), tuple(k * x for x in shape), point)
            axis.semilogx(
                k, np.broadcast_to(curves, (len(k), 5)), label=[f"{x:.3g}" for x in values]
            )
            axis.legend(title=name, fontsize=7, title_fontsize=8, frameon=False)
            axis.set(ylabel=label)
        for axis in block[len(names) :]:
            axis.set_visible(False)
    figure.supxlabel(K_LABEL)
    return figure


def residuals(fit: Fit, title: str) -> "Figure":
    """The simulation's S and R above, and the fit's residuals below."""
    figure, axes = panels(2, len(fit.data), sharex="col")
    for (top, bottom), (symbol, data) in zip(axes.T, fit.data.items(), strict=True):
        for index, z in enumerate(np.unique(data.z)):
            here, colour = data.z == z, f"C{index}"
            k, measured, off = data.waves[0, here], data.measured[here], fit.residuals[symbol][here]
            top.plot(k, measured, ".", color=colour, markersize=2, alpha=0.5, label=f"z = {z:g}")
            if symbol == "S":
                top.plot(k, measured * (1 + off), color="black", linewidth=0.8)
            bands(bottom, k, 100 * off, colour)
        top.set(ylabel=symbol)
        top.legend(frameon=False, markerscale=4)
        bottom.set(
            xlabel=("longest " if symbol == "R" else "") + K_LABEL,
            ylabel="fit / simulation - 1 [%]",
        )
    figure.suptitle(title)
    return figure
