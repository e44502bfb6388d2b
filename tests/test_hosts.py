"""What we use of JAX, Cobaya and CosmoSIS without their promise. A failure here is their change."""

import pytest
from cobaya import Likelihood, Theory, get_model
from cobaya.install import install
from cosmosis_runs import runs_fixture, start  # noqa: F401

from bcm_likelihood.cobaya import host as cobaya_host
from bcm_likelihood.cosmosis import host as cosmosis_host


def test_jax_has_what_internals_needs():
    from jax._src import compilation_cache, config, xla_bridge

    assert isinstance(xla_bridge.backends_are_initialized(), bool)
    assert callable(compilation_cache.reset_cache)
    for switch, value in [
        (config.compilation_cache_dir, "folder"),
        (config.compilation_cache_max_size, 7),
        (config.persistent_cache_min_compile_time_secs, 7.0),
    ]:
        with switch(value):
            assert switch.value == value
        assert switch.value != value


def test_cobaya_shows_its_providers_and_the_inputs_of_camb():
    one = {"external": lambda _self: 0.0, "requires": {"Pk_grid": {"z": [0], "k_max": 1}}}
    params = {"H0": 70, "ombh2": 0.02, "omch2": 0.1, "As": 2e-9}
    theory = {"camb": {"path": "global"}}
    model = get_model({"theory": theory, "likelihood": {"one": one}, "params": params})
    camb = cobaya_host.providers(model.provider)["Pk_grid"]
    assert camb is model.theory["camb"]
    assert set(cobaya_host.input_names(camb)) == set(params)


class Watched(Theory):
    response = "halo"
    asked = None

    @classmethod
    def is_installed(cls, **_):
        Watched.asked = cobaya_host.response_being_installed()
        return True

    @classmethod
    def install(cls, **_):
        pytest.fail("There is nothing to install")


def test_cobaya_s_installer_shows_the_options(tmp_path):
    info = {"theory": {"test_hosts.Watched": {"response": "mine"}}, "likelihood": {"one": None}}
    install(info, path=str(tmp_path), test=True, no_set_global=True)
    assert Watched.asked == "mine"


def test_cosmosis_shows_its_pipeline_and_its_log(runs):
    run = runs.small(
        "cosmology", {"cosmology.spectra": "F"}, cosmological_parameters={"h0": "0.6 0.7 0.8"}
    )
    pipeline = run.modules[0].data.pipeline
    assert (pipeline.name, pipeline.module_names) == ("cosmology", ["cosmology"])
    assert pipeline.parameters["cosmological_parameters", "h0"] == pytest.approx((0.6, 0.8))
    assert (pipeline.inherited, pipeline.own["spectra"]) == ({"here"}, False)
    assert set(pipeline.ours) == {"cosmology"}
    assert run.extra_saves == [("BCM", "EXTRAPOLATED")]
    entries = list(cosmosis_host.log_entries(start(run)))
    assert ("cosmology", "READ-OK", "cosmological_parameters", "h0") in entries


def test_cobaya_lets_a_later_component_replace_a_derived_value():
    class First(Theory):
        params = {"x": None, "mark": {"derived": True}}  # noqa: RUF012

        def calculate(self, state, want_derived=True, **_):
            state["derived"], state["y"] = {"mark": 0.0}, 0.0

        def get_y(self):
            return 0.0

    class Second(Likelihood):
        def get_requirements(self):
            return ["y"]

        def calculate(self, state, want_derived=True, **_):
            state["derived"], state["logp"] = {"mark": 1.0}, 0.0

    model = get_model({"theory": {"a": First}, "likelihood": {"b": Second}, "params": {"x": 1}})
    assert list(model.loglike({})[1]) == [1.0]
