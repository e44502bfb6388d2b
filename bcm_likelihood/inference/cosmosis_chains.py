"""Reading the text files of CosmoSIS's samplers."""

import re
from glob import escape
from pathlib import Path
from typing import NamedTuple, Self

import numpy as np

from emulator_core._jax.arrays import Floats
from emulator_core.errors import InputError

#: The samplers whose rows are steps of a Markov chain.
_MCMC = ("emcee", "metropolis", "zeus", "kombine")


def cosmosis_files(prefix: Path) -> list[Path]:
    """Those of the chain ``prefix``, with or without its ".txt". Under MPI there may be several."""
    stem = prefix.name.removesuffix(".txt")
    whole = prefix.with_name(f"{stem}.txt")
    numbered = prefix.parent.glob(f"{escape(stem)}_[0-9]*.txt")
    return [whole] if whole.is_file() else sorted(numbered)


class CosmosisChain(NamedTuple):
    """One file's rows.

    Attributes:
        names: Of the parameters, with their sections only where two share a name.
        samples: As [row, parameter].
        log_posterior: Of each row.
        weights: Of each row, or None for a Markov chain.
    """

    names: list[str]
    samples: Floats
    log_posterior: Floats
    weights: Floats | None

    @classmethod
    def read(cls, path: Path) -> Self:
        """Raises `InputError` unless the rows are samples of a posterior."""
        text = path.read_text(errors="replace")
        # A run that is still going may have written half of its last line.
        header, *lines = text[: text.rfind("\n") + 1].splitlines() or [""]
        columns = header.removeprefix("#").lower().split()
        rows = [line for line in lines if line.strip() and not line.startswith("#")]
        if not header.startswith("#") or "post" not in columns or not rows:
            raise InputError(f"{path} is not a chain of Cobaya, GetDist or CosmoSIS, or is empty")
        # Some nested samplers write their samples again and again, and then the last set's size.
        if counts := re.findall(r"^#nsample=(\d+)\s*$", text[text.index(rows[0]) :], re.MULTILINE):
            rows = rows[-int(counts[-1]) :]
        try:
            table = dict(zip(columns, np.loadtxt(rows, ndmin=2).T, strict=True))
        except ValueError as error:
            raise InputError(f"Cannot read the chain {path}: {error}") from error
        weights = table.get("weight")
        if "log_weight" in table:
            weights = np.exp(table["log_weight"] - np.nanmax(table["log_weight"]))
        if weights is None and not re.search(
            rf"^#sampler=({'|'.join(_MCMC)})\b", text, re.MULTILINE
        ):
            raise InputError(f"{path} has neither weights nor the steps of {', '.join(_MCMC)}")
        full = [name for name in columns if "--" in name]
        keys = [name.split("--")[1] for name in full]
        names = [x if keys.count(x) == 1 else name for x, name in zip(keys, full, strict=True)]
        good = np.isfinite(table["post"]) & (True if weights is None else weights > 0)
        samples = np.transpose([table[name] for name in full])[good]
        return cls(names, samples, table["post"][good], None if weights is None else weights[good])
