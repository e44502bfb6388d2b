"""`bcm info`: print what a file says of itself."""

from collections import Counter
from pathlib import Path

import yaml

from bcm_likelihood.settings.commands import Info
from bcm_likelihood.surveys.data_files import read_file
from emulator_core._io.archive import read_archive
from emulator_core.datasets.dataset import data_path
from emulator_core.datasets.formats.content import container_of
from emulator_core.datasets.rows import CORRELATIONS


def _of_data(path: Path) -> dict[str, object]:
    """What a survey's file holds, and what a description of it must add."""
    content = read_file(path)
    rows = Counter(row.statistic for row in content.rows)
    needs = []
    if any(row.statistic in CORRELATIONS and len(row.scales) == 1 for row in content.rows):
        needs.append("edges")
    if "map3" in rows and not content.states_range:
        needs.append("map3_range")
    if isinstance(content.nz, str):
        needs.append("sources")
    if content.covariance is None:
        needs.append("covariance")
    return {
        "rows": dict(rows),
        "n(z)": content.nz if isinstance(content.nz, str) else f"{len(content.nz[1])} bin(s)",
        **{name: value for name, value in content.header().items() if value},
        "remarks": list(content.remarks),
        "settings that it needs": needs,
    }


def main(given: Info) -> None:
    """Print the header of one of our files and the shapes of its arrays, or a data file's rows."""
    path = data_path(given.file)
    if container_of(path) == "npz":
        with read_archive(path) as (header, arrays):
            report = header | {"arrays": {name: list(x.shape) for name, x in arrays.items()}}
    else:
        report = _of_data(path)
    print(yaml.safe_dump(report, sort_keys=False, default_flow_style=None))
