"""Figures of a correction to gravity: its errors, and its shape."""

from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from bcm_likelihood.plots.figures import panels
from bcm_likelihood.plots.responses import K_LABEL, bands
from emulator_core._jax.arrays import Floats
from emulator_core._jax.execution import run
from emulator_core.gravity.learned import features, ratio
from emulator_core.networks.network import Network
from emulator_core.training.correction_training import Ratios

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_SHAPES: dict[str, dict[str, tuple[float, ...]]] = {
    "P": {"P": (1,)},
    "B": {"B(k, k, k)": (1, 1, 1), "B(k, k/2, k/2)": (1, 0.5, 0.5), "B(k, k, k/10)": (1, 1, 0.1)},
}


def accuracy(held_out: Ratios, misfit: Floats, base: str) -> "Figure":
    """The held-out simulations over the base model and over the corrected one, against k."""
    figure, ((axis,),) = panels(1, 1)
    bands(axis, held_out.waves[0], 100 * (held_out.values - 1), "C1", base)
    bands(axis, held_out.waves[0], 100 * misfit, "C0", "corrected")
    axis.set(
        xlabel=("longest " if held_out.symbol == "B" else "") + K_LABEL,
        ylabel=f"simulated {held_out.symbol} / model - 1 [%]",
        title="held out: median, 68% and 95%",
    )
    axis.legend(frameon=False)
    return figure


def shape(network: Network, ratios: Ratios, base: str) -> "Figure":
    """The correction at the suite's middle, at three redshifts and past the measured k."""
    low, high = np.exp(network.bounds["ln_k"])
    k, shapes = np.geomspace(low / 10, high * 10, 150), _SHAPES[ratios.symbol]
    middle = {name: np.mean(ends) for name, ends in network.provenance["calibrated"].items()}
    figure, (axes,) = panels(1, len(shapes), sharey=True)
    for axis, (label, sides) in zip(axes, shapes.items(), strict=True):
        for z in np.unique(np.linspace(ratios.z.min(), ratios.z.max(), 3)):
            inputs = features(tuple(np.log(k * x) for x in sides), z, middle)
            axis.semilogx(k, run(partial(ratio, network), inputs), label=f"z = {z:.3g}")
        axis.axvspan(low, high, color="0.93", zorder=0, label="measured")
        axis.set(xlabel=K_LABEL, ylabel=f"{label} / {base}")
    axes[0].legend(frameon=False)
    return figure
