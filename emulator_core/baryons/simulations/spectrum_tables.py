"""S from the power spectra of a hydrodynamical run and of its gravity-only twin.

The tables have a row for each z and k, as in the library of van Daalen et al. (2020,
arXiv:1906.00968): z, k in h/Mpc, P in (Mpc/h)^3, and Delta^2 = k^3 P / (2 pi^2).
"""

import logging
from pathlib import Path

import numpy as np

from emulator_core._io.files import user_path
from emulator_core._io.text import WAVENUMBER, read_text_table
from emulator_core._jax.arrays import Floats
from emulator_core.baryons.simulations.ratios import MeasuredRatios
from emulator_core.errors import InputError

_NAMES = {"z": 0, "redshift": 0, "k": 1, "p": 2, "pk": 2, "p_k": 2, "power": 2}


def _spectra(path: Path) -> tuple[dict[float, tuple[Floats, Floats]], str]:
    """k and P at each redshift, and the unit of P."""
    table = read_text_table(path, _NAMES.__contains__, least_columns=3)
    named = {_NAMES[name]: index for index, name in enumerate(table.names) if name in _NAMES}
    columns = [named[role] for role in range(3)] if len(named) == 3 else [0, 1, 2]
    if len(named) < 3:
        # Without a header, only Delta^2 can confirm what the columns are.
        values = table.values().T
        if len(values) != 4 or not np.allclose(
            values[3], values[1] ** 3 * values[2] / (2 * np.pi**2), rtol=0.01
        ):
            raise InputError(f"{path} needs a header that names the columns z, k and P")
    z, power = np.round(table.column(columns[0]), 3), table.column(columns[2])
    k = table.column(columns[1], WAVENUMBER)
    order = np.argsort(k, kind="stable")
    z, k, power = z[order], k[order], power[order]
    return {x: (k[z == x], power[z == x]) for x in np.unique(z).tolist()}, table.units[columns[2]]


def ratios_of_spectra(hydro: Path, gravity: Path) -> MeasuredRatios:
    """S = P_hydro / P_gravity at the redshifts that both have; NaN where one P is not positive."""
    (above, unit), (below, other_unit) = _spectra(hydro), _spectra(gravity)
    if unit and other_unit and unit != other_unit:
        raise InputError(f"P is in {unit} in {hydro}, and in {other_unit} in {gravity}")
    shared = sorted(above.keys() & below.keys())
    if not shared:
        raise InputError(f"{hydro} and {gravity} have no redshift in common")
    if unpaired := sorted(above.keys() ^ below.keys()):
        logging.getLogger(__name__).warning(
            "Passed over, as one table lacks them: z = %s", unpaired
        )
    k, ratios = above[shared[0]][0], []
    for z in shared:
        (k_above, p_above), (k_below, p_below) = above[z], below[z]
        if not all(x.shape == k.shape and np.allclose(x, k, rtol=1e-3) for x in (k_above, k_below)):
            raise InputError(
                f"{hydro} and {gravity} must have the same wavenumbers at every redshift, and "
                f"differ at z = {z:g}. Are they of one box?"
            )
        usable = (p_above > 0) & (p_below > 0)
        ratios.append(np.divide(p_above, p_below, np.full(k.size, np.nan), where=usable))
    return MeasuredRatios(shared, k, ratios)


def load_ratios(source: str) -> MeasuredRatios:
    """From an ``.npz`` file of `MeasuredRatios`, or from two tables written as HYDRO,GRAVITY."""
    if source.endswith(".npz") or ".npz:" in source:
        return MeasuredRatios.load(source)
    names = source.split(",")
    if len(names) != 2:
        raise InputError(f"{source} is neither an .npz table, nor two tables of P as HYDRO,GRAVITY")
    return ratios_of_spectra(*(user_path(name.strip()) for name in names))
