"""Reading the YAML that users type."""

from pathlib import Path

import yaml

from emulator_core.errors import InputError

_MAX_BYTES = 2**20


class _Loader(yaml.SafeLoader):
    """PyYAML would keep the last of two equal keys, and drop the first in silence."""

    def compose_mapping_node(self, anchor: str | None) -> yaml.MappingNode:
        node = super().compose_mapping_node(anchor)
        seen = set()
        for key, _ in node.value:
            if isinstance(key, yaml.ScalarNode):
                if key.value in seen:
                    line = key.start_mark.line + 1
                    raise yaml.YAMLError(f"{key.value!r:.60} is set a second time on line {line}")
                seen.add(key.value)
        return node


def parsed_yaml(name: str, text: str | bytes) -> object:
    """The plain values in ``text``, which messages call ``name``."""
    try:
        return yaml.load(text, _Loader)
    except yaml.YAMLError as error:
        raise InputError(f"{name} is not valid YAML: {error}") from error


def read_yaml(path: Path) -> dict[str, object]:
    """The settings in a YAML file, before they are checked."""
    try:
        if path.stat().st_size > _MAX_BYTES:
            raise InputError(f"{path} is larger than the limit of {_MAX_BYTES} bytes")
        content = parsed_yaml(str(path), path.read_bytes())
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}") from error
    if content is None:
        raise InputError(f"{path} is empty; write {{}} in it to take every default")
    if not isinstance(content, dict):
        raise InputError(f"{path} must hold lines of 'name: value', not {content!r:.60}")
    return content
