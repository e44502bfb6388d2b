"""`bcm measure box`: P and B of a simulation box."""

from pathlib import Path
from typing import Any

import numpy as np

from bcm_likelihood.box_settings import estimator_from, painting_from
from emulator_core import InputError
from emulator_core.archive import map_array
from emulator_core.files import prepare_output, replacing
from measurement import BoxSpectra, open_particles
from measurement.box.meshes import contrast_scale

_VERSION = 1


def _table(path: Path, notes: list[str], columns: dict[str, Any]) -> None:
    lines = [f"bcm-likelihood box spectra, format version {_VERSION}", *notes, " ".join(columns)]
    formats = ["%.9e" if x.dtype.kind == "f" else "%d" for x in columns.values()]
    rows = np.rec.fromarrays(list(columns.values()))
    with replacing(path) as file:
        np.savetxt(file, rows, formats, header="\n".join(lines))
    print(f"Wrote {path}: {len(rows)} rows")


def _write(paths: list[Path], s: BoxSpectra, notes: list[str]) -> None:
    power = {"k[h/Mpc]": s.k, "P[(Mpc/h)^3]": s.power, "P_noise[(Mpc/h)^3]": s.power_noise}
    _table(paths[0], notes, power | {"n_modes": s.n_modes, "folding": s.power_folding})
    if len(s.bins):
        columns = {
            **{f"k{i + 1}[h/Mpc]": s.k_eff[:, i] for i in range(3)},
            "B[(Mpc/h)^6]": s.bispectrum,
            "B_noise[(Mpc/h)^6]": s.bispectrum_noise,
            **{f"shell{i + 1}": s.bins[:, i] for i in range(3)},
        }
        extra = {"n_triangles": s.n_triangles, "folding": s.folding, "above_noise": s.above_noise}
        _table(paths[1], notes, columns | extra)


def main(
    files: list[Path],
    output: Path,
    box_size: float | None,
    length_unit: float | None,
    types: list[int] | None,
    n_particles: float | None,
    shot_noise: bool,
    memory_gb: float | None,
    force: bool,
    **options: Any,
) -> None:
    """Write OUTPUT_power.txt and OUTPUT_bispectrum.txt, averaged over ``files``."""
    stem = output.with_suffix("") if output.suffix == ".txt" else output
    paths = [prepare_output(Path(f"{stem}_{x}.txt"), force=force) for x in ("power", "bispectrum")]
    shells = {name: options.pop(name) for name in ("count", "spacing", "k_min", "k_max")}
    if (edges := options.pop("edges")) and any(shells.values()):
        raise InputError("Give either --edges, or --shells, --spacing, --k-min and --k-max")
    given = {x: y for x, y in options.items() if y is not None} | {"shells": edges or shells}

    if files[0].suffix.lower() == ".npy" and map_array(files[0]).ndim == 3:
        meshes = [map_array(path) for path in files]
        if box_size is None:
            raise InputError("A mesh does not state the side of its box; set --box-size in Mpc/h")
        estimator = estimator_from({"n_mesh": len(meshes[0])} | given, box_size, memory_gb)
        scales = [contrast_scale(x, str(path)) for x, path in zip(meshes, files, strict=True)]
        how: dict[str, Any] = {x: given[x] for x in ("scheme", "deconvolve") if x in given}
        how["n_particles"] = n_particles if shot_noise else None
        runs = [estimator(x, mean=scale, **how) for x, scale in zip(meshes, scales, strict=True)]
    else:
        if n_particles is not None:
            raise InputError("--n-particles is for a mesh")
        boxes = [
            open_particles(path, box_size=box_size, length_unit=length_unit, types=types)
            for path in files
        ]
        estimator = estimator_from({"n_mesh": 256} | given, boxes[0].box_size, memory_gb)
        painting = painting_from(given)
        estimator.require_memory(painted=True)
        for box in boxes:
            box.require_filled()
        how = vars(painting) | {"shot_noise": shot_noise}
        runs = [estimator.of_particles(box, painting, shot_noise=shot_noise) for box in boxes]

    notes = [
        f"Mean of {[str(path) for path in files]!a}",
        f"Box {estimator.box_size:.9g} Mpc/h, mesh {estimator.n_mesh}, {how}",
        f"Shell edges in h/Mpc, with shells counted from 0: {estimator.k_edges.tolist()}",
        "The noise has been subtracted. Wavenumbers are means over the modes or triangles.",
    ]
    _write(paths, BoxSpectra.mean(runs), notes)
