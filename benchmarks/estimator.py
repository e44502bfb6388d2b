"""`BispectrumEstimator` beside PolyBin3D and BiG, on one core, each in a process of its own.

    python benchmarks/estimator.py [N_MESH ...] [--shells 12] [--memory-gb GB] [--alone]

Neither peer is on PyPI. They are used if they are importable, and PolyBin3D with each of its CPU
back ends that is installed.
"""

import argparse
import contextlib
import importlib.util
import io
import json
import os
import resource
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np

BOX = 1000.0
CODES = {
    "ours": ["measurement"],
    "PolyBin3D fftw": ["PolyBin3D", "pyfftw"],
    "PolyBin3D mkl": ["PolyBin3D", "mkl_fft"],
    "BiG": ["BiG"],
}
Measure = Callable[[], np.ndarray]


def prepared(
    code: str, path: str, edges: np.ndarray, memory: float | None
) -> Callable[[], Measure]:
    """Import ``code`` and read the field. The result sets it up, and gives what measures B."""
    delta = np.load(path)
    if code == "ours":
        from measurement import BispectrumEstimator

        def ours() -> Measure:
            estimator = BispectrumEstimator(BOX, len(delta), edges, memory_gb=memory)
            return lambda: estimator(delta).bispectrum

        return ours
    if code == "BiG":
        from BiG.bispectrumExtractor import bispectrumExtractor

        def big() -> Measure:
            shells = [edges[:-1], edges[1:], (edges[1:] + edges[:-1]) / 2]
            extractor = bispectrumExtractor(BOX, len(delta), shells, verbose=False)
            counts = np.array(extractor.calculateBispectrumNormalization_slow(mode="all"))
            np.array(extractor.calculateEffectiveTriangle_slow(mode="all"))
            return lambda: np.array(extractor.calculateBispectrum_slow(path, mode="all")) / counts

        return big
    import PolyBin3D

    importlib.import_module(CODES[code][1])

    delta = delta.astype(float)

    def polybin() -> Measure:
        base = PolyBin3D.PolyBin3D(BOX, list(delta.shape), backend=code.split()[1], nthreads=1)
        spectrum = PolyBin3D.BSpec(base, edges)
        return lambda: spectrum.Bk_ideal(delta)["b0"]

    return polybin


def child(code: str, path: str, edges: list[float], memory: float | None) -> None:
    """Print the seconds of a first and of a further measurement, the peak GB, and the bins."""
    with contextlib.redirect_stdout(io.StringIO()):
        set_up = prepared(code, path, np.array(edges), memory)
        times = [time.perf_counter()]
        measure = set_up()
        for _ in range(2):
            values = measure()
            times.append(time.perf_counter())
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e9
    print(json.dumps([*np.diff(times), peak, len(values)]))


def write_field(path: Path, n_mesh: int) -> None:
    """A skewed random field in float32, written a plane at a time."""
    rng = np.random.default_rng(n_mesh)
    header = {"descr": "<f4", "fortran_order": False, "shape": (n_mesh,) * 3}
    with path.open("wb") as file:
        np.lib.format.write_array_header_1_0(file, header)
        for _ in range(n_mesh):
            file.write(rng.standard_normal((n_mesh, n_mesh), np.float32) ** 2 - 1)


def main() -> None:
    """Time every code on all triangles of linear shells up to 2/3 of the Nyquist wavenumber."""
    parser = argparse.ArgumentParser()
    parser.add_argument("meshes", type=int, nargs="*", default=[128, 256])
    parser.add_argument("--shells", type=int, default=12)
    parser.add_argument("--memory-gb", type=float)
    parser.add_argument("--alone", action="store_true", help="leave the peers out")
    arguments = parser.parse_args()
    os.sched_setaffinity(0, {min(os.sched_getaffinity(0))})
    for n_mesh in arguments.meshes:
        edges = np.linspace(1.001, n_mesh / 3, arguments.shells + 1) * 2 * np.pi / BOX
        with tempfile.TemporaryDirectory() as scratch:
            path, ours = Path(scratch, "delta.npy"), None
            write_field(path, n_mesh)
            for code, modules in list(CODES.items())[: 1 if arguments.alone else None]:
                if not all(map(importlib.util.find_spec, modules)):
                    print(f"{n_mesh}^3 {code}: not timed, as it is not importable")
                    continue
                job = json.dumps([code, str(path), edges.tolist(), arguments.memory_gb])
                command = [sys.executable, __file__, "--child", job]
                *cost, bins = json.loads(subprocess.check_output(command))
                ours = ours or cost
                ratios = np.divide(cost, ours)
                print(
                    "{}^3 {}: first {:.2f} s, further {:.3f} s, {:.2f} GB;".format(
                        n_mesh, code, *cost
                    ),
                    "{:.1f}, {:.1f} and {:.1f} times ours;".format(*ratios),
                    f"{bins} bins",
                )


if __name__ == "__main__":
    child(*json.loads(sys.argv[2])) if sys.argv[1:2] == ["--child"] else main()
