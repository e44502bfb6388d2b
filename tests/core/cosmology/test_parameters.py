import jax
import numpy as np
import pytest
from helpers import COSMO, D3A, worst

from emulator_core import (
    Cosmology,
    InputError,
    LinearTable,
    MatterSpectra,
    OutOfRangeError,
    cosmology_from,
)
from emulator_core.lensing.point import Point

K, Z = np.geomspace(1e-4, 20, 400), np.linspace(0, 2, 9)
SHAPE = {name: value for name, value in D3A.items() if name != "sigma8"}


@pytest.fixture(scope="module")
def power():
    return MatterSpectra(COSMO).linear_power(K, Z[:, None])


def test_s8():
    assert cosmology_from(**SHAPE, S8=0.8).sigma8 == pytest.approx(0.8 / np.sqrt(1.02))


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"S8": 0.8}, "exactly one of"),
        ({"omega_m": 0.3}, "Did you mean 'Omega_m'"),
        ({"h": float("nan")}, "h must be finite"),
        ({"h": "0.7"}, "h must hold real numbers"),
        ({"h": 68.1}, r"h = 68.1 is outside .*H0 / "),
        ({"m_nu": -0.1}, r"m_nu = -0.1 is outside \[0, 30\]"),
        ({"h": [0.6, 0.7]}, "use jax.vmap"),
    ],
)
def test_bad_parameters(change, message):
    with pytest.raises(InputError, match=message):
        MatterSpectra(cosmology_from(**D3A | change))


def test_a_table_gives_back_its_spectrum_in_either_orientation(power):
    for values in (power, power.T):
        matter = MatterSpectra(Cosmology(**SHAPE, linear=LinearTable(K, Z, values)))
        assert matter.cosmo.sigma8 == pytest.approx(0.807, rel=1e-5)
        assert worst(matter.linear_power(K, Z[:, None]), power) < 5e-4
    with pytest.raises(OutOfRangeError, match=r"z = 2.5 is outside \[0, 2\].*linear table"):
        matter.power(1, 2.5)


def test_tables_in_other_units_are_refused(power):
    with pytest.raises(InputError, match="not in h/Mpc"):
        Cosmology(**D3A, linear=LinearTable(K * 0.681, Z, power / 0.681**3))
    in_mpc = MatterSpectra(COSMO).comoving_distance(Z) / 0.681
    with pytest.raises(InputError, match="not comoving ones in Mpc/h"):
        MatterSpectra(Cosmology(**D3A, linear=LinearTable(K, Z, power, chi=in_mpc)))


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda p: (K[:300], Z, p[:, :300]), "must be positive and cover"),
        (lambda p: (K, Z[1:], p[1:]), "z must start at 0"),
        (lambda p: (K, Z[::-1], p), "z must increase"),
        (lambda p: (K, Z, p[::-1]), "must fall with redshift"),
        (lambda p: (K, Z, p[0]), "P has shape"),
        (lambda p: (K, Z, -p), "must be positive"),
        (lambda p: (K[::21], Z, p[:, ::21]), "too coarse"),
    ],
)
def test_bad_tables(power, spoil, message):
    with pytest.raises(InputError, match=message):
        LinearTable(*spoil(power))


def test_the_number_of_massive_neutrinos_is_a_static_choice():
    cosmo = cosmology_from(**SHAPE, S8=0.8, num_massive_neutrinos=3.0)
    assert jax.jit(lambda x: x)(cosmo).num_massive_neutrinos == 3
    assert len(jax.tree.leaves(cosmo)) == len(Cosmology.names())
    assert Point.from_flat(Point(cosmo).flat(1), 1, with_baryons=False).cosmo == cosmo
    for bad in (2, True, "3", np.array([1, 3])):
        with pytest.raises(InputError, match="num_massive_neutrinos must be fixed at 1 or 3"):
            Cosmology(**D3A, num_massive_neutrinos=bad)
