"""The models of one kind, by name. Each is one file, which registers itself when imported."""

import importlib
import os
import pkgutil
from collections.abc import Iterator, Mapping
from typing import TypeVar

from emulator_core.errors import InputError, refuse_unknown

#: The environment variable that names users' own modules, parted by commas.
PLUGINS = "BCM_PLUGINS"

Entry = TypeVar("Entry")


class Registry(Mapping[str, Entry]):
    """Holds what the modules of ``package``, and those in `PLUGINS`, have passed to `add`.

    Args:
        kind: What messages call an entry.
        package: Every module in it is imported at the first look-up.
        first: The names that come first, in this order. Others follow in that of the alphabet.
    """

    def __init__(self, kind: str, package: str, first: tuple[str, ...] = ()) -> None:
        self._kind, self._package, self._first = kind, package, first
        self._entries: dict[str, Entry] = {}
        self._is_loaded = False

    def add(self, entry: Entry) -> Entry:
        """Register ``entry`` under its ``name``. For a class, this serves as a decorator."""
        name = vars(entry)["name"]
        if name in self._entries:
            raise InputError(f"There is a {self._kind} called {name} already")
        self._entries[name] = entry
        order = [*self._first, *sorted(self._entries)]
        self._entries = {key: self._entries[key] for key in order if key in self._entries}
        return entry

    def _loaded(self) -> dict[str, Entry]:
        if not self._is_loaded:
            self._is_loaded = True
            folder = importlib.import_module(self._package).__path__
            own = [module.name for module in pkgutil.iter_modules(folder, f"{self._package}.")]
            for name in own + os.environ.get(PLUGINS, "").replace(",", " ").split():
                importlib.import_module(name)
        return self._entries

    def __getitem__(self, name: str) -> Entry:
        if name not in self._loaded():
            refuse_unknown([name], self._entries, self._kind)
        return self._entries[name]

    def __contains__(self, name: object) -> bool:
        return name in self._loaded()

    def __iter__(self) -> Iterator[str]:
        return iter(self._loaded())

    def __len__(self) -> int:
        return len(self._loaded())
