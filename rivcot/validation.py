"""Settings from a Python call or a YAML file, checked against their dataclass."""

from collections.abc import Mapping
from dataclasses import fields
from difflib import get_close_matches
from pathlib import Path
from typing import TYPE_CHECKING, TypeVar

from modeling_rivcot.limits import InputError

if TYPE_CHECKING:
    from _typeshed import DataclassInstance
    from pydantic_core import ErrorDetails

S = TypeVar("S", bound="DataclassInstance")
_UNKNOWN = ("unexpected_keyword_argument", "invalid_key")


def validated(kind: type[S], values: Mapping[str, object], where: str) -> S:
    """`where` names the source of the values in a message. A field's metadata may hold its `choices`."""
    from pydantic import TypeAdapter, ValidationError

    try:
        settings = TypeAdapter(kind).validate_python(values, extra="forbid")
    except ValidationError as error:
        # A misspelt name also leaves the right one missing. Of a union's errors, the deepest is of the kind meant.
        first = min(error.errors(), key=lambda own: (own["type"] not in _UNKNOWN, -len(own["loc"])))
        raise InputError(_message(first, [field.name for field in fields(kind)], where)) from None
    for field in fields(kind):
        checked = _entries(getattr(settings, field.name))
        for given, item in zip(_entries(values.get(field.name)), checked, strict=False):
            if isinstance(given, bool) and not isinstance(item, bool):  # pydantic takes it for a number
                raise InputError(f"in {where}, {field.name} must not be {given}: it takes a number")
        choices = field.metadata.get("choices")
        for item in checked:
            if choices and item is not None and item not in choices:
                raise InputError(f"in {where}, {field.name} must be one of {', '.join(choices)}, not {item!r:.80}")
    return settings


def _entries(value: object) -> list[object]:
    return value if isinstance(value, list) else [value]


def _message(error: "ErrorDetails", known: list[str], where: str) -> str:
    if not error["loc"]:  # raised by the dataclass's own __post_init__
        return str(error["ctx"]["error"])
    name, *inside = map(str, error["loc"])
    if error["type"] in _UNKNOWN:
        near = get_close_matches(name, known, n=1)
        hint = f"did you mean {near[0]}?" if near else f"the settings are {', '.join(known)}"
        return f"{where} has an unknown setting, {name}; {hint}"
    if error["type"] == "missing":
        return f"{where} must set {name}"
    if error["type"] == "too_short":
        return f"in {where}, {name} must not be empty"
    subject = f"each entry of {name}" if inside else name
    wanted = "a path" if error["type"] == "path_type" else error["msg"].partition(",")[0]
    wanted = wanted.removeprefix("Input should be ").replace("a valid integer", "a whole number").replace("valid ", "")
    given = " ".join(repr(error["input"]).split())
    return f"in {where}, {subject} must be {wanted}, not {given:.80}"


def read_settings(path: Path) -> dict[str, object]:
    import yaml

    try:
        values = yaml.safe_load(path.read_bytes())
    except OSError as error:
        raise InputError(f"{path} cannot be read: {error.strerror}") from None
    except (yaml.YAMLError, RecursionError) as error:
        raise InputError(f"{path} is not valid YAML: {error}") from None
    if not isinstance(values, dict):
        raise InputError(f"{path} must hold settings, one `name: value` a line")
    return values
