"""Simulations, maps and galaxies in, numbers out."""

from typing import TYPE_CHECKING

from emulator_core.exports import on_first_use

if TYPE_CHECKING:
    from measurement.box.catalogue import Catalogue
    from measurement.box.estimator import BispectrumEstimator
    from measurement.box.halo_box import HaloBox
    from measurement.box.painting import Painting
    from measurement.box.particles import Particles
    from measurement.box.rescaling import best_scaling, rescaled
    from measurement.box.shells import shell_edges
    from measurement.box.snapshots import open_particles
    from measurement.box.spectra import BoxSpectra
    from measurement.box.toy import toy_box
    from measurement.galaxies.catalogue import Galaxies
    from measurement.galaxies.moments import galaxy_moments
    from measurement.sky.apertures import aperture_mass, aperture_moments

__all__ = [
    "BispectrumEstimator",
    "BoxSpectra",
    "Catalogue",
    "Galaxies",
    "HaloBox",
    "Painting",
    "Particles",
    "aperture_mass",
    "aperture_moments",
    "best_scaling",
    "galaxy_moments",
    "open_particles",
    "rescaled",
    "shell_edges",
    "toy_box",
]
__getattr__ = on_first_use(
    __name__,
    {
        "box.catalogue": "Catalogue",
        "box.estimator": "BispectrumEstimator",
        "box.halo_box": "HaloBox",
        "box.painting": "Painting",
        "box.particles": "Particles",
        "box.rescaling": "best_scaling rescaled",
        "box.shells": "shell_edges",
        "box.snapshots": "open_particles",
        "box.spectra": "BoxSpectra",
        "box.toy": "toy_box",
        "galaxies.catalogue": "Galaxies",
        "galaxies.moments": "galaxy_moments",
        "sky.apertures": "aperture_mass aperture_moments",
    },
)
