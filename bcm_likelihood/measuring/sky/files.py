"""Sets of maps in users' files, named by a pattern."""

import re
from glob import escape, glob
from pathlib import Path

import numpy as np

from bcm_likelihood.settings.sky import MapFile, Maps
from emulator_core import InputError, Sources
from measurement.sky.map_files import (
    is_takahashi,
    plane_weights,
    read_maps,
    refuse_mixed_frames,
)
from measurement.sky.pixels import UNSEEN_BELOW
from measurement.sky.signs import check_takahashi_signs

_SUFFIXES = (".fits", ".fit", ".gz", ".npy", ".dat")


def _mock_names(pattern: str) -> list[str]:
    """What stands for {mock} in the files that exist."""
    parts = re.split(r"\{(mock|bin|plane)\}", pattern)
    wildcard = "".join("*" if i % 2 else escape(part) for i, part in enumerate(parts))
    expression = "".join(
        ("(.+)" if part == "mock" else r"\d+") if i % 2 else re.escape(part)
        for i, part in enumerate(parts)
    )
    found = (re.fullmatch(expression, path) for path in glob(wildcard))  # noqa: PTH207
    return sorted({x[1] for x in found if x and x[0].lower().endswith(_SUFFIXES)})


def _filled(pattern: str, name: str, count: int) -> list[Path]:
    """The files of the mock ``name``: ``count`` if they are numbered, and otherwise one."""
    numbered = (re.sub(r"\{bin\}|\{plane\}", str(i + 1), pattern) for i in range(count))
    return [Path(x.replace("{mock}", name)) for x in dict.fromkeys(numbered)]


def _same_size(maps: list[np.ndarray], paths: list[Path]) -> None:
    if len({x.shape[-1] for x in maps}) > 1:
        raise InputError(f"The maps in {paths[0]} and the files after it differ in nside")


class MapFiles:
    """The files that ``settings`` name, in which {mock}, {bin} and {plane} may stand.

    Attributes:
        names: What stands for {mock}, or the numbers of lognormal maps.
    """

    def __init__(self, settings: Maps, sources: Sources) -> None:
        self._settings, self._n_bins = settings, sources.n_bins
        self._frames: dict[Path, str | None] = {}
        self._planes = None if settings.planes is None else plane_weights(sources, settings.planes)
        if settings.file is None:
            self._pattern = ""
            self.names = [str(i) for i in range(settings.lognormal or 0)]
            return
        self._pattern = str(settings.file / "{mock}" if settings.file.is_dir() else settings.file)
        self.names = _mock_names(self._pattern) if "{mock}" in self._pattern else [""]
        if not self.names:
            raise InputError(f"No map matches {self._pattern}")

    def _field_paths(self, name: str) -> list[Path]:
        count = self._n_bins if self._planes is None else self._planes.shape[1]
        return _filled(self._pattern, name, count) if self._pattern else []

    def paths(self, name: str) -> list[Path]:
        """All that are read for ``name``."""
        beside = self._settings.mask, self._settings.weights, self._settings.variance
        patterns = [str(x.file) for x in beside if isinstance(x, MapFile)]
        others = [path for x in patterns for path in _filled(x, name, self._n_bins)]
        return self._field_paths(name) + others

    def _note_frame(self, path: Path, frame: str | None) -> None:
        self._frames[path] = frame
        refuse_mixed_frames(self._frames)

    def _read(self, path: Path, expected: int) -> np.ndarray:
        signs, columns = self._settings.shear_signs, self._settings.columns
        is_own_shear = bool(signs) and is_takahashi(path) and columns in (None, [2, 3])
        found = read_maps(path, self._settings.ordering, [2, 3] if is_own_shear else columns)
        self._note_frame(path, found.frame)
        if signs and np.iscomplexobj(found.maps[0]):
            found = found._replace(maps=[part for x in found.maps for part in (x.real, x.imag)])
        needed = 2 * expected if signs else expected
        if len(found.maps) != needed or np.iscomplexobj(found.maps[0]):
            raise InputError(
                f"{path} has {len(found.maps)} {found.maps[0].dtype} map(s), and {needed} real "
                "one(s) are needed; set columns or field"
            )
        maps = np.array(found.shear(signs) if signs else found.maps)
        if is_own_shear and path == self._field_paths(self.names[0])[-1]:
            check_takahashi_signs(path, maps[0])
        return np.ma.masked_where(maps.real < UNSEEN_BELOW, maps, copy=False)

    def fields(self, name: str) -> np.ndarray:
        """The convergence or the complex shear of each bin, masked where it is UNSEEN."""
        paths = self._field_paths(name)
        if self._planes is None:
            maps = [self._read(path, self._n_bins // len(paths)) for path in paths]
            _same_size(maps, paths)
            return np.ma.concatenate(maps)
        weights = self._planes.T.astype(np.float32)[..., None]
        total = weights[0] * self._read(paths[0], 1)
        for weight, path in zip(weights[1:], paths[1:], strict=True):
            plane = self._read(path, 1)
            _same_size([total, plane], paths)
            total = total + weight * plane
        return total

    def beside(self, given: MapFile | None, name: str) -> np.ndarray | None:
        """A mask, weights or variances as [map, pixel], with one map or one for each bin."""
        if given is None:
            return None
        paths, maps = _filled(str(given.file), name, self._n_bins), []
        for path in paths:
            ordering = given.ordering or (
                self._settings.ordering if path.suffix == ".npy" else None
            )
            is_variance = given is self._settings.variance
            found = read_maps(path, ordering, given.columns, any_unit=not is_variance)
            self._note_frame(path, found.frame)
            maps += found.maps
        if len(maps) not in (1, self._n_bins):
            raise InputError(
                f"{given.file} has {len(maps)} maps for {self._n_bins} source bin(s). Choose among "
                "them with {file: ..., columns: ...}."
            )
        _same_size(maps, paths)
        return np.array(maps)

    def forget_frames(self) -> None:
        """Start on another sky, which may be in another coordinate system."""
        self._frames.clear()
