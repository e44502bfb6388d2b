"""The estimator and the campaign that settings describe."""

from collections.abc import Mapping
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from bcm_likelihood.settings.box import (
    CampaignSettings,
    EvenShells,
    Measurement,
    PaintingSettings,
    Simulation,
    SnapshotSettings,
    Toy,
)
from emulator_core import Cosmology, InputError, cosmology_from
from emulator_core._jax.arrays import Floats
from emulator_core.baryons.parameters import BARYON_BOX, PAPER_BARYON_BOX
from emulator_core.errors import refuse_unknown
from measurement import BispectrumEstimator, Catalogue, HaloBox, Painting, open_particles, toy_box
from measurement.box.campaign import COSMOLOGICAL, Campaign, latin_hypercube
from measurement.box.gravity_campaign import Geometry, GravityCampaign, Run
from measurement.box.halo_box import BARYON_LIMITS, require_room
from measurement.box.halo_files import catalogue_files
from measurement.box.particles import REDSHIFT_MARGIN, box_side
from measurement.box.rescaling import TOLERANCE
from measurement.box.shells import shell_edges
from measurement.jobs import fingerprint

#: A snapshot's Omega_m may differ from that of its cold matter by the share of the neutrinos.
_OMEGA_MARGIN = 0.015


def _geometry(given: Measurement, box_size: float) -> Geometry:
    fundamental = 2 * np.pi / box_side(box_size)
    unaliased = 2 / 3 * np.pi * given.n_mesh * max(given.foldings) / box_size

    def edges(shells: list[float] | EvenShells) -> Floats:
        if isinstance(shells, list):
            return np.array(shells)
        low = shells.k_min or fundamental / 2
        high = shells.k_max or unaliased
        return shell_edges(low, high, shells.count, shells.spacing, narrowest=fundamental)

    return Geometry(box_size, edges(given.shells), edges(given.power_shells or given.shells))


def estimator_from(
    given: Measurement, box_size: float, memory_gb: float | None, stretch: float = 1.0
) -> BispectrumEstimator:
    """The estimator for a box that has been stretched, with the shells of the same modes."""
    geometry = _geometry(given, box_size).stretched(stretch)
    return BispectrumEstimator(
        geometry.box_size,
        given.n_mesh,
        geometry.k_edges,
        triangles=given.triangles,
        foldings=given.foldings,
        power_edges=geometry.power_edges,
        memory_gb=memory_gb,
    )


def painting_options(given: PaintingSettings) -> dict[str, Any]:
    """The arguments of `Painting` that are stated."""
    return {name: getattr(given, name) for name in given.stated(*PaintingSettings.model_fields)}


def _snapshot(
    given: SnapshotSettings, box_size: float | None, cosmo: Cosmology, seed: int
) -> tuple[Run, float, dict[str, Any]]:
    """A run, the side of its box, and what identifies it."""
    path = given.particles.file
    particles = open_particles(path, box_size=box_size, **given.particles.options())
    listed = given.haloes
    redshift = particles.z if given.z is None else given.z
    if redshift is None:
        raise InputError(f"{path} does not state its redshift; set z")
    z = round(float(redshift), 6)
    for name, own, claimed, margin in [
        ("z", particles.z, z, REDSHIFT_MARGIN),
        ("Omega_m", particles.Omega_m, float(cosmo.Omega_m), _OMEGA_MARGIN),
    ]:
        if own is not None and abs(own - claimed) > margin:
            raise InputError(f"{path} has {name} = {own:g}, and the settings say {claimed:g}")

    def haloes() -> Catalogue:
        assert listed is not None  # The settings have seen to that.
        return Catalogue.from_file(listed.file, **listed.options())

    def check() -> None:
        particles.require_filled()
        if listed:
            require_room(particles)
            haloes()

    def load() -> HaloBox:
        return HaloBox.of(particles, haloes(), cosmo, z, seed=seed)

    identity = {
        "z": z,
        "content": fingerprint(
            [*particles.files, *(catalogue_files(listed.file) if listed else ())]
        ),
        "particles": given.particles.options(),
        "haloes": listed and listed.options(),
    }
    return Run(z, check, lambda: particles, load), particles.box_size, identity


def _toy_runs(toy: Toy, box_size: float, cosmo: Cosmology, seed: int) -> list[Run]:
    def run(z: float) -> Run:
        made = partial(toy_box, cosmo, z, box_size, int(toy.particles), seed=seed)
        return Run(
            z, lambda: None, lambda: made()[0], lambda: HaloBox.of(*made(), cosmo, z, seed=seed)
        )

    return [run(z) for z in sorted(set(toy.z))]


def _runs(
    given: Simulation, cosmo: Cosmology, seed: int
) -> tuple[list[Run], float, dict[str, object]]:
    """The runs, the side of their box, and what identifies their files."""
    if given.toy is not None:
        if given.box_size is None:
            raise InputError("simulation: toy needs box_size")
        return _toy_runs(given.toy, given.box_size, cosmo, seed), given.box_size, {}
    snapshots = [_snapshot(x, given.box_size, cosmo, seed) for x in given.snapshots or ()]
    runs, sizes, identities = zip(*snapshots, strict=True)
    if np.ptp(sizes) > 1e-6 * sizes[0]:
        raise InputError(f"The snapshots must have one box size, not {sorted(set(sizes))}")
    return list(runs), sizes[0], {"snapshots": dict(enumerate(identities))}


def _nodes(given: CampaignSettings, count: int, redshifts: list[float]) -> dict[str, Floats]:
    """Baryon parameters default to the paper's ranges, and the time to the snapshots' own."""
    stated = {name: (low, high) for name, (low, high) in (given.parameters or {}).items()}
    refuse_unknown(stated, (*BARYON_BOX, *COSMOLOGICAL, "a"), "parameter of a campaign")
    ranges = PAPER_BARYON_BOX | stated
    for limit in BARYON_LIMITS:
        for end in ranges.get(limit.name, ()):
            limit.enforce(end)
    if "a" in ranges and ranges["a"][0] <= 0:
        raise InputError(f"a must be above 0, not {ranges['a'][0]:g}")
    nodes = latin_hypercube(ranges, count, given.seed)
    nodes["z"] = 1 / nodes.pop("a") - 1 if "a" in nodes else np.resize(redshifts, count)
    if nodes["z"].min() < 0:
        raise InputError("A response ends today, so set the range of a to end at 1 or below")
    return nodes


def campaign_from(
    written: Mapping[str, Any], folder: Path
) -> tuple[Campaign | GravityCampaign, dict[str, Any]]:
    """A campaign, and all that its results depend on. Files are found relative to ``folder``.

    That record holds the settings as they are ``written``, with files' contents for their names.
    """
    given = CampaignSettings.of(written, folder=folder)
    cosmo = cosmology_from(**given.simulation.cosmology)
    runs, box_size, files = _runs(given.simulation, cosmo, given.seed)
    how = (
        partial(estimator_from, given.measurement, box_size, given.memory_gb),
        _geometry(given.measurement, box_size),
        Painting(**painting_options(given.measurement)),
    )
    record = {"simulation": written["simulation"] | files, "measurement": written["measurement"]}
    redshifts = sorted({run.z for run in runs})
    if given.nodes is None:
        if redshifts[0] < 0:
            raise InputError(f"The spectra end today, so leave out z = {redshifts[0]:g}")
        return GravityCampaign(cosmo, runs, *how), record | {"baryons": False, "seed": given.seed}
    nodes = _nodes(given, given.nodes, redshifts)
    return Campaign(cosmo, runs, nodes, *how, given.tolerance or TOLERANCE), record | {
        "parameters": written.get("parameters") or {},
        "nodes": given.nodes,
        "seed": given.seed,
        "design": float(f"{sum(x @ np.arange(given.nodes) for x in nodes.values()):.10g}"),
    }
