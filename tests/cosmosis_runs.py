"""Building CosmoSIS pipelines from the example, with modules that the tests write."""

import uuid
from functools import cache

import numpy as np
import pytest
from helpers import BARYONS, COSMO, D3A, gaussian_sources, installed

from bcm_likelihood.cli.main import main
from emulator_core import DataSet, InputError, LensingModel, cosmology_from

SHAPE = {name: value for name, value in D3A.items() if name != "sigma8"}
START = cosmology_from(**SHAPE, S8=0.81503)
COSMOLOGY = "cosmological_parameters"
#: The example's parameters, all fixed.
FIXED = {
    COSMOLOGY: {"omega_m": 0.306, "omega_b": 0.0486, "h0": 0.681, "n_s": 0.967, "sigma_8": 0.807},
    "baryon_parameters": {"m_c": 14, "m1_z0_cen": 11, "beta": -0.35, "eta": -0.35, "theta_inn": -1},
}
EDGES = [2.0, 6.0, 18.0, 54.0]
_MODELS = {}


@cache
def small_model():
    """Two source bins and xi+-, which compile in a few seconds."""
    return LensingModel(gaussian_sources(0.5, 0.9), xi_plus=EDGES, xi_minus=EDGES)


@cache
def small_data():
    values = np.array(small_model().predict(COSMO, BARYONS).vector)
    errors = np.diag((0.05 * values) ** 2)
    return DataSet(values=1.02 * values, covariance=errors, **small_model().survey())


class Runs:
    """Pipelines in ``folder``, which holds the examples."""

    def __init__(self, folder):
        self.folder = folder

    def example(self, modules, options=None, values=None):
        """The example's pipeline, with {"section.key": value} changed in its two files."""
        from cosmosis.runtime import Inifile, LikelihoodPipeline

        ini = self._read("euclid_dr1.ini", {"pipeline.modules": modules} | (options or {}))
        if not isinstance(values, Inifile):
            values = self._read("euclid_dr1_values.ini", values or {})
        return LikelihoodPipeline(ini, values=values)

    def _read(self, name, changes):
        from cosmosis.runtime import Inifile

        override = {tuple(key.split(".")): str(value) for key, value in changes.items()}
        return Inifile(str(self.folder / name), override=override)

    def small(self, modules="lensing likelihood", options=None, **sections):
        """On `small_data`, with `FIXED` and these sections of values; None removes a key."""
        from cosmosis.runtime import Inifile

        if not (path := self.folder / "small.npz").exists():
            small_data().save(path)
        merged = {name: FIXED.get(name, {}) | sections.get(name, {}) for name in FIXED | sections}
        values = {
            name: {key: str(x) for key, x in keys.items() if x is not None}
            for name, keys in merged.items()
        }
        return self.example(modules, {"lensing.data_file": path} | (options or {}), Inifile(values))

    def like(self, *arguments, **sections):
        """ln L of `small` at its start."""
        return start(self.small(*arguments, **sections))["likelihoods", "bcm_like"]

    def module(self, name, *lines):
        """The options for a module of the user's own, which runs ``lines`` on the block."""
        file = f"{name}_{uuid.uuid4().hex}.py"  # CosmoSIS imports each name only once.
        text = "import numpy as np\ndef setup(options): return {}\ndef execute(block, _):\n"
        (self.folder / file).write_text(text + "".join(f" {x}\n" for x in (*lines, "return 0")))
        return {f"{name}.file": file}


def start(pipeline):
    return pipeline.run_parameters(pipeline.start_vector())


@pytest.fixture(name="runs", scope="module")
def runs_fixture(tmp_path_factory):
    """Also keeps each compiled model for the next pipeline that has the same settings."""
    installed("cosmosis")
    # CosmoSIS keeps the output stream that it finds on import, which must outlast a test.
    import cosmosis.runtime  # noqa: F401

    from bcm_likelihood.cosmosis import lensing

    folder, build = tmp_path_factory.mktemp("cosmosis") / "my examples", lensing.lensing_model
    assert main(["examples", str(folder)]) == 0

    def remembered(**options):
        key = repr(options | {"sources": options["sources"].fingerprint()})
        if key not in _MODELS:
            _MODELS[key] = build(**options)
        return _MODELS[key]

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(lensing, "lensing_model", remembered)
        yield Runs(folder)


@pytest.fixture(name="refusal")
def refusal_fixture(capfd):
    """Gives the message with which a pipeline stops, at its set-up or at its first point."""

    def message(build):
        capfd.readouterr()
        with pytest.raises((InputError, SystemExit)) as stop:
            start(build())
        return capfd.readouterr().err if stop.type is SystemExit else str(stop.value)

    return message
