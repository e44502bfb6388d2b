"""The likelihood of the vector that the lensing module of the same ``name`` has predicted."""

from typing import Any

import numpy as np

from bcm_likelihood.cosmosis import lensing, pipeline
from bcm_likelihood.cosmosis.module import Module, entry_points, read_options
from bcm_likelihood.likelihood import Likelihood
from emulator_core import InputError

_DEFAULTS = {
    "name": "bcm",
    "form": "auto",
    "n_mocks": None,
    "n_parameters": None,
    "theory_error": 1e-3,
    "compression": None,
}
#: The samplers that read the covariance from the block, which is slow to copy at every step.
_NEED_MATRICES = ("fisher", "test")


class LensingLikelihood(Module):
    """Writes ``likelihoods/<name>_like``, and the usual entries of ``data_vector``."""

    def __init__(self, options: Any) -> None:
        super().__init__()
        given = read_options(options, _DEFAULTS)
        self._name = given.pop("name")
        if self._name not in lensing.SURVEYS:
            raise InputError(f"Put the lensing module with name = {self._name} before this one")
        survey = lensing.SURVEYS[self._name]
        if given["n_parameters"] is None and pipeline.parameters():
            given["n_parameters"] = sum(x.is_varied() for x in pipeline.parameters())
        self._likelihood = likelihood = Likelihood(survey.data, model=survey.model, **given)
        self._constants = {"data": likelihood.compress(survey.data.values)}
        self._constants["n"] = len(self._constants["data"])
        samplers = options.get_string("runtime", "sampler", "test").split()
        if set(samplers) & set(_NEED_MATRICES):
            self._constants["covariance"] = likelihood.covariance
            self._constants["inverse_covariance"] = likelihood.precision()

    def run(self, block: Any) -> None:
        """Score the vector."""
        vector = block[f"{self._name}_lensing", "vector"]
        chi2 = self._likelihood.chi2_of_vector(vector)
        results = {"theory": np.array(self._likelihood.compress(vector)), "chi2": float(chi2)}
        for key, value in (self._constants | results).items():
            block["data_vector", f"{self._name}_{key}"] = value
        block["likelihoods", f"{self._name}_like"] = self._likelihood.score_vector(vector)


setup, execute = entry_points(LensingLikelihood)
