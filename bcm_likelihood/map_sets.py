"""Sets of maps in users' files, named by a pattern."""

import re
from collections.abc import Mapping
from glob import escape, glob
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from bcm_likelihood.settings import located, numbers
from emulator_core import InputError, Sources
from emulator_core.arrays import whole_number
from emulator_core.errors import refuse_unknown
from measurement.sky.map_files import is_takahashi, plane_weights, read_maps, refuse_mixed_frames
from measurement.sky.maps import UNSEEN_BELOW

FILE_SETTINGS = ("file", "field", "shear_signs", "columns", "ordering", "planes")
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


class MapFiles:
    """Files named by a pattern, in which {mock}, {bin} and {plane} may stand."""

    def __init__(self, given: Mapping[str, Any], sources: Sources, folder: Path) -> None:
        path = located(folder, given["file"])
        self._pattern = str(path / "{mock}" if path.is_dir() else path)
        self._given, self._n_bins = given, sources.n_bins
        self.frames: dict[Path, str | None] = {}
        self.names = _mock_names(self._pattern) if "{mock}" in self._pattern else [""]
        if not self.names:
            raise InputError(f"No map matches {self._pattern}")
        refuse_unknown([given.get("field", "convergence")], ("convergence", "shear"), "field")
        if given.get("field") == "shear" and "shear_signs" not in given:
            raise InputError(
                "Set shear_signs, as they decide the sign of Map3: [1, 1] for HEALPix's Q and U, "
                "[-1, 1] for TreeCorr's convention, [-1, -1] for GLASS's"
            )
        self._signs = numbers("shear_signs", given.get("shear_signs", [1, 1]))
        if np.abs(self._signs).tolist() != [1, 1]:
            raise InputError("shear_signs must be two of 1 and -1")
        self._columns = given.get("columns") and [
            whole_number("A column", x, 1, 1000) for x in np.ravel(given["columns"]).tolist()
        ]
        if ("planes" in given) != ("{plane}" in self._pattern) or {"{bin}", "{plane}"} <= set(
            re.findall(r"\{\w+\}", self._pattern)
        ):
            raise InputError("With planes the file's name needs {plane}, and no {bin}")
        self._weights = (
            plane_weights(sources, numbers("planes", given["planes"]))
            if "planes" in given
            else None
        )

    def paths(self, name: str) -> list[Path]:
        """The file of each plane or of each bin, or the one that holds all."""
        count = self._n_bins if "{bin}" in self._pattern else 1
        count = count if self._weights is None else self._weights.shape[1]
        numbered = (re.sub(r"\{bin\}|\{plane\}", str(i + 1), self._pattern) for i in range(count))
        return [Path(x.replace("{mock}", name)) for x in numbered]

    def _read(self, path: Path, expected: int) -> NDArray[Any]:
        is_shear = self._given.get("field") == "shear"
        columns = self._columns or ([2, 3] if is_shear and is_takahashi(path) else None)
        found = read_maps(path, self._given.get("ordering"), columns)
        self.frames[path] = found.frame
        if is_shear and np.iscomplexobj(found.maps[0]):
            found = found._replace(maps=[part for x in found.maps for part in (x.real, x.imag)])
        needed = 2 * expected if is_shear else expected
        if len(found.maps) != needed or np.iscomplexobj(found.maps[0]):
            raise InputError(
                f"{path} has {len(found.maps)} {found.maps[0].dtype} map(s), and {needed} real "
                "one(s) are needed; set columns or field"
            )
        refuse_mixed_frames(self.frames)
        maps = np.array(found.shear(self._signs.tolist()) if is_shear else found.maps)
        return np.ma.masked_where(maps.real < UNSEEN_BELOW, maps, copy=False)

    def load(self, name: str, _: np.random.Generator) -> NDArray[Any]:
        """The map of each bin."""
        paths = self.paths(name)
        try:
            if self._weights is None:
                return np.ma.concatenate([self._read(x, self._n_bins // len(paths)) for x in paths])
            weights = self._weights.T.astype(np.float32)[..., None]
            return sum(w * self._read(x, 1) for w, x in zip(weights, paths, strict=True))  # type: ignore[return-value]
        except ValueError as error:
            raise InputError(f"{paths[0]}: {error}") from error
