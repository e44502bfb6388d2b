"""The power spectrum and bispectrum of a periodic box (Sect. 3 of the paper)."""

from collections.abc import Sequence

import jax
import numpy as np
import numpy.typing as npt

from emulator_core._jax.arrays import Array, Floats, Whole, positive_number, whole_number
from emulator_core._jax.execution import refuse_forked
from emulator_core.errors import InputError, refuse_unknown
from measurement.box.folding import Folding, ShotNoise
from measurement.box.modes import add_transform
from measurement.box.painting import Painting
from measurement.box.particles import ParticleSource, box_side
from measurement.box.shells import (
    MAX_POWER_SHELLS,
    MAX_SHELLS,
    ROUNDING,
    Shells,
    candidate_bins,
    checked_edges,
)
from measurement.box.spectra import BoxSpectra
from measurement.memory import memory_budget, require_memory

MAX_MESH, MAX_FOLDING = 8192, 4096
#: Up to this mesh double precision costs next to nothing, so it is the default.
_SMALL_MESH = 64
_PRECISIONS = {"single": np.float32, "double": np.float64}


class BispectrumEstimator:
    """Measures P and B on meshes or particles. Build it once and call it on each field.

    Args:
        box_size: The side of the box in Mpc/h.
        n_mesh: The cells along it.
        k_edges: The edges of the shells in h/Mpc, each shell being [low, high). A triangle would
            alias once its sides add up to twice the Nyquist wavenumber pi n_mesh / box_size, so
            such shells are refused.
        triangles: "all", "equilateral", "squeezed" (the first shell, and any later one twice) or
            "none".
        foldings: For particles, the factors by which the box is folded. Each bin is measured on
            the smallest one that does not alias it, if its short side has modes there.
        power_edges: Shells for P other than ``k_edges``, up to the Nyquist wavenumber.
        precision: "single" or "double"; by default double up to a mesh of 64. Sums over the box
            are always taken in double precision.
        memory_gb: The most that may be allocated, beside the input. By default, what is free.
    """

    def __init__(
        self,
        box_size: float,
        n_mesh: int,
        k_edges: npt.ArrayLike,
        *,
        triangles: str = "all",
        foldings: Sequence[int] = (1,),
        power_edges: npt.ArrayLike | None = None,
        precision: str | None = None,
        memory_gb: float | None = None,
    ) -> None:
        self.box_size = box_side(box_size)
        self.n_mesh = whole_number("n_mesh", n_mesh, 4, MAX_MESH)
        self.foldings = sorted(
            {whole_number("A folding", x, 1, MAX_FOLDING) for x in np.ravel(foldings).tolist()}
        )
        if not self.foldings:
            raise InputError("foldings must hold at least one factor; 1 is the box as it is")
        precision = precision or ("double" if self.n_mesh <= _SMALL_MESH else "single")
        refuse_unknown([precision], _PRECISIONS, "precision")
        self._dtype, self._memory_gb = _PRECISIONS[precision], memory_gb
        most = MAX_POWER_SHELLS if triangles == "none" else MAX_SHELLS
        self.k_edges = edges = checked_edges("k_edges", k_edges, most)
        fine = checked_edges(
            "power_edges", k_edges if power_edges is None else power_edges, MAX_POWER_SHELLS
        )
        self._parts = self._plan(edges, candidate_bins(edges, triangles), fine)
        self.require_memory(painted=False)

    def _choose(self, needed: Floats, limit: Floats, what: str) -> Whole:
        """For each of the wavenumbers ``needed``, the first folding whose Nyquist one is as high.

        The last one is used for what is over that, but whose ``limit`` is not.
        """
        nyquist = np.pi * self.n_mesh / self.box_size * np.array(self.foldings) * (1 + ROUNDING)
        if limit.max(initial=0) > nyquist[-1]:
            raise InputError(
                f"{what} would alias: they need a Nyquist wavenumber of {limit.max():.5g} h/Mpc, "
                f"and it is {nyquist[-1]:.5g}. Equilateral triangles reach 2/3 of it. Use lower "
                "shells, a finer mesh or a larger folding."
            )
        return np.minimum(np.searchsorted(nyquist, needed), len(nyquist) - 1)

    def _plan(self, edges: Floats, bins: Whole, fine: Floats) -> list[Folding]:
        half_perimeter = edges[bins + 1].sum(axis=1) / 2
        of_bin = self._choose(half_perimeter, half_perimeter, "The triangles")
        of_shell = self._choose(1.5 * fine[1:], fine[1:], "The shells")
        parts = []
        for index, factor in enumerate(self.foldings):
            fundamental = 2 * np.pi * factor / self.box_size
            mine, wanted = np.flatnonzero(of_shell == index), bins[of_bin == index]
            power = Shells.between(fine, fundamental).take(mine)
            shells = Shells.between(edges, fundamental).take(np.arange(wanted.max(initial=-1) + 1))
            # Even counting the modes of a mesh that is far too large would take long.
            self._require(
                np.dtype(self._dtype).itemsize * 8.0 * max(power.reach, shells.reach) ** 3
            )
            if not power.n_modes().all():
                empty = mine[np.argmin(power.n_modes())]
                raise InputError(
                    f"The shell [{fine[empty]:.5g}, {fine[empty + 1]:.5g}) holds no mode, as the "
                    f"fundamental is {fundamental:.5g} h/Mpc at folding {factor}. Widen or drop it."
                )
            wanted = wanted[(shells.n_modes() > 0)[wanted].all(axis=1)]
            if len(mine) or len(wanted):
                parts.append(Folding(factor, self.box_size, power, shells, wanted, self._dtype))
        return parts

    def require_memory(self, *, painted: bool) -> float:
        """The bytes that may be used; raises if they are too few for a mesh, or to paint one."""
        return self._require(max(part.memory(self.n_mesh, painted) for part in self._parts))

    def _require(self, needed: float) -> float:
        refuse_forked()
        budget = memory_budget(self._memory_gb)
        budget = min(budget, (jax.devices()[0].memory_stats() or {}).get("bytes_limit", budget))
        require_memory(
            f"A mesh of {self.n_mesh}^3",
            needed,
            budget,
            "A coarser mesh with more foldings reaches the same wavenumbers.",
        )
        return budget

    def _empty(self, part: Folding) -> Array:
        return jax.device_put(np.zeros((2 * part.reach + 1,) * 3, self._dtype))

    def __call__(
        self,
        delta: npt.ArrayLike,
        *,
        mean: float = 1.0,
        scheme: str | None = None,
        deconvolve: bool = True,
        n_particles: float | None = None,
    ) -> BoxSpectra:
        """Measure a mesh of the density contrast rho / mean - 1.

        Args:
            delta: The mesh, which may be mapped from a file.
            mean: If it is the density rho itself, its mean.
            scheme: "ngp", "cic" or "tsc" if it was painted from particles.
            deconvolve: Whether to divide by that scheme's window.
            n_particles: Their number, to subtract the shot noise of equal masses.
        """
        delta, n = np.asarray(delta), self.n_mesh
        if delta.shape != (n, n, n) or delta.dtype.kind not in "fiu":
            raise InputError(
                f"The mesh must be {n}^3 real numbers, not {delta.dtype} {delta.shape}"
            )
        if self.foldings != [1]:
            raise InputError("Only particles can be folded; use of_particles")
        if n_particles is not None and scheme is None:
            raise InputError("The shot noise depends on the mesh's scheme: ngp, cic or tsc")
        painting = Painting(scheme or "ngp", False, deconvolve and scheme is not None)
        (part,), budget, noise = self._parts, self.require_memory(painted=False), None
        if n_particles is not None:
            moments = np.full(4, positive_number("n_particles", n_particles))
            noise = ShotNoise(moments, *painting.responses(n, part.reach), None)
        with jax.enable_x64(self._dtype is np.float64):
            weights = painting.weights(n, n, 0.0, part.reach) / n
            weights /= np.cbrt(positive_number("mean", mean))
            cube = add_transform(self._empty(part), delta, weights)
            return _merged([part.measure(cube, noise, budget)])

    def of_particles(
        self,
        particles: ParticleSource,
        painting: Painting = Painting(),  # noqa: B008
        *,
        shot_noise: bool = True,
    ) -> BoxSpectra:
        """Paint and measure ``particles``. ``shot_noise`` subtracts that of a Poisson sample."""
        if not isinstance(particles, ParticleSource):
            raise InputError(f"Expected Particles or a Snapshot, not {type(particles).__name__}")
        if not np.isclose(particles.box_size, self.box_size, rtol=1e-6, atol=0):
            raise InputError(f"The box has the side {particles.box_size:g}, not {self.box_size:g}")
        budget, census = self.require_memory(painted=True), particles.census

        def modes(part: Folding, power: int) -> Array:
            cube = self._empty(part)
            for shift in painting.shifts:
                mesh = painting.paint(particles, self.n_mesh, part.factor, shift, power)
                weights = painting.weights(len(mesh), self.n_mesh, shift, part.reach)
                cube = add_transform(cube, mesh, weights / len(painting.shifts) ** (1 / 3))
                del mesh
            return cube

        def measure(part: Folding) -> dict[str, Array]:
            noise = None
            if shot_noise:
                heavy = None if census.equal_masses else modes(part, 2)
                noise = ShotNoise(
                    census.moments, *painting.responses(self.n_mesh, part.reach), heavy
                )
            return part.measure(modes(part, 1), noise, budget)

        with jax.enable_x64(self._dtype is np.float64):
            return _merged([measure(part) for part in self._parts])


def _merged(parts: list[dict[str, Array]]) -> BoxSpectra:
    joined = {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}
    order = np.lexsort(joined["bins"].T[::-1])
    for name in ("bins", "k_eff", "n_triangles", "bispectrum", "bispectrum_noise", "folding"):
        joined[name] = joined[name][order]
    return BoxSpectra(**joined)
