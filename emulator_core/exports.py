"""Public names that are imported on first use, so that a package costs only what is used of it."""

import importlib
from collections.abc import Callable, Mapping
from typing import Any


def on_first_use(package: str, names: Mapping[str, str]) -> Callable[[str], Any]:
    """A ``__getattr__`` for ``package``; ``names`` maps each of its modules to spaced names."""
    origins = {name: module for module, listed in names.items() for name in listed.split()}

    def attribute(name: str) -> Any:
        if name not in origins:
            raise AttributeError(f"module {package!r} has no attribute {name!r}")
        return getattr(importlib.import_module(f"{package}.{origins[name]}"), name)

    return attribute
