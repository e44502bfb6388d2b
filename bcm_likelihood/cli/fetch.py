"""`bcm fetch`: install the paper's released networks."""

from emulator_core.responses.fetching import fetch_bacco
from emulator_core.responses.loading import bacco_folder, has_bacco


def main(what: str, source: str | None, sha256: str | None, unverified: bool, force: bool) -> None:
    """Fetch them, unless they are there already."""
    if has_bacco() and not force:
        print(f"The {what} response is already in {bacco_folder()}; pass --force to replace it")
        return
    folder = fetch_bacco(source, sha256=sha256, verify=not unverified)
    checked = "NOT checked against" if unverified else "It reproduces"
    print(f"Installed the {what} response in {folder}. {checked} the recorded outputs.")
