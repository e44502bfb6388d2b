"""`bcm contaminate`: give a gravity-only data set the feedback of a simulation."""

from bcm_likelihood.settings.commands import Contaminate
from bcm_likelihood.studies.contamination import with_measured_ratio, with_tabulated_ratio
from bcm_likelihood.surveys.data_files import load_data
from emulator_core._io.files import prepare_output


def main(given: Contaminate) -> None:
    """Write the contaminated data set, and say how many rows the simulation could not speak for."""
    prepare_output(given.output, force=given.force)
    before = load_data(given.data)
    if given.measured:
        after = with_measured_ratio(before, *map(load_data, given.measured))
    else:
        after = with_tabulated_ratio(before, str(given.table), given.min_coverage)
    after.save(given.output)
    print(f"Wrote {given.output}: {after!r}")
    if lost := len(before.rows) - len(after.rows):
        print(f"{lost} rows are beyond the table")
