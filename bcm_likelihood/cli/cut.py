"""`bcm cut`: drop the rows that baryons move."""

import numpy as np

from bcm_likelihood.settings.commands import Cut
from bcm_likelihood.studies.contamination import unaffected
from bcm_likelihood.surveys.data_files import load_data
from emulator_core._io.files import prepare_output


def main(given: Cut) -> None:
    """Write the rows that the two data sets agree on, of the first or of ``apply_to``."""
    prepare_output(given.output, force=given.force)
    baryons = load_data(given.baryons)
    safe = unaffected(baryons, load_data(given.gravity), given.threshold)
    whole = baryons if given.apply_to is None else load_data(given.apply_to)
    kept = whole.take(np.flatnonzero(safe[whole.places_in(baryons, given.baryons)]))
    kept.save(given.output)
    print(f"Wrote {given.output}: {kept!r}, of {len(whole.rows)} rows")
