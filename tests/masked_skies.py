"""Skewed skies, masks and uneven noise, made with healpy alone."""

import healpy as hp
import numpy as np


def shear_of(kappa):
    """HEALPix's Q + iU."""
    nside, ell = hp.get_nside(kappa), np.arange(1, 3 * hp.get_nside(kappa))
    factor = np.append(0, np.sqrt((ell + 2) * (ell - 1) / (ell * (ell + 1))))
    e_mode = hp.almxfl(hp.map2alm(kappa, iter=0), factor)
    q, u = hp.alm2map_spin([e_mode, 0 * e_mode], nside, 2, 3 * nside - 1)
    return q + 1j * u


def lognormal_sky(nside, seed, slope=-1.4, refinement=2):
    """The convergence and its shear, with C_ell ~ ell^slope, averaged over finer pixels."""
    fine = refinement * nside
    white = hp.map2alm(np.random.default_rng(seed).normal(size=12 * fine**2), iter=0)
    ell = np.arange(3 * fine)
    field = hp.alm2map(hp.almxfl(white, (ell + nside / 16) ** (slope / 2) * (ell > 1)), fine)
    kappa = 0.01 * np.expm1(0.6 * field / field.std())
    shear = shear_of(kappa)
    averaged = hp.ud_grade([kappa - kappa.mean(), shear.real, shear.imag], nside)
    return averaged[0], averaged[1] + 1j * averaged[2]


def holes(nside, arcmin, share, seed=0):
    """False in random discs of that radius, or single pixels for 0, over ``share`` of the sky."""
    rng, seen = np.random.default_rng(seed), np.ones(12 * nside**2, bool)
    if not arcmin:
        return rng.random(len(seen)) > share
    radius = np.radians(arcmin / 60)
    for centre in rng.normal(size=(round(-np.log(1 - share) * 4 / radius**2), 3)):
        seen[hp.query_disc(nside, centre / np.linalg.norm(centre), radius)] = False
    return seen


def cap(nside, area, latitude=-35, longitude=40):
    """A disc of about ``area`` deg^2, with a wavy edge."""
    colatitude, ra = hp.pix2ang(nside, np.arange(12 * nside**2))
    cosine = hp.ang2vec(colatitude, ra) @ hp.ang2vec(longitude, latitude, lonlat=True)
    return 1 - cosine < 2 * area / 41253 * (1 + 0.3 * np.sin(9 * ra) * np.sin(11 * colatitude))


def depth(nside, scatter, seed=0):
    """A smooth lognormal map with a mean of 1."""
    white = np.random.default_rng(seed).normal(size=12 * nside**2)
    field = hp.smoothing(white, sigma=5 * hp.nside2resol(nside), iter=0, lmax=nside)
    field = np.exp(np.sqrt(np.log1p(scatter**2)) * field / field.std())
    return field / field.mean()


def mean_ellipticity(counts, rng, sigma=0.3):
    """Of galaxies of random shapes in each pixel; 0 where there are none."""
    draw = rng.normal(size=len(counts)) + 1j * rng.normal(size=len(counts))
    return sigma * draw * (counts > 0) / np.sqrt(np.maximum(counts, 1))


def turned(field, count=8):
    """Up to eight copies of one sky, turned by quarters and mirrored, so pixel for pixel."""
    nside = hp.npix2nside(field.shape[-1])
    colatitude, ra = hp.pix2ang(nside, np.arange(field.shape[-1]))
    for step in range(count):
        north = np.pi - colatitude if step % 2 else colatitude
        moved = field[..., hp.ang2pix(nside, north, ra + step // 2 * np.pi / 2)]
        yield moved.conj() if step % 2 else moved


def write_takahashi(path, maps, piece=1001):
    """Fortran's sequential records, with a long one split as compilers do at 2 GB."""
    sizes = np.int32(hp.get_nside(maps)).tobytes() + np.int64(len(maps[0])).tobytes()
    with path.open("wb") as file:
        for record in (sizes, *(x.astype("<f4").tobytes() for x in maps)):
            for start in range(0, len(record), piece):
                part = record[start : start + piece]
                head = -len(part) if start + piece < len(record) else len(part)
                tail = -len(part) if start else len(part)
                file.write(np.int32(head).tobytes() + part + np.int32(tail).tobytes())
