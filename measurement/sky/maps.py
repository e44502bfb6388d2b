"""HEALPix maps of the convergence or of the shear, checked and in one form."""

from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from emulator_core._jax.arrays import Floats
from emulator_core.errors import InputError
from measurement.sky.gaps import gaps
from measurement.sky.harmonics import Harmonics, Rings
from measurement.sky.ordering import check_map_ordering, check_mask_ordering
from measurement.sky.patches import Symmetry
from measurement.sky.pixels import UNSEEN_BELOW, in_ring_order, nside_of, pixel_size
from measurement.sky.weights import Weights

Maps = NDArray[np.float32]


def _stacked(maps: Any) -> np.ndarray:
    """A list of maps as one array, with the masks of those that have one."""
    is_list = isinstance(maps, list | tuple) and len(maps) and np.ndim(maps[0])
    return np.ma.stack(maps) if is_list else maps


def _beside(name: str, given: ArrayLike, shape: tuple[int, ...]) -> Maps:
    """One map for all bins, or one for each, as [map, pixel]. What is UNSEEN or masked is 0."""
    values = np.atleast_2d(np.ma.filled(_stacked(given), 0))
    if values.shape not in [shape, (1, shape[1])] or values.dtype.kind not in "biuf":
        raise InputError(
            f"The {name} has shape {np.shape(given)} for {shape[0]} map(s) of {shape[1]} pixels"
        )
    values = values.astype(np.float32)
    values[values < UNSEEN_BELOW] = 0
    return values


def pixel_weights(
    mask: ArrayLike | None, weights: ArrayLike | None, shape: tuple[int, ...], *, nest: bool
) -> Maps | None:
    """The product of a mask and weights for maps of ``shape``, checked; None without either."""
    total = None
    if mask is not None:
        total = _beside("mask", mask, shape)
        if not ((total == 0) | (total == 1)).all():
            raise InputError(
                "The mask must be 1 where there are data and 0 elsewhere; it is no weight. Give "
                "shares of a pixel as weights."
            )
        for row in total:
            check_mask_ordering(row, nest=nest)
    if weights is not None:
        values = _beside("weight map", weights, shape)
        total = values if total is None else np.where(total > 0, values, total)
        if not (np.isfinite(total) & (total >= 0)).all():
            raise InputError("A weight is negative, NaN or infinite. Without data it must be 0.")
        for row in values:
            check_mask_ordering(np.nan_to_num(row, posinf=0), nest=nest)
    return total


class Sky(NamedTuple):
    """Maps in RING order.

    Attributes:
        fields: As [bin, component, pixel]: the convergence less its weighted mean, which lensing
            does not measure, or the shear's Q and U. Zero where there are no data.
        weights: Of the pixels, with a mean of 1 where there are data. None for a whole, even sky.
        variance: Of the noise in one component, as [bin, pixel] or [bin, 1]. None without noise.
    """

    fields: Maps
    weights: Weights | None = None
    variance: Maps | None = None

    @classmethod
    def of(
        cls,
        maps: ArrayLike,
        mask: ArrayLike | None = None,
        weights: ArrayLike | None = None,
        *,
        nest: bool = False,
        zeros_are_data: bool = False,
    ) -> Self:
        """From a map or a map for each bin, real for the convergence and Q + iU for the shear."""
        maps = _stacked(maps)
        values = np.atleast_2d(np.ma.getdata(maps))
        if values.ndim != 2 or values.dtype.kind not in "fiuc" or not len(values):
            raise InputError(f"Expected maps as (pixels,) or (bins, pixels), not {values.shape}")
        nside_of(values.shape[1])
        given = pixel_weights(mask, weights, values.shape, nest=nest)
        seen = np.ones(values.shape, bool)
        if given is not None:
            seen &= given > 0
        if np.ma.is_masked(maps):
            seen &= ~np.ma.getmask(maps)
        parts = (values.real, values.imag) if values.dtype.kind == "c" else (values,)
        fields = np.stack(parts, axis=1, dtype=np.float32)
        for components, has_data in zip(fields, seen, strict=True):
            has_data &= ~((components < UNSEEN_BELOW) & (components > -np.inf)).any(axis=0)
            if not has_data.any():
                raise InputError("No pixel has data")
            if not has_data.all():
                components[:, ~has_data] = 0
            if not np.isfinite(components).all():
                raise InputError(
                    f"Pixel {np.isfinite(components).all(axis=0).argmin()} is NaN or infinite. If "
                    "it has no data, mask it or set it to UNSEEN."
                )
            if not zeros_are_data:
                has_data &= ~gaps(components, has_data, nest=nest, has_mask=given is not None)
            if given is None and not has_data.all():
                check_mask_ordering(has_data.astype(np.float32), nest=nest)
            check_map_ordering(components, has_data, nest=nest)
            if nest:
                components[:] = [in_ring_order(row) for row in components]
        if given is None and seen.all():
            return cls(fields).weighted(None)
        total = seen.astype(np.float32) if given is None else given * seen
        return cls(fields).weighted(np.array([in_ring_order(x) for x in total]) if nest else total)

    def weighted(self, weights: Maps | Weights | None) -> Self:
        """These fields, changed in place to fit ``weights`` [map, pixel] that replace their own."""
        if isinstance(weights, np.ndarray):
            weights = Weights.unless_even(weights)
        for source, components in enumerate(self.fields):
            w = None if weights is None else weights.of_bin(source)
            if not self.is_shear:
                total = (components if w is None else components * w).sum(dtype=float)
                components -= total / (components.size if w is None else w.sum(dtype=float))
            if w is not None:
                components *= w > 0
        return self._replace(weights=weights)

    @property
    def nside(self) -> int:
        """The resolution."""
        return nside_of(self.fields.shape[-1])

    @property
    def is_shear(self) -> bool:
        """Whether the maps are of the shear."""
        return self.fields.shape[1] == 2

    @property
    def area(self) -> float:
        """Of the data, in deg^2."""
        return 360**2 / np.pi if self.weights is None else self.weights.area

    @property
    def seen(self) -> NDArray[np.bool_] | None:
        """Where any bin has data, or None for a whole, even sky."""
        return None if self.weights is None else self.weights.seen

    def weights_of(self, source: int) -> Maps:
        """The weight of each pixel in a source bin, counted from 0."""
        if self.weights is None:
            return np.broadcast_to(np.float32(1), self.fields.shape[-1])
        return self.weights.of_bin(source)

    def harmonics(self, source: int, lmax: int) -> list[Harmonics]:
        """Of a bin's weighted convergence, or of the E and B modes of its weighted shear."""
        return Rings(self.nside).analyse(self.fields[source] * self.weights_of(source), lmax)

    def moved(self, symmetry: Symmetry) -> Self:
        """A copy of whole maps, turned and mirrored."""
        fields = symmetry(self.fields)
        if self.is_shear and symmetry.mirrored:
            fields[:, 1] *= -1
        return type(self)(fields)

    def as_shear(self) -> Self:
        """The shear of whole maps of the convergence."""
        return self._replace(fields=np.array([Rings(self.nside).shear(x) for (x,) in self.fields]))

    def with_variance(self, variance: ArrayLike, *, nest: bool = False) -> Self:
        """Given the noise's variance in a pixel: a number or a map, for all bins or for each."""
        n_bins, _, count = self.fields.shape
        if np.shape(variance) in [(), (1,), (n_bins,)]:
            values = np.reshape(variance, (-1, 1)).astype(np.float32)
        else:
            values = _beside("variance map", variance, (n_bins, count))
            values = np.array([in_ring_order(x) for x in values]) if nest else values
            if self.weights is not None:
                values = np.where(self.weights.maps > 0, values, np.float32(0))
        if not (np.isfinite(values) & (values >= 0)).all():
            raise InputError("The variance is negative, NaN or infinite where there are data")
        return self._replace(variance=np.broadcast_to(values, (n_bins, values.shape[1])))

    def with_noise_power(self, noise: Floats) -> Self:
        """Given sigma_e^2 / n of each bin in arcmin^2, with n in proportion to the weights.

        n is the mean over the pixels with data, whose variance is sigma_e^2 / (n A_pixel) (Eq. 7).
        """
        variance = (noise[:, None] / pixel_size(self.nside) ** 2).astype(np.float32)
        if self.weights is not None:
            w = self.weights.maps
            variance = variance * np.divide(1, w, np.zeros_like(w), where=w > 0)
        return self._replace(variance=variance)

    def noise_spectrum(self, source: int) -> float:
        """The white C_ell, in arcmin^2, that the noise gives a bin's weighted map."""
        if self.variance is None:
            return 0.0
        squares = 1 if self.weights is None else self.weights.of_bin(source) ** 2
        return float(np.mean(squares * self.variance[source], dtype=float)) * (
            pixel_size(self.nside) ** 2
        )

    def noise_power(self) -> Floats:
        """sigma_e^2 / n_eff of each bin in arcmin^2: the white spectrum that biases Map2."""
        spectra = [self.noise_spectrum(source) for source in range(len(self.fields))]
        if self.weights is None:
            return np.array(spectra)
        return spectra / self.weights.maps.mean(axis=1, dtype=float)

    def plus_noise(self, rng: np.random.Generator) -> Self:
        """Add Gaussian noise of ``variance``, in place."""
        if self.variance is None:
            return self
        for components, variance in zip(self.fields, self.variance, strict=True):
            for row in components:
                draw = rng.standard_normal(len(row), np.float32)
                draw *= np.sqrt(variance)
                row += draw
        return self.weighted(self.weights)
