"""A shear catalogue, checked."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.spatial import KDTree

from emulator_core._jax.arrays import Floats, as_floats
from emulator_core.errors import InputError

ARCMIN_PER_RADIAN = 10800 / np.pi
MAX_BINS = 30
#: Estimators such as metacalibration give ellipticities above 1, but flags like -99 are larger.
_LARGEST_ELLIPTICITY = 10.0
#: Per arcmin^2. Radians that are taken for degrees raise the density 3283 times.
_HIGHEST_DENSITY = 600.0
_RESPONSES = (0.1, 3.0)
_SAMPLE, _NEIGHBOURS = 20_000, 8

Complexes = NDArray[np.complex128]
Column = NDArray[np.floating]


def unit_vectors(ra: Floats, dec: Floats) -> NDArray[np.float32]:
    """[galaxy, axis], from degrees; good to about 0.02 arcsec."""
    longitude = np.radians(ra, dtype=np.float32)
    latitude = np.radians(dec, dtype=np.float32)
    ring = np.cos(latitude)
    return np.stack([ring * np.cos(longitude), ring * np.sin(longitude), np.sin(latitude)], axis=1)


def _require(name: str, values: Column, passes: NDArray[np.bool_], rule: str) -> None:
    if not passes.all():
        first = int(np.argmin(passes))
        raise InputError(
            f"{name} must be {rule}, but is {values[first]:g} for galaxy {first + 1}; "
            f"{np.count_nonzero(~passes)} of {len(values)} galaxies fail"
        )


def _column(name: str, given: ArrayLike, count: int) -> Column:
    if np.ma.is_masked(given):
        raise InputError(f"{name} has masked values; leave those galaxies out")
    values = np.asarray(given)
    # A large catalogue keeps its narrow types.
    if values.dtype not in (np.float32, np.int8) or name in ("ra", "dec"):
        values = as_floats(name, values)
    elif name != "bins":
        values = values.astype(np.float32, copy=False)
    if values.shape != (count,):
        raise InputError(
            f"{name} needs one number for each of {count} galaxies, not {values.shape}"
        )
    _require(name, values, np.isfinite(values), "finite")
    return values


@dataclass(frozen=True, eq=False, repr=False, init=False)
class Galaxies:
    """The positions and ellipticities of source galaxies.

    The signs are TreeCorr's: the x axis points west and the y axis north. So e1 > 0 is stretched
    from east to west, and e2 > 0 from south-east to north-west.

    Args:
        ra: Right ascension in degrees.
        dec: Declination in degrees.
        e1: The first component of the ellipticity.
        e2: The second.
        weights: Equal by default. A galaxy of weight 0 is passed over.
        bins: The source bin of each galaxy, numbered from 1; one bin by default.
        response: d e / d shear, or 1 + m: one number, or one for each galaxy. Ellipticities are
            divided by its weighted mean in their bin.

    Raises:
        InputError: A value is not finite or out of range, a bin is empty, or the positions
            cannot be degrees.
    """

    ra: Floats
    dec: Floats
    e1: Column
    e2: Column
    weights: Column
    bins: NDArray[np.int8]
    response: Column

    def __init__(
        self,
        ra: ArrayLike,
        dec: ArrayLike,
        e1: ArrayLike,
        e2: ArrayLike,
        weights: ArrayLike | None = None,
        bins: ArrayLike | None = None,
        response: ArrayLike | None = None,
    ) -> None:
        count = np.size(ra)
        if count < 3:
            raise InputError(f"A catalogue needs at least 3 galaxies, and this has {count}")
        given = {"ra": ra, "dec": dec, "e1": e1, "e2": e2}
        for name, values in {"weights": weights, "bins": bins, "response": response}.items():
            values = 1.0 if values is None else values
            given[name] = values if np.ndim(values) else np.broadcast_to(values, count)
        for name, values in given.items():
            object.__setattr__(self, name, _column(name, values, count))
        self._check_ranges()
        object.__setattr__(self, "bins", self.bins.astype(np.int8))
        self._check_bins()
        if self.density > _HIGHEST_DENSITY:
            raise InputError(
                f"As degrees, the positions give {self.density:.3g} galaxies per arcmin^2. They "
                "seem to be in radians, or to repeat."
            )

    def _check_ranges(self) -> None:
        _require("ra", self.ra, np.abs(self.ra - 180) <= 540, "in degrees, from -360 to 720")
        _require("dec", self.dec, np.abs(self.dec) <= 90, "in degrees, from -90 to 90")
        _require("weights", self.weights, self.weights >= 0, "0 or more")
        for name, values in {"e1": self.e1, "e2": self.e2}.items():
            sound = (np.abs(values) < _LARGEST_ELLIPTICITY) | (self.weights == 0)
            _require(name, values, sound, "an ellipticity, and no flag or percentage")
        bins = self.bins.astype(np.float32)
        whole = (bins >= 1) & (bins <= MAX_BINS) & (bins % 1 == 0)
        _require("bins", bins, whole, f"a whole number from 1 to {MAX_BINS}")

    def _check_bins(self) -> None:
        for number, total in enumerate(self.total_weights, 1):
            if total == 0:
                raise InputError(f"Source bin {number} has no galaxy with a weight above 0")
        for number, mean in enumerate(self.mean_response, 1):
            if not _RESPONSES[0] <= mean <= _RESPONSES[1]:
                raise InputError(
                    f"The mean response of source bin {number} is {mean:.3g}, outside "
                    f"{list(_RESPONSES)}. For a multiplicative bias m, give 1 + m."
                )

    def __len__(self) -> int:
        return len(self.ra)

    def __repr__(self) -> str:
        return f"<Galaxies: {len(self)} in {self.n_bins} source bin(s)>"

    def _sum_by_bin(self, values: Column) -> Floats:
        return np.bincount(self.bins, values)[1:].astype(float)

    @property
    def n_bins(self) -> int:
        """The number of source bins."""
        return len(self.total_weights)

    @cached_property
    def total_weights(self) -> Floats:
        """Sum w of each source bin."""
        return self._sum_by_bin(self.weights)

    @cached_property
    def mean_weights(self) -> Floats:
        """Of the galaxies of each source bin that have any weight."""
        return self.total_weights / np.bincount(self.bins[self.weights > 0])[1:]

    @cached_property
    def mean_response(self) -> Floats:
        """Sum w R / Sum w of each source bin."""
        return self._sum_by_bin(self.weights * self.response) / self.total_weights

    def shear_of(self, index: NDArray[np.intp] | slice) -> Complexes:
        """(e1 + i e2) / mean response, of some galaxies."""
        ellipticity = self.e1[index].astype(complex) + 1j * self.e2[index]
        return ellipticity / self.mean_response[self.bins[index] - 1]

    @property
    def shear(self) -> Complexes:
        """(e1 + i e2) / mean response, of all galaxies."""
        return self.shear_of(slice(None))

    def noise(self) -> Floats:
        """The variance of one component of each bin's mean shear: Sum w^2 |e|^2 / 2 (Sum w R)^2.

        Times the area it is the power spectrum of the shape noise.
        """
        squares = self._sum_by_bin(np.square(self.weights, dtype=float) * (self.e1**2 + self.e2**2))
        return squares / 2 / (self.total_weights * self.mean_response) ** 2

    @cached_property
    def _sample(self) -> Floats:
        index = np.random.default_rng(0).choice(len(self), min(len(self), _SAMPLE), replace=False)
        return unit_vectors(self.ra[index], self.dec[index]) * np.float64(ARCMIN_PER_RADIAN)

    @cached_property
    def density(self) -> float:
        """Roughly, the galaxies per arcmin^2 around a typical one."""
        rank = min(_NEIGHBOURS, len(self) - 1)
        distance = np.median(KDTree(self._sample).query(self._sample, [rank + 1])[0])
        return float(rank / (np.pi * max(distance, 1e-9) ** 2) * len(self) / len(self._sample))

    @cached_property
    def extent(self) -> float:
        """Roughly, the largest separation in arcmin."""
        end = self._sample[np.argmax(np.linalg.norm(self._sample - self._sample[0], axis=1))]
        chord = np.linalg.norm(self._sample - end, axis=1).max() / ARCMIN_PER_RADIAN
        return float(2 * np.arcsin(min(chord / 2, 1)) * ARCMIN_PER_RADIAN)
