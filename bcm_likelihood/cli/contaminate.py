"""`bcm contaminate`: give a gravity-only data set the feedback of a simulation."""

from pathlib import Path

from bcm_likelihood.contamination import with_measured_ratio, with_tabulated_ratio
from bcm_likelihood.data_files import load_data
from emulator_core import InputError
from emulator_core.files import prepare_output


def main(
    data: str,
    table: str | None,
    measured: list[str] | None,
    min_coverage: float,
    output: Path,
    force: bool,
) -> None:
    """Write the contaminated data set, and say how many rows the simulation could not speak for."""
    prepare_output(output, force=force)
    if not 0 <= min_coverage < 1:
        raise InputError(f"--min-coverage = {min_coverage} is outside [0, 1)")
    before = load_data(data)
    if measured:
        after = with_measured_ratio(before, *map(load_data, measured))
    else:
        after = with_tabulated_ratio(before, str(table), min_coverage)
    after.save(output)
    lost = len(before.rows) - len(after.rows)
    print(f"Wrote {output}: {after!r}" + f"; {lost} rows are beyond the table" * bool(lost))
