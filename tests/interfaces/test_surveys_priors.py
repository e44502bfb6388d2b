"""DES's and KiDS's priors run as they are published, in their own parameters, with baryons."""

import numpy as np
import pytest
from cobaya import get_model
from cosmosis_runs import COSMOLOGY, FIXED, runs_fixture  # noqa: F401
from helpers import TABLE_4

from emulator_core.cosmology.parameters import SPECIES
from emulator_core.cosmology.published_priors import PUBLISHED

GRAVITY, FEEDBACK, LENSING = (
    f"bcm_likelihood.cobaya.{x}" for x in ("Gravity", "Feedback", "Lensing")
)
COSMOSIS = {
    "omega_c": "omch2",
    "omega_b": "ombh2",
    "h": "h0",
    "m_nu": "mnu",
    "S8": "s_8",
    "w0": "w",
}
#: As in docs/cobaya.md.
FROM_PHYSICAL = {
    "Omega_m": "lambda omega_c, omega_b, m_nu, h: (omega_c + omega_b + m_nu / 93.04) / h**2",
    "Omega_b": "lambda omega_b, h: omega_b / h**2",
}


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::emulator_core.ExtrapolationWarning")
@pytest.mark.parametrize("name", ["DES", "KiDS", "KiDS, w0-wa"])
def test_both_frameworks_take_the_whole_prior(runs, name):
    box = PUBLISHED[name]
    varied = {x: ends for x, ends in box.items() if ends[0] < ends[1]}
    fixed = {x: ends[0] for x, ends in box.items() if x not in varied}

    values = {x: f"{low} {(low + high) / 2} {high}" for x, (low, high) in varied.items()} | fixed
    values = {COSMOSIS.get(x, x).lower(): value for x, value in values.items()}
    options = {"likelihood.gravity_error": "F"}
    pipeline = runs.small(options=options, **{COSMOLOGY: dict.fromkeys(FIXED[COSMOLOGY]) | values})
    keys = {COSMOSIS.get(x, x).lower(): x for x in varied}

    params = {x: {"prior": ends, "drop": x.startswith("omega")} for x, ends in varied.items()}
    lensing = {"data_file": str(runs.folder / "small.npz"), "gravity_error": False}
    theory = {GRAVITY: {SPECIES: fixed.pop(SPECIES, 1)}, FEEDBACK: None}
    params |= fixed | TABLE_4 | (FROM_PHYSICAL if "omega_c" in box else {})
    model = get_model({"theory": theory, "likelihood": {LENSING: lensing}, "params": params})

    rng, marks = np.random.default_rng(0), set()
    for _ in range(60):
        point = {x: rng.uniform(*ends) for x, ends in varied.items()}
        loglike, derived = model.loglikes(point, as_dict=True)
        like, extra = pipeline.likelihood([point[keys[x.name]] for x in pipeline.varied_params])
        assert np.isfinite(like) == (point.get("w0", -1) + point.get("wa", 0) < 0)
        assert like == pytest.approx(loglike[LENSING], rel=1e-9)
        if np.isfinite(like):
            assert extra == [derived["extrapolated"]]
            marks |= set(extra)
    assert marks == {0, 1}
