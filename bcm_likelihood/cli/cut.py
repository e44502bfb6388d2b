"""`bcm cut`: drop the rows that baryons move."""

from pathlib import Path

from bcm_likelihood.contamination import without_affected
from bcm_likelihood.data_files import load_data
from emulator_core.arrays import positive_number
from emulator_core.datasets.rows import places
from emulator_core.files import prepare_output


def main(
    baryons: str, gravity: str, apply_to: str | None, threshold: float, output: Path, force: bool
) -> None:
    """Write the rows that the two data sets agree on, of the first or of ``apply_to``."""
    prepare_output(output, force=force)
    whole = load_data(baryons)
    kept = without_affected(whole, load_data(gravity), positive_number("--threshold", threshold))
    if apply_to is not None:
        data = load_data(apply_to)
        kept = data.take(places(kept.rows, data.rows, apply_to))
    kept.save(output)
    print(f"Wrote {output}: {kept!r}, of {len(whole.rows)} rows")
