"""The posterior of a Cobaya run, from the very model that `cobaya-run` builds."""

import numbers
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from types import ModuleType
from typing import TYPE_CHECKING, Any

import numpy as np

from bcm_likelihood.inference.posterior import Posterior, Prior
from bcm_likelihood.inference.priors import SIGMAS
from emulator_core import Baryons, InputError, Systematics
from emulator_core._io.optional import require
from emulator_core.baryons.responses.base import Response
from emulator_core.cosmology.parameters import SPECIES

if TYPE_CHECKING:
    import cobaya.prior
    from cobaya.parameterization import Parameterization
    from cobaya.typing import InfoDict


@contextmanager
def _cobaya(origin: object) -> Iterator[ModuleType]:
    """Give the library, and report what it refuses as a fault of ``origin``."""
    cobaya = require("cobaya", "cobaya")
    try:
        yield cobaya
    except (cobaya.LoggedError, cobaya.yaml.InputSyntaxError, OSError) as error:
        raise InputError(f"{origin}: {error}") from error


def _settings(path: Path) -> "InfoDict":
    with _cobaya(path) as cobaya:
        settings = cobaya.yaml.yaml_load_file(str(path))
    if not isinstance(settings, dict):
        raise InputError(f"{path} must be a Cobaya YAML file")
    return settings


def _prior(name: str, pdf: Any, reference: Any, latex: str) -> Prior:
    """From the SciPy distributions that Cobaya has made of a parameter's prior and ref."""
    if pdf.dist.name == "uniform":
        # Cobaya adds the width to the lower end, which can overshoot the upper by a rounding error.
        low, high = (float(f"{x:.14g}") for x in pdf.support())
        sigma = None
    elif pdf.dist.name == "norm":
        sigma = float(pdf.std())
        low, high = pdf.mean() - SIGMAS * sigma, pdf.mean() + SIGMAS * sigma
    else:
        raise InputError(f"The prior of {name} must be uniform or normal here, not {pdf.dist.name}")
    start = float(reference if isinstance(reference, numbers.Real) else reference.mean())
    start = (low + high) / 2 if np.isnan(start) else start
    if not low < high or not low <= start <= high:
        raise InputError(f"The prior of {name} is empty, or does not hold its ref")
    return Prior(low, high, start, sigma, latex)


def _parameters(
    parameterization: "Parameterization", prior: "cobaya.prior.Prior"
) -> dict[str, Prior | float]:
    """The sampled and the fixed parameters; derived ones are passed over."""
    sampled, fixed = parameterization.sampled_params(), parameterization.constant_params()
    for name in parameterization.input_params():
        if name not in sampled and not isinstance(fixed.get(name), numbers.Real):
            raise InputError(f"{name} cannot be a function here; use Cobaya itself for that")
    declared = Baryons.declared() | Systematics.declared()
    stated = parameterization.sampled_params_info()
    labels = parameterization.labels() | {
        name: declared[name].latex
        for name in declared.keys() & stated
        if "latex" not in stated[name]
    }
    distributions = zip(prior.params, prior.pdf, prior.ref_pdf, strict=True)
    priors = {name: _prior(name, pdf, ref, labels[name]) for name, pdf, ref in distributions}
    return priors | {name: float(value) for name, value in fixed.items()}


def parameters_from(params: Mapping[str, object], response: Response) -> dict[str, Prior | float]:
    """Those of a Cobaya ``params`` block, with `Feedback`'s defaults for ``response``."""
    with _cobaya("params") as cobaya:
        from bcm_likelihood.cobaya.feedback import default_parameters

        try:
            merged = cobaya.input.merge_params_info(
                [default_parameters(response.parameters), params]
            )
            parameterization = cobaya.parameterization.Parameterization(merged)
            prior = cobaya.prior.Prior(parameterization)
        except (TypeError, ValueError, AttributeError, KeyError) as error:
            raise InputError(f"params: {error}") from error
    return _parameters(parameterization, prior)


def read_run(path: Path, **overrides: object) -> Posterior:
    """The posterior of a Cobaya YAML file that has our Gravity, any Feedback, and one Lensing.

    Cobaya parses the file and builds the model, so the same options and priors are refused as by
    `cobaya-run`. ``overrides`` replace options of Lensing. Paths start at the working folder.
    """
    settings = _settings(path)
    blocks = settings.get("likelihood")
    refusal = InputError(
        f"{path} must have only the components Gravity, Feedback and one Lensing, and no prior "
        "block; use Cobaya itself for anything else"
    )
    theories = settings.get("theory") or {}
    if not isinstance(blocks, dict) or len(blocks) != 1 or settings.get("prior"):
        raise refusal
    if {"camb", "classy"} & set(theories):  # They would first complain of their own parameters.
        raise refusal
    [(label, options)] = blocks.items()
    blocks[label] = dict(options or {}) | overrides
    of_model = ("theory", "likelihood", "params", "auto_params", "packages_path", "debug")
    with _cobaya(path) as cobaya:
        from bcm_likelihood.cobaya import Feedback, Gravity, Lensing

        model = cobaya.get_model({name: settings[name] for name in of_model if name in settings})
    [lensing] = model.likelihood.values()
    if type(lensing) is not Lensing or {type(x) for x in model.theory.values()} - {
        Gravity,
        Feedback,
    }:
        raise refusal
    if lensing.settings.prefix:
        raise InputError(f"{path} has one Lensing, so leave out its prefix")
    parameters = _parameters(model.parameterization, model.prior)
    [gravity] = [x for x in model.theory.values() if isinstance(x, Gravity)]
    if gravity.settings.num_massive_neutrinos != 1:
        parameters[SPECIES] = gravity.settings.num_massive_neutrinos
    return Posterior(lensing.likelihood, parameters, baryons=lensing.settings.baryons)


def chain_of(path: Path) -> Path:
    """The prefix of a run's chain. As in Cobaya, an output that ends in / is a folder."""
    output = str(_settings(path).get("output") or Path("chains", path.stem))
    return Path(output, path.stem) if output.endswith("/") else Path(output)
