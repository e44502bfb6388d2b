"""The package inside other people's processes and JAX transformations."""

import os

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from helpers import BARYONS, COSMO, TABLE_4, run_python, worst

from emulator_core import Baryons, LensingModel, Sources, load_response
from emulator_core._jax.execution import run

CONSTANT = np.array([1.0, 1.0 + 1e-9])


def delicate(x, count):
    """Zero in float32, and x^3 in float64."""
    return {"value": 1e9 * jnp.diff(x**3 * CONSTANT)[0], "count": count + 1, "positive": x > 0}


@pytest.mark.slow
@pytest.mark.parametrize("x64", [False, True])
def test_transformations_keep_float64_inside(x64):
    def f(x):
        return run(jax.jit(delicate), x, 3)["value"]

    with jax.enable_x64(x64):
        results = [
            (jax.jit(f)(2.0), 8),
            (jax.grad(f)(2.0), 12),
            (jax.grad(jax.jit(f))(2.0), 12),
            (jax.jit(jax.hessian(f))(2.0), 12),
            (jax.grad(jax.grad(jax.grad(f)))(2.0), 6),
            (jax.vmap(jax.jit(jax.grad(f)))(jnp.array([1.0, 2.0])), [3, 12]),
            (jax.jit(lambda y: y * f(2.0))(1.0), 8),
        ]
    for result, expected in results:
        assert result.dtype == (np.float64 if x64 else np.float32)
        assert worst(result, expected) < 1e-5


@pytest.mark.slow
def test_traced_points_out_of_range_are_flagged_and_nan():
    model, masses = LensingModel(Sources(1.0, 1.0), map2=[2, 4]), jnp.array([14.0, 17.0])

    def baryons(log_mc):
        return Baryons(**TABLE_4 | {"log_mc": log_mc})

    batch = jax.vmap(lambda x: model.predict(COSMO, baryons(x)))(masses)
    assert batch.valid.tolist() == [True, False]
    assert worst(batch.map2[0], model.predict(COSMO, BARYONS).map2) < 1e-6
    assert np.isnan(batch.map2[1]).all()
    s = jax.vmap(lambda x: load_response().power(1.0, 0.0, COSMO, baryons(x)))(masses)
    assert np.isnan(s).tolist() == [False, True]


def test_importing_changes_and_prints_nothing():
    result = run_python(
        """
import sys, jax
before = dict(jax.config.values)
from bcm_likelihood import Likelihood
import emulator_core, measurement
assert all(jax.config.values[name] == value for name, value in before.items())
assert not jax._src.xla_bridge.backends_are_initialized()
assert not {"cobaya", "matplotlib", "healpy", "camb", "optax", "astropy"} & set(sys.modules)
"""
    )
    assert result.stdout + result.stderr == ""


@pytest.mark.slow
@pytest.mark.parametrize(
    ("warm", "expected"), [(False, "value"), (True, "Use MPI, or a spawn pool")]
)
def test_forked_workers_work_or_stop_at_once(warm, expected):
    result = run_python(
        f"""
import multiprocessing, jax.numpy as jnp
from bcm_likelihood import Likelihood
from emulator_core import Baryons, Cosmology
likelihood = Likelihood.from_file("euclid_dr1")
def work(sigma8):
    cosmo = Cosmology(Omega_m=0.3, Omega_b=0.05, sigma8=sigma8, h=0.7, n_s=0.96)
    return likelihood.log_likelihood(cosmo, Baryons(**{TABLE_4}))
if {warm}:
    jnp.ones(3).sum().block_until_ready()
with multiprocessing.get_context("fork").Pool(1) as pool:
    try:
        print("value", pool.map(work, [0.8]))
    except RuntimeError as error:
        print(error)
""",
        timeout=100,
    )
    assert expected in result.stdout


@pytest.mark.slow
def test_compilations_are_kept_without_leaving_a_switch_on(tmp_path):
    code = """
import jax
from emulator_core import Cosmology, MatterSpectra
hits, before = [], dict(jax.config.values)
jax.monitoring.register_event_listener(lambda name, **_: hits.append(name.endswith("cache_hits")))
power = MatterSpectra(Cosmology(Omega_m=0.3, Omega_b=0.05, sigma8=0.8, h=0.7, n_s=0.96)).power(1, 0)
print(any(hits), before == jax.config.values, power)
"""

    def start():
        return run_python(code, env=os.environ | {"BCM_CACHE_DIR": str(tmp_path)}).stdout.split()

    first, second = start(), start()
    assert (first[:2], second) == (["False", "True"], ["True", *first[1:]])
    for path in tmp_path.glob("compiled/*/*"):
        path.write_bytes(path.read_bytes()[:100])
    assert start() == first
