"""The base of every typed group of settings, and the messages that a wrong setting gets."""

from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, Self

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    ValidationError,
    ValidationInfo,
    model_validator,
)
from pydantic_core import ErrorDetails

from emulator_core._io.files import user_path
from emulator_core.errors import InputError, refuse_unknown


def _plain_number(value: object) -> object:
    """A NumPy scalar as Python's own. pydantic would take true for 1."""
    if hasattr(value, "tolist"):
        value = value.tolist()
    if isinstance(value, bool):
        raise InputError(f"it must be a number, not {value}")
    return value


def _as_list(value: object) -> object:
    if hasattr(value, "tolist"):
        value = value.tolist()
    if isinstance(value, list | tuple | set | frozenset | range):
        return list(value)
    return value if value is None or isinstance(value, Mapping) else [value]


def _lower_case(value: object) -> object:
    return value.strip().lower() if isinstance(value, str) else value


def _located(path: Path, info: ValidationInfo) -> Path:
    if path == Path():
        raise InputError("it must name a file")
    folder: Path = (info.context or {}).get("folder", Path())
    return folder / user_path(path)


#: For a list, whose only item may also stand alone.
OR_ONE = BeforeValidator(_as_list)
#: For a choice of words.
ANY_CASE = BeforeValidator(_lower_case)

Number = Annotated[float, BeforeValidator(_plain_number)]
Positive = Annotated[Number, Field(gt=0)]
Integer = Annotated[int, BeforeValidator(_plain_number)]
Count = Annotated[Integer, Field(gt=0)]
Seed = Annotated[Integer, Field(ge=0, le=2**32)]
Numbers = Annotated[list[Number], Field(min_length=1), OR_ONE]
#: A path with ~ and ${VARIABLE} filled in, and relative to the file that names it.
File = Annotated[Path, AfterValidator(_located)]
Files = Annotated[list[File], Field(min_length=1), OR_ONE]


class Settings(BaseModel):
    """Named values with their types and defaults. Any other name is refused.

    The string below a field describes it to users. Build an instance with `of`.
    """

    model_config = ConfigDict(
        extra="forbid",
        frozen=True,
        allow_inf_nan=False,
        arbitrary_types_allowed=True,
        use_attribute_docstrings=True,
        # A run uses few of these classes, so each is compiled when it is first needed.
        defer_build=True,
    )

    @model_validator(mode="before")
    @classmethod
    def _suggest_names(cls, given: object) -> object:
        if not isinstance(given, Mapping):
            return given
        refuse_unknown(given, cls.model_fields, "setting")
        return dict(given)

    @classmethod
    def of(cls, given: object, where: object = "", folder: Path = Path()) -> Self:
        """Check ``given``, and fill in the defaults.

        Args:
            given: A mapping from names to values.
            where: The file or component that it is from, for messages.
            folder: Where relative paths start.

        Raises:
            InputError: Names the first setting that is unknown, missing or wrong.
        """
        try:
            return cls.model_validate(given, context={"folder": folder})
        except ValidationError as error:
            message = _message(error.errors(), given)
        raise InputError(f"{where}: {message}" if where else message)

    @classmethod
    def default(cls, name: str) -> Any:
        """The default of one setting."""
        return cls.model_fields[name].default

    def stated(self, *names: str) -> list[str]:
        """Those of ``names``, or of all settings, that the user has given a value."""
        return [
            name
            for name in names or type(self).model_fields
            if name in self.model_fields_set and getattr(self, name) is not None
        ]

    def part(self, kind: type["Settings"]) -> dict[str, Any]:
        """The values of the settings that this class shares with ``kind``."""
        return {name: getattr(self, name) for name in kind.model_fields}


def _place(error: ErrorDetails, given: object) -> list[str]:
    """The keys that lead to an error, without the names of the alternatives that were tried."""
    keys = []
    for step in error["loc"]:
        if isinstance(given, Mapping) and step in given:
            keys.append(str(step))
            given = given[step]
        elif isinstance(given, list | tuple) and isinstance(step, int):
            keys.append(f"item {step + 1}")
            given = given[step]
    if error["type"] == "missing":
        keys.append(str(error["loc"][-1]))
    return keys


def _message(errors: list[ErrorDetails], given: object) -> str:
    """Word the first wrong setting. Of its alternatives, the one that came closest is named."""
    first = _place(errors[0], given)
    rivals = [x for x in errors if _place(x, given)[: len(first)] == first]
    error = max(rivals, key=lambda x: (len(_place(x, given)), x["type"] == "value_error"))
    name, value = ": ".join(_place(error, given)), error["input"]
    if error["type"] == "missing":
        return f"{name} is not set"
    if error["type"] == "value_error":
        reason = str(error["ctx"]["error"])
        return f"{name}: {reason}" if name else reason
    if value is None:
        return f"{name} has no value; give it one, or leave it out" if name else "it is empty"
    if error["type"] in ("model_type", "dict_type"):
        return f"{name or 'it'} must hold lines of 'name: value', not {value!r:.60}"
    return f"{name} = {value!r:.60} {error['msg'].removeprefix('Input ')}"
