"""Products of aperture masses as integrals over correlation functions, on the flat sky.

For filters U_i, the mean of M_1 M_2 (M_3) is the correlation function times the kernel

    T(x_1, x_2, x_3) = Int d^2z U_1(x_1 - z) U_2(x_2 - z) U_3(x_3 - z),

integrated over all separations (Jarvis et al. 2004; Schneider, Kilbinger & Lombardi 2005). With
p = 1 / radius^2 and positions as complex numbers, the filter is p (1 - p |x|^2 / 2) / (2 pi) times
exp(-p |x|^2 / 2) for the convergence, and p^2 x^2 / (4 pi) times the same for the shear. So T is a
Gaussian times the mean of a polynomial over a Gaussian z, which has a closed form.

T is also the correlation function of a field whose spectrum or bispectrum is the product of the
three filters' transforms.
"""

import numpy as np
from numpy.typing import NDArray

from emulator_core._jax.arrays import Floats

Points = NDArray[np.complex128]


def _convergence(p: Floats, q: Points, v: Floats) -> list[Floats]:
    """The mean of Prod (1 - p |q - z|^2 / 2), for <|z|^2n> = n! v^n."""
    a, b, c = 1 - p * np.abs(q) ** 2 / 2, p * q / 2, -p / 2

    def dot(i: int, j: int) -> Floats:
        return 2 * (b[i] * b[j].conj()).real

    if len(p) == 2:
        return [a[0] * a[1] + v * (a[0] * c[1] + a[1] * c[0] + dot(0, 1)) + 2 * v**2 * c[0] * c[1]]
    total = a[0] * a[1] * a[2] + 6 * v**3 * c[0] * c[1] * c[2]
    for i, j, k in [(0, 1, 2), (1, 2, 0), (2, 0, 1)]:
        total += v * c[i] * a[j] * a[k] + 2 * v**2 * a[i] * c[j] * c[k]
        total += dot(j, k) * (v * a[i] + 2 * v**2 * c[i])
    return [total]


def _shear(q: Points, v: Floats) -> list[Floats]:
    """The mean of Prod (q - z)^2, and the same with each factor conjugated in turn."""
    if len(q) == 2:
        mixed = q[0].conj() * q[1]
        plus, minus = mixed**2 + 4 * v * mixed + 2 * v**2, (q[0] * q[1]) ** 2
        return [plus.real / np.sqrt(2), minus.real / np.sqrt(2)]
    natural = [(q[0] * q[1] * q[2]) ** 2]
    for i, j, k in [(0, 1, 2), (1, 2, 0), (2, 0, 1)]:
        product, total = q[j] * q[k], q[j] + q[k]
        mixed = q[i].conj() * product
        natural.append(mixed * (mixed + 4 * v * total) + 2 * v**2 * (total**2 + 2 * product))
    return [part / 2 for x in natural for part in (x.real, x.imag)]


def kernels(radii: Floats, points: Points, *, is_shear: bool) -> Floats:
    """T as [product, component, configuration], in arcmin^-2 for two legs and arcmin^-4 for three.

    The components of the shear are scaled such that a plain sum over them of one T times another
    is what the first product measures of the second's field. Those of two legs are T+ and T-.

    Args:
        radii: [product, leg] in arcmin, for two or three legs.
        points: [leg, configuration] in arcmin. Two legs lie on the real axis.
        is_shear: Whether the filters are applied to the shear.
    """
    p = 1 / radii.T[..., None] ** 2
    total = p.sum(axis=0)
    q = points[:, None] - (p * points[:, None]).sum(axis=0) / total
    heights = p**2 / (4 * np.pi) if is_shear else p / (2 * np.pi)
    exponent = (p * (q.real**2 + q.imag**2)).sum(axis=0) / 2
    gaussian = 2 * np.pi / total * heights.prod(axis=0) * np.exp(-exponent) * (exponent < 30)
    means = _shear(q, 2 / total) if is_shear else _convergence(p, q, 2 / total)
    return np.stack(means, axis=1) * gaussian[:, None]
