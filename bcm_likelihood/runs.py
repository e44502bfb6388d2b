"""Reading the Cobaya YAML file of a run, for the commands that work without Cobaya."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from bcm_likelihood.likelihood import Likelihood
from bcm_likelihood.posterior import Posterior, Prior
from bcm_likelihood.settings import mapping, number, numbers, read_yaml
from emulator_core import InputError, load_response
from emulator_core.baryons.parameters import FIDUCIAL, PAPER_BARYON_BOX
from emulator_core.responses.base import Response

_PREFIX = "bcm_likelihood.cobaya."
#: These matter to Cobaya alone.
_IGNORED = ("accept_truncation", "speed", "stop_at_error", "class", "type")
#: A normal prior is taken to end at this many sigma.
_SIGMAS = 5.0


def _components(block: Any, name: str) -> dict[str, dict[str, Any]]:
    found = {}
    for label, given in mapping(name, block or {}).items():
        options = mapping(label, given or {})
        kind = str(options.get("class", label)).removeprefix(_PREFIX)
        kind += " again" * (kind in found)
        found[kind] = {x: y for x, y in options.items() if x not in _IGNORED}
    return found


def _prior(name: str, given: Mapping[str, Any]) -> Prior:
    stated = given["prior"]
    if isinstance(stated, list) and len(stated) == 2:
        stated = {"min": stated[0], "max": stated[1]}
    stated = mapping(f"the prior of {name}", stated, ("dist", "min", "max", "loc", "scale"))
    kind = str(stated.pop("dist", "uniform"))
    values = {key: number(f"{key} of {name}", x) for key, x in stated.items()}
    if kind not in ("uniform", "norm") or sorted(values) not in (
        [["loc", "scale"]] + [["max", "min"]] * (kind == "uniform")
    ):
        raise InputError(f"The prior of {name} must be {{min, max}} or {{dist: norm, loc, scale}}")
    if kind == "norm":
        loc, scale = values["loc"], values["scale"]
        low, high, sigma = loc - _SIGMAS * scale, loc + _SIGMAS * scale, scale
    else:
        low, sigma = values.get("min", values.get("loc", 0.0)), None
        high = values["max"] if "max" in values else low + values["scale"]
    start = given.get("ref", (low + high) / 2)
    if isinstance(start, Mapping):
        ends = [start.get("min", low), start.get("max", high)]
        start = start.get("loc", numbers(f"ref of {name}", ends).mean())
    start = number(f"ref of {name}", start[0] if isinstance(start, list) else start)
    if not low < high or not low <= start <= high:
        raise InputError(f"The prior of {name} is empty, or does not hold its ref")
    return Prior(low, high, start, sigma, str(given.get("latex", name)))


def _baryon_defaults(response: Response) -> dict[str, Any]:
    """The paper's priors within the response's range, as Cobaya's Feedback has them."""
    defaults: dict[str, Any] = {}
    for name in response.baryon_names:
        ends = zip((max, min), PAPER_BARYON_BOX[name], response.bounds[name], strict=True)
        low, high = (pick(*pair) for pick, *pair in ends)
        start = {"ref": getattr(FIDUCIAL, name)} if low < getattr(FIDUCIAL, name) < high else {}
        fixed = response.bounds[name][0] == response.bounds[name][1]
        defaults[name] = response.bounds[name][0] if fixed else {"prior": [low, high], **start}
    return defaults


def parameters_from(given: Any, response: Response | None) -> dict[str, Prior | float]:
    """The sampled and the fixed ones of Cobaya's ``params``; derived ones are passed over."""
    defaults, found = _baryon_defaults(response) if response else {}, dict[str, Prior | float]()
    stated = mapping("params", given)
    for name in {**stated, **defaults}:
        entry, default = stated.get(name), defaults.get(name)
        if (
            isinstance(default, dict)
            and isinstance(entry, dict)
            and not entry.keys() & {"prior", "value"}
        ):
            entry = default | entry
        entry = default if entry is None else entry
        entry = {"prior": entry} if isinstance(entry, list) else entry
        if isinstance(entry, Mapping) and "prior" in entry:
            found[name] = _prior(name, entry)
        elif (value := entry.get("value") if isinstance(entry, Mapping) else entry) is not None:
            found[name] = number(f"{name}, which cannot be a function here,", value)
    return found


def read_run(path: Path, **overrides: Any) -> Posterior:
    """The posterior of a Cobaya YAML file that has our Gravity, Feedback and one Lensing.

    ``overrides`` replace options of Lensing. As in Cobaya, paths start at the working folder.
    """
    run = read_yaml(path)
    theory, likelihood = (_components(run.get(name), name) for name in ("theory", "likelihood"))
    if (
        list(likelihood) != ["Lensing"]
        or theory.keys() - {"Gravity", "Feedback"}
        or run.get("prior")
    ):
        raise InputError(
            f"{path} must have only the components Gravity, Feedback and one Lensing, and no "
            "prior block; use Cobaya itself for anything else"
        )
    options = {x: y for x, y in (likelihood["Lensing"] | overrides).items() if y is not None}
    with_baryons = bool(options.pop("baryons", True))
    if with_baryons != ("Feedback" in theory) or "data_file" not in options:
        raise InputError(f"{path} needs a data_file, and either Feedback or 'baryons: false'")
    response = load_response(theory.get("Feedback", {}).get("response", "halo"))
    parameters = parameters_from(run.get("params"), response if with_baryons else None)
    options.setdefault("n_parameters", sum(isinstance(x, Prior) for x in parameters.values()))
    built = Likelihood.from_file(options.pop("data_file"), response=response, **options)
    return Posterior(built, parameters, baryons=with_baryons)


def chain_of(path: Path) -> Path:
    """The prefix of a run's chain."""
    return Path(str(read_yaml(path).get("output") or Path("chains", path.stem)))
