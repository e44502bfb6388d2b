"""The settings of `bcm measure box` and `bcm campaign`."""

from collections.abc import Mapping
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from bcm_likelihood.settings import located, mapping, number, numbers
from emulator_core import Cosmology, InputError, cosmology_from
from emulator_core.arrays import Floats, whole_number
from emulator_core.baryons.parameters import PAPER_BARYON_BOX
from emulator_core.errors import refuse_unknown
from measurement import BispectrumEstimator, Catalogue, HaloBox, Painting, open_particles, toy_box
from measurement.box.campaign import COSMOLOGICAL, Campaign, Run, latin_hypercube
from measurement.box.halo_box import BARYON_LIMITS, require_room
from measurement.box.halo_files import catalogue_files
from measurement.box.particles import box_side
from measurement.box.rescaling import TOLERANCE
from measurement.box.shells import shell_edges
from measurement.jobs import fingerprint

_PAINTING = ("scheme", "interlace", "deconvolve")
_MEASUREMENT = ("n_mesh", "shells", "power_shells", "triangles", "foldings", *_PAINTING)
_MAX_NODES = 100_000


def _edges(name: str, given: Any, box_size: float, top: float) -> Floats:
    """From a list of edges, or from {count, spacing, k_min, k_max} with defaults."""
    if not isinstance(given, Mapping):
        return numbers(name, given)
    fundamental = 2 * np.pi / box_size
    defaults = {"k_min": fundamental / 2, "k_max": top, "count": 12, "spacing": "linear"}
    stated = mapping(name, given, tuple(defaults))
    chosen: dict[str, Any] = defaults | {x: y for x, y in stated.items() if y is not None}
    low, high = (number(x, chosen[x]) for x in ("k_min", "k_max"))
    return shell_edges(low, high, chosen["count"], chosen["spacing"], narrowest=fundamental)


def estimator_from(
    given: Mapping[str, Any], box_size: float, memory_gb: float | None, stretch: float = 1.0
) -> BispectrumEstimator:
    """The estimator for a box that has been stretched, with the shells of the same modes."""
    n_mesh = whole_number("n_mesh", given.get("n_mesh"), 4, 2**20)
    foldings = numbers("foldings", given.get("foldings", [1]))
    top = 2 / 3 * np.pi * n_mesh * foldings.max(initial=1) / box_side(box_size)
    shells = _edges("shells", given.get("shells", {}), box_size, top)
    power = _edges("power_shells", given.get("power_shells") or shells, box_size, top)
    return BispectrumEstimator(
        box_size * stretch,
        n_mesh,
        shells / stretch,
        triangles=given.get("triangles", "all"),
        foldings=foldings.tolist(),
        power_edges=power / stretch,
        memory_gb=memory_gb,
    )


def painting_from(given: Mapping[str, Any]) -> Painting:
    """From those of its settings that are stated."""
    return Painting(**{name: given[name] for name in _PAINTING if name in given})


def _file_options(name: str, given: Any, known: tuple[str, ...], folder: Path) -> tuple[Path, Any]:
    """A file, given by its name or as {file: ..., options}."""
    options = mapping(
        name, given if isinstance(given, Mapping) else {"file": given}, ("file", *known)
    )
    if options.get("file") is None:
        raise InputError(f"Each snapshot needs a file of {name}")
    units = {x: number(x, y) for x, y in options.items() if x.endswith("_unit")}
    return located(folder, options.pop("file")), options | units


def _snapshot(
    given: Any, box_size: float | None, cosmo: Cosmology, seed: int, folder: Path
) -> tuple[Run, float, dict[str, Any]]:
    """A run, the side of its box, and what identifies it."""
    given = mapping("a snapshot", given, ("particles", "haloes", "z"))
    path, options = _file_options(
        "particles", given.get("particles"), ("length_unit", "types"), folder
    )
    particles = open_particles(path, box_size=box_size, **options)
    table, layout = _file_options(
        "haloes", given.get("haloes"), ("columns", "length_unit", "mass_unit"), folder
    )
    if given.get("z", particles.z) is None:
        raise InputError(f"{path} does not state its redshift; set z")
    z = round(number("z", given.get("z", particles.z)), 6)
    # Omega_m may differ by the share of the neutrinos.
    stated: dict[str, Any] = {
        "z": (particles.z, z, 2e-3),
        "Omega_m": (particles.Omega_m, cosmo.Omega_m, 0.015),
    }
    for name, (own, claimed, margin) in stated.items():
        if own is not None and abs(own - claimed) > margin:
            raise InputError(f"{path} has {name} = {own:g}, and the settings say {claimed:g}")

    def check() -> None:
        particles.require_filled()
        require_room(particles)
        Catalogue.from_file(table, **layout)

    def load() -> HaloBox:
        return HaloBox.of(particles, Catalogue.from_file(table, **layout), cosmo, z, seed=seed)

    content = fingerprint([*particles.files, *catalogue_files(table)])
    identity = {"z": z, "content": content, "particles": options, "haloes": layout}
    return Run(z, check, load), particles.box_size, identity


def _simulation(
    given: Any, seed: int, folder: Path
) -> tuple[Cosmology, list[Run], float, dict[str, Any]]:
    given = mapping("simulation", given, ("cosmology", "box_size", "snapshots", "toy"))
    parameters = mapping("cosmology", given.get("cosmology"))
    cosmo = cosmology_from(**{name: number(name, x) for name, x in parameters.items()})
    size = number("box_size", given["box_size"]) if "box_size" in given else None
    if ("toy" in given) == bool(given.get("snapshots")):
        raise InputError("The simulation needs either a list of snapshots, or toy")
    if "toy" in given:
        toy = mapping("toy", given["toy"], ("particles", "z"))
        side, count = number("box_size", size), int(number("particles", toy.get("particles")))

        def load(z: float) -> HaloBox:
            return HaloBox.of(*toy_box(cosmo, z, side, count, seed=seed), cosmo, z, seed=seed)

        redshifts = np.unique(numbers("z", toy.get("z"))).tolist()
        return cosmo, [Run(z, lambda: None, partial(load, z)) for z in redshifts], side, given
    listed = given["snapshots"] if isinstance(given["snapshots"], list) else [given["snapshots"]]
    runs, sizes, identities = zip(
        *(_snapshot(x, size, cosmo, seed, folder) for x in listed), strict=True
    )
    if np.ptp(sizes) > 1e-6 * sizes[0]:
        raise InputError(f"The snapshots must have one box size, not {sorted(set(sizes))}")
    return cosmo, list(runs), sizes[0], given | {"snapshots": dict(enumerate(identities))}


def _nodes(given: Any, count: int, seed: int, redshifts: list[float]) -> dict[str, Floats]:
    """Baryon parameters default to the paper's ranges, and the time to the snapshots' own."""
    stated = mapping("parameters", given or {})
    refuse_unknown(stated, (*PAPER_BARYON_BOX, *COSMOLOGICAL, "a"), "parameter of a campaign")
    ranges = {}
    for name, value in (PAPER_BARYON_BOX | stated).items():
        ends = np.atleast_1d(numbers(name, value))
        if ends.shape not in [(1,), (2,)] or ends[0] > ends[-1] or (name == "a" and ends[0] <= 0):
            raise InputError(f"{name} must be one number or [low, high], not {value!r:.60}")
        ranges[name] = (float(ends[0]), float(ends[-1]))
    for limit in BARYON_LIMITS:
        for end in ranges[limit.name]:
            limit.enforce(end)
    nodes = latin_hypercube(ranges, count, seed)
    nodes["z"] = 1 / nodes.pop("a") - 1 if "a" in nodes else np.resize(redshifts, count)
    if nodes["z"].min() < 0:
        raise InputError("A response ends today, so set the range of a to end at 1 or below")
    return nodes


def campaign_from(given: Any, folder: Path) -> tuple[Campaign, dict[str, Any]]:
    """A campaign, and all that its results depend on. Files are found relative to ``folder``."""
    known = ("simulation", "nodes", "seed", "parameters", "measurement", "tolerance", "memory_gb")
    given = mapping("the campaign", given, (*known, "output"))
    seed = whole_number("seed", given.get("seed", 0), 0, 2**32)
    count = whole_number("nodes", given.get("nodes"), 2, _MAX_NODES)
    measurement = mapping("measurement", given.get("measurement"), _MEASUREMENT)
    cosmo, runs, box_size, simulation = _simulation(given.get("simulation"), seed, folder)
    nodes = _nodes(given.get("parameters"), count, seed, sorted({run.z for run in runs}))
    memory = given.get("memory_gb") and number("memory_gb", given["memory_gb"])
    campaign = Campaign(
        cosmo,
        runs,
        nodes,
        partial(estimator_from, measurement, box_size, memory),
        painting_from(measurement),
        number("tolerance", given.get("tolerance", TOLERANCE)),
    )
    return campaign, {
        "simulation": simulation,
        "measurement": measurement,
        "parameters": given.get("parameters") or {},
        "nodes": count,
        "seed": seed,
        "design": float(f"{sum(x @ np.arange(count) for x in nodes.values()):.10g}"),
    }
