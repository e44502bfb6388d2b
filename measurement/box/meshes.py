"""Meshes in users' files, which may hold a density or its contrast."""

import numpy as np

from emulator_core.errors import InputError

#: The mean of a contrast must be below this share of its rms.
_OFF_CENTRE = 0.1


def contrast_scale(mesh: np.ndarray, name: str) -> float:
    """What to divide ``mesh`` by: its mean if it is a density, and 1 if it is a contrast."""
    planes = (np.asarray(plane, dtype=float) for plane in mesh)
    lowest, mean, square = np.transpose([(x.min(), x.mean(), np.mean(x**2)) for x in planes])
    if not np.isfinite(square).all():
        plane = np.argmin(np.isfinite(square))
        raise InputError(f"{name} holds a NaN or an infinite value in plane {plane}")
    if lowest.min() >= 0 and mean.mean() > 0:
        return float(mean.mean())
    if not abs(mean.mean()) < _OFF_CENTRE * np.sqrt(square.mean()):
        raise InputError(
            f"{name} has the mean {mean.mean():.3g} and the minimum {lowest.min():.3g}, so it is "
            "neither a density nor a density contrast"
        )
    return 1.0
