from dataclasses import replace

import numpy as np
import pytest
from helpers import worst
from particle_mesh import THE_ONE, compare
from scipy.integrate import quad

from emulator_core import InputError, MatterSpectra
from measurement import HaloBox, best_scaling, rescaled, toy_box


def test_a_lower_amplitude_is_an_earlier_time():
    scaling = best_scaling(THE_ONE, replace(THE_ONE, sigma8=0.75), 0.0)
    assert worst(scaling.length, 1) < 2e-3
    assert worst(MatterSpectra(THE_ONE).growth(scaling.z), 0.75 / 0.9) < 1e-3
    chosen = best_scaling(THE_ONE, replace(THE_ONE, sigma8=0.75), 0.0, snapshots=[0, 0.4, 1])
    assert chosen.z == 0.4
    assert scaling.mismatch < chosen.mismatch


def test_a_higher_amplitude_is_a_time_after_today():
    z = best_scaling(THE_ONE, replace(THE_ONE, sigma8=1.0), 0.0).z

    def growth(a):  # Heath (1977)
        rate = lambda a: np.sqrt(0.307 / a**3 + 0.693)  # noqa: E731
        return rate(a) * quad(lambda x: (x * rate(x)) ** -3, 0, a)[0]

    assert worst(growth(1 / (1 + z)) / growth(1), 1 / 0.9) < 2e-3


@pytest.mark.slow
def test_against_a_simulation_of_the_target():
    target = replace(THE_ONE, Omega_m=0.25, Omega_b=0.04, sigma8=0.8)
    _, corrected, stretched = compare(target, 0.0, box_size=100.0, n=64, steps=12)
    assert np.abs(corrected).max() < 0.03 < np.abs(stretched).max()


def test_a_snapshot_that_is_too_far_off_is_refused():
    box = HaloBox.of(*toy_box(THE_ONE, 0, 30, 30_000), THE_ONE, 0)
    with pytest.raises(InputError, match="misses sigma"):
        rescaled(box, THE_ONE, 1.0)
    with pytest.raises(InputError, match="cold matter"):
        rescaled(box, replace(THE_ONE, m_nu=0.06), 0.0)
    assert np.allclose(rescaled(box, THE_ONE, 0).haloes.masses, box.haloes.masses, rtol=1e-4)
