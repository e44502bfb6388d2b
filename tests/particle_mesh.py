"""Simulations with JaxPM, whose phases do not depend on the cosmology or the size of the box."""

from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
from jaxpm.distributed import fft3d, ifft3d
from jaxpm.kernels import fftk, gradient_kernel, invlaplace_kernel
from jaxpm.painting import _cic_paint_impl, _cic_read_impl
from scipy import fft, ndimage
from scipy.integrate import quad
from scipy.optimize import brentq
from scipy.spatial import KDTree

from emulator_core import Cosmology, MatterSpectra
from measurement import BispectrumEstimator, Catalogue, HaloBox, Particles, best_scaling, rescaled

#: Every run grows by this factor, so that two runs share the errors of their initial conditions.
GROWTH = 6.0
THE_ONE = Cosmology(Omega_m=0.307, Omega_b=0.048, sigma8=0.9, h=0.68, n_s=0.96)


@partial(jax.jit, static_argnums=1)
def _force(x, mesh):
    """`jaxpm.pm.pm_forces` from its own parts, as it insists on one particle for each cell."""
    density = fft3d(_cic_paint_impl(jnp.zeros((mesh,) * 3), x))
    k = fftk(density)
    potential = density * invlaplace_kernel(k)
    fields = (ifft3d(-gradient_kernel(k, i) * potential) for i in range(3))
    return jnp.stack([_cic_read_impl(field, x) for field in fields], axis=-1)


def simulate(cosmo, z, box_size, n, steps, seed=0):
    """``n``^3 particles from 2LPT, moved by kick-drift-kick steps in JaxPM's forces."""

    def rate(a):
        return np.sqrt(cosmo.Omega_m / a**3 + 1 - cosmo.Omega_m)

    def integral(power, low, high):
        return quad(lambda a: a**-power / rate(a), low, high)[0]

    def growth(a):  # Heath (1977)
        return rate(a) * quad(lambda x: (x * rate(x)) ** -3, 0, a)[0]

    start = brentq(lambda a: GROWTH * growth(a) - growth(1 / (1 + z)), 1e-3, 1)
    matter, axes = MatterSpectra(cosmo), np.ix_(*[fft.fftfreq(n, 1 / n)] * 2, np.arange(n // 2 + 1))
    n2 = np.maximum(sum(x**2 for x in axes), 1e-4)
    power = matter.linear_power(2 * np.pi / box_size * np.sqrt(n2), 0.0) * (n2 < n**2 / 4)
    noise = fft.rfftn(np.random.default_rng(seed).normal(size=(n, n, n)))
    delta = noise * np.sqrt(power * (n / box_size) ** 3) * growth(start) / growth(1)

    def pull(modes):
        parts = [fft.irfftn(1j * x / n2 * modes).ravel() for x in axes]
        return np.transpose(parts) * n / (2 * np.pi)

    t = [[fft.irfftn(x * y / n2 * delta) for x in axes] for y in axes]
    source = sum(t[i][i] * t[i - 1][i - 1] - t[i][i - 1] ** 2 for i in range(3))
    first, second = pull(delta), 3 / 7 * pull(fft.rfftn(source))

    times = np.linspace(start, 1 / (1 + z), steps + 1)
    x = np.indices((n, n, n)).reshape(3, -1).T + 0.25 + first + second
    f = (cosmo.Omega_m / start**3 / rate(start) ** 2) ** 0.55
    p = f * start**2 * rate(start) * (first + 2 * second)
    halves = np.concatenate([times[:1], (times[1:] + times[:-1]) / 2])
    for i in range(steps):
        pulled = 4 * np.asarray(_force(jnp.asarray(x % n * 2, jnp.float32), 2 * n))
        p = p + 1.5 * cosmo.Omega_m * pulled * integral(2, halves[i], halves[i + 1])
        x = x + p * integral(3, times[i], times[i + 1])
    return Particles(x % n * box_size / n, box_size)


def find_haloes(particles, cosmo, z, fewest=20):
    """Spheres of 200 times the critical density around the peaks of the density."""
    x, size = particles.positions, particles.box_size
    n, tree = 2 * round(len(x) ** (1 / 3)), KDTree(x % size, boxsize=size)
    counts = np.histogramdd(x, n, [(0, size)] * 3)[0]
    smooth = ndimage.gaussian_filter(counts, 0.7, mode="wrap")
    peaks = (smooth == ndimage.maximum_filter(smooth, 3, mode="wrap")) & (smooth > 2)
    centres = (np.argwhere(peaks) + 0.5) * size / n
    for _ in range(3):
        offsets = x[tree.query(centres, fewest)[1]] - centres[:, None]
        centres = (centres + np.mean(offsets - size * np.rint(offsets / size), axis=1)) % size
    threshold = 200 * (1 + (1 / cosmo.Omega_m - 1) / (1 + z) ** 3) * len(x) / size**3
    numbers = []
    for centre, nearby in zip(centres, tree.query_ball_point(centres, 3.0), strict=True):
        offsets = x[nearby] - centre
        r = np.sort(np.linalg.norm(offsets - size * np.rint(offsets / size), axis=1))
        rank = np.arange(1, len(r) + 1)
        numbers.append(rank[rank > threshold * 4 / 3 * np.pi * r**3].max(initial=0))
    numbers = np.array(numbers)
    masses = numbers * 2.775e11 * cosmo.Omega_m * size**3 / len(x)
    return Catalogue(centres[numbers >= fewest], masses[numbers >= fewest])


def compare(target, z, box_size, n, steps, seed=0):
    """k to 1 h/Mpc, and the error in P of a rescaled run, with and without its corrections."""
    scaling = best_scaling(THE_ONE, target, z)
    original = simulate(THE_ONE, scaling.z, box_size / scaling.length, n, steps, seed)
    haloes = find_haloes(original, THE_ONE, scaling.z)
    boxes = (
        simulate(target, z, box_size, n, steps, seed),
        rescaled(HaloBox.of(original, haloes, THE_ONE, scaling.z), target, z).particles,
        Particles(original.positions * scaling.length, box_size),
    )
    estimator = BispectrumEstimator(box_size, 128, np.linspace(0.05, 1.05, 9), triangles="none")
    truth, *others = (estimator.of_particles(box, shot_noise=False) for box in boxes)
    return truth.k, *(other.power / truth.power - 1 for other in others)
