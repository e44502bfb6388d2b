"""`bcm examples`: write the example configurations."""

from bcm_likelihood.settings.commands import Examples
from emulator_core import InputError
from emulator_core._io.archive import shipped, shipped_example
from emulator_core._io.files import prepare_output, replacing

_HERE = "\nhere = .\n"
#: CosmoSIS would read these in a path as a comment, a variable or the end of the line.
_UNSAFE = set(";#$%\n\r")


def main(given: Examples) -> None:
    """Copy every example into ``folder``, and tell the ini files where that is."""
    folder = given.folder
    place = str(folder.absolute())
    if _UNSAFE & set(place):
        raise InputError(f"CosmoSIS cannot name {place!r}; choose a folder without ; # $ or %")
    found = (x for x in shipped_example("").iterdir() if x.is_file() and x.name != "__init__.py")
    origins = {path.name: path for path in found} | {"survey.yaml": shipped("euclid_dr1.yaml")}
    targets = [prepare_output(folder / name, force=given.force) for name in origins]
    for origin, target in zip(origins.values(), targets, strict=True):
        with replacing(target) as file:
            file.write(origin.read_text().replace(_HERE, f"\nhere = {place}\n").encode())
    print(f"Wrote {', '.join(sorted(origins))} in {folder}")
