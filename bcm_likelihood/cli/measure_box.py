"""`bcm measure box`: P and B of a simulation box."""

from pathlib import Path
from typing import Any

import numpy as np

from bcm_likelihood.measuring.box import estimator_from, painting_options
from bcm_likelihood.settings.box import MeasureBox, SnapshotOptions
from emulator_core import InputError
from emulator_core._io.archive import map_array
from emulator_core._io.files import prepare_output, replacing
from measurement import BispectrumEstimator, BoxSpectra, Painting, open_particles
from measurement.box.meshes import contrast_scale
from measurement.box.particles import REDSHIFT_MARGIN

_VERSION = 1
#: The estimator, its result for each file, and the choices to note beside them.
_Measured = tuple[BispectrumEstimator, list[BoxSpectra], dict[str, Any]]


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


def _refuse_what_a_mesh_ignores(given: MeasureBox, n_mesh: int) -> None:
    if unused := given.stated("foldings", "interlace", *SnapshotOptions.model_fields):
        raise InputError(f"--{unused[0].replace('_', '-')} is for particles, not for a mesh")
    if given.stated("n_mesh") and given.n_mesh != n_mesh:
        raise InputError(f"--n-mesh is {given.n_mesh}, but a mesh is measured as it is: {n_mesh}^3")
    if given.stated("shot_noise") and not (given.shot_noise and given.n_particles):
        raise InputError(
            "A mesh's shot noise is subtracted if --n-particles is given, and not otherwise; "
            "leave out --shot-noise and --no-shot-noise"
        )
    if given.scheme is None and given.deconvolve is not None:
        raise InputError(
            "A mesh has a window only with --scheme; give it, or drop --(no-)deconvolve"
        )
    if given.scheme and given.deconvolve is False and given.n_particles is None:
        raise InputError("With --no-deconvolve and no --n-particles, --scheme has no effect")


def _of_meshes(given: MeasureBox) -> _Measured:
    meshes = [map_array(path) for path in given.files]
    _refuse_what_a_mesh_ignores(given, len(meshes[0]))
    if given.box_size is None:
        raise InputError("A mesh does not state the side of its box; set --box-size in Mpc/h")
    estimator = estimator_from(given.measurement(len(meshes[0])), given.box_size, given.memory_gb)
    scales = [contrast_scale(x, str(path)) for x, path in zip(meshes, given.files, strict=True)]
    how: dict[str, Any] = painting_options(given) | {"n_particles": given.n_particles}
    runs = [estimator(x, mean=scale, **how) for x, scale in zip(meshes, scales, strict=True)]
    return estimator, runs, how


def _of_particles(given: MeasureBox) -> _Measured:
    if given.n_particles is not None:
        raise InputError("--n-particles is for a mesh")
    options = given.part(SnapshotOptions)
    boxes = [open_particles(path, box_size=given.box_size, **options) for path in given.files]
    redshifts = [float(box.z) for box in boxes if box.z is not None]
    if redshifts and np.ptp(redshifts) > REDSHIFT_MARGIN:
        raise InputError(f"The files are averaged, so they must be at one z, not at {redshifts}")
    starts = [box.files[0].resolve() for box in boxes if len(box.files) > 1]
    if len(set(starts)) < len(starts):
        raise InputError("Name one piece of each snapshot; its other pieces are found")
    estimator = estimator_from(given.measurement(given.n_mesh), boxes[0].box_size, given.memory_gb)
    estimator.require_memory(painted=True)
    for box in boxes:
        box.require_filled()
    painting = Painting(**painting_options(given))
    runs = [estimator.of_particles(box, painting, shot_noise=given.shot_noise) for box in boxes]
    return estimator, runs, vars(painting) | {"shot_noise": given.shot_noise}


def main(given: MeasureBox) -> None:
    """Write OUTPUT_power.txt and OUTPUT_bispectrum.txt, averaged over the files."""
    stem = given.output.with_suffix("") if given.output.suffix == ".txt" else given.output
    paths = [
        prepare_output(Path(f"{stem}_{x}.txt"), force=given.force) for x in ("power", "bispectrum")
    ]
    first = given.files[0]
    is_mesh = first.suffix.lower() == ".npy" and map_array(first).ndim == 3
    estimator, runs, how = _of_meshes(given) if is_mesh else _of_particles(given)
    notes = [
        f"Mean of {[str(path) for path in given.files]!a}",
        f"Box {estimator.box_size:.9g} Mpc/h, mesh {estimator.n_mesh}, {how}",
        f"Shell edges in h/Mpc, with shells counted from 0: {estimator.k_edges.tolist()}",
        "The noise has been subtracted. Wavenumbers are means over the modes or triangles.",
    ]
    _write(paths, BoxSpectra.mean(runs), notes)
