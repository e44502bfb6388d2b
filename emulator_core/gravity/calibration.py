"""Where Halofit and BiHalofit hold, and how BiHalofit is continued beyond.

BiHalofit was fitted to simulations near Planck's cosmology. Its shapes are polynomials in n_eff.
Its halo terms have units, and polynomials in sigma8(z) stand in for the powers of the nonlinear
radius R* that they need. Both go astray once n_eff, sigma8(z) and R* are no longer related as in
those simulations. There the fit is taken at a twin, for which they still are, and the twin's
haloes are enlarged to the true R*, as they would be in a self-similar universe.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from emulator_core._jax.arrays import Array, ArrayLike
from emulator_core._jax.checks import Checks, Limit
from emulator_core.cosmology.epochs import Epochs
from emulator_core.gravity.nonlinear_scale import NonlinearScale

#: log10 sigma8(z) against n_eff, and ln R* against log10 sigma8(z), in Planck's cosmology.
_AMPLITUDE_TRACK = np.array([-0.3173, -0.3687, 0.2412])
_RADIUS_TRACK = np.array([-3.4675, 2.6788, 1.2831])

_HALOFIT, _BIHALOFIT = (
    Limit(
        f"{name}'s distance from its calibration",
        0,
        1,
        f"so {spectrum} is extrapolated",
        ("z", "n_eff", "sigma8(z)"),
        soft=True,
    )
    for name, spectrum in [("Halofit", "P"), ("BiHalofit", "B")]
)


class _Range(NamedTuple):
    """Where a quantity is taken as it is, and the ``margin`` in which it levels off outside."""

    low: ArrayLike
    high: ArrayLike
    margin: float

    def excess(self, x: Array) -> jax.Array:
        """How many margins ``x`` is above the range; negative below it."""
        return (x - jnp.clip(x, self.low, self.high)) / self.margin

    def hold(self, x: Array) -> jax.Array:
        """``x`` within the range, levelling off with two continuous derivatives outside."""
        return jnp.clip(x, self.low, self.high) + self.margin * jnp.tanh(self.excess(x))


_HALOFIT_SLOPE = _Range(-2.65, -1.35, 0.05)
_SLOPE = _Range(-2.58, -1.52, 0.04)
_AMPLITUDE_OFFSET = _Range(-0.22, 0.25, 0.04)
_AMPLITUDE = _Range(-np.inf, 0.06, 0.05)
#: So many margins out, half of the offsets are left.
_FADING = 2.5


def _check(limit: Limit, distance: Array, epochs: Epochs, scale: NonlinearScale) -> Checks:
    """A ``distance`` in margins counts less beyond z = 2, where few lenses are."""
    weighted = distance / (1 + (epochs.z / 2) ** 4)
    return limit.check(weighted, epochs.z, scale.n_eff, epochs.sigma8)


def check_halofit(epochs: Epochs, scale: NonlinearScale) -> Checks:
    """Mark spectra that are steeper or flatter at R* than any that Halofit was fitted to."""
    return _check(_HALOFIT, jnp.abs(_HALOFIT_SLOPE.excess(scale.n_eff)), epochs, scale)


class Twin(NamedTuple):
    """The arguments at which BiHalofit is taken; for ordinary cosmologies, the true ones."""

    n_eff: Array
    log_sigma8: Array  # log10 sigma8(z)
    ln_enlargement: Array  # ln (R* / the twin's R*)
    checks: Checks  # marks where the twin differs


def twin_of(epochs: Epochs, scale: NonlinearScale) -> Twin:
    """Arguments for which BiHalofit behaves.

    sigma8(z) and R* keep their offsets from Planck's track as long as those are ordinary. The
    further anything is out of range the more both offsets fade, so that a remote cosmology has
    the bispectrum of Planck's at the same n_eff, scaled to its own R*.
    """
    n_eff, log_sigma8 = _SLOPE.hold(scale.n_eff), jnp.log10(epochs.sigma8)
    on_track = jnp.polyval(_AMPLITUDE_TRACK, n_eff)
    offset = log_sigma8 - on_track
    near_track = _AMPLITUDE.hold(on_track + _AMPLITUDE_OFFSET.hold(offset))
    size = scale.ln_radius - jnp.polyval(_RADIUS_TRACK, near_track)
    # Ordinary cosmologies fan out about the track of R* at high z and low n_eff.
    fan = 0.17 * epochs.z * jax.nn.sigmoid(-10 * (n_eff + 2.3))
    ordinary = _Range(-0.35 - fan, 0.45 + 0.15 * epochs.z, 0.2)

    ranges = (_SLOPE, _AMPLITUDE, _AMPLITUDE_OFFSET, ordinary)
    values = (scale.n_eff, log_sigma8, offset, size)
    excesses = jnp.abs(jnp.stack([x.excess(y) for x, y in zip(ranges, values, strict=True)]))
    kept = 1 / (1 + ((excesses / _FADING) ** 3).sum(axis=0))
    # At the upper end of n_eff the one-halo term is already too flat, so the twin retreats from it.
    above = (jnp.maximum(_SLOPE.excess(scale.n_eff), 0) / _FADING) ** 3
    n_eff -= 0.25 * above / (1 + above)
    twin_amplitude = jnp.polyval(_AMPLITUDE_TRACK, n_eff) + kept * (near_track - on_track)
    twin_radius = jnp.polyval(_RADIUS_TRACK, twin_amplitude) + kept * ordinary.hold(size)
    checks = _check(_BIHALOFIT, 2 * excesses.max(axis=0), epochs, scale)
    return Twin(n_eff, twin_amplitude, scale.ln_radius - twin_radius, checks)
