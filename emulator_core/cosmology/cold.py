"""The amplitude of cold matter (dark matter and baryons), which haloes are made of."""

from functools import cache

import jax
import jax.numpy as jnp

from emulator_core._io.archive import shipped
from emulator_core._jax.arrays import Array, ArrayLike
from emulator_core.cosmology.correction import late_inputs
from emulator_core.cosmology.parameters import Cosmology
from emulator_core.networks.network import Network


@cache
def cold_network() -> Network:
    """The shipped network for ln(sigma8_cold / sigma8) / (Omega_nu / Omega_m)."""
    return Network.load(shipped("cold_sigma8.npz"))


def cold_inputs(cosmo: Cosmology) -> dict[str, ArrayLike]:
    """What that network reads."""
    inputs = late_inputs(cosmo, 0.0)
    return {name: x for name, x in inputs.items() if not name.endswith("_z")} | {"n_s": cosmo.n_s}


def cold_sigma8(cosmo: Cosmology, network: Network | None = None) -> Array:
    """sigma8 of cold matter today; exactly sigma8 for massless neutrinos.

    A `LinearTable` admits cosmologies beyond the network's. They keep their own neutrino
    fraction, and take the share of it that streams freely from the nearest trained one.
    """
    network = network or cold_network()
    nearest = {name: jnp.clip(getattr(cosmo, name), *ends) for name, ends in network.bounds.items()}
    nearest["wa"] = jnp.minimum(nearest["wa"], -nearest["w0"])
    trained = Cosmology(
        **cosmo.numbers() | nearest, linear=None, num_massive_neutrinos=cosmo.num_massive_neutrinos
    )
    streaming = network(cold_inputs(trained))[0]
    return cosmo.sigma8 * jnp.exp(streaming * cosmo.Omega_nu / cosmo.Omega_m)


@jax.jit
def with_cold_matter(cosmo: Cosmology) -> dict[str, ArrayLike]:
    """The parameters by name, and Omega_cold and sigma8_cold beside them."""
    return cosmo.numbers() | {"Omega_cold": cosmo.Omega_cold, "sigma8_cold": cold_sigma8(cosmo)}
