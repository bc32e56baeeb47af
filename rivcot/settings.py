"""A setting is declared once, in a dataclass. Flags, keywords, YAML keys and the reference are derived from that."""

import os
from collections.abc import Mapping
from dataclasses import MISSING, Field, dataclass, field, fields
from difflib import get_close_matches
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self, TypeVar, get_args, get_origin

from modeling_rivcot.limits import InputError

if TYPE_CHECKING:
    from _typeshed import DataclassInstance
    from pydantic_core import ErrorDetails

S = TypeVar("S", bound="DataclassInstance")
_UNKNOWN = ("unexpected_keyword_argument", "invalid_key")
DTYPES = ("float32", "bfloat16", "float16")
MODEL_HELP = "a checkpoint, an adapter, a Hub name, or starter"
DEVICE_HELP = "cpu, cuda, cuda:N or mps (default: the best there is)"
DATASET_HELP = "a folder that `rivcot build` wrote, or a Hub name"


def setting(default: object = MISSING, help: str = "", *, positional: bool = False, **metadata: object) -> Any:
    """A field of a dataclass of settings.

    `metadata` may hold its `choices`, a list's `min_length`, and the `group` under which help shows it. For its flag:
    `flag`, if that is not the field's name; `cmd=False`, if it has none; and argparse's `metavar`, `nargs` and
    `action`.
    """
    metadata = {"help": help, **metadata}
    if isinstance(default, list):
        return field(default_factory=default.copy, kw_only=not positional, metadata=metadata)
    return field(default=default, kw_only=not positional, metadata=metadata)


@dataclass(frozen=True)
class Settings:
    def __post_init__(self) -> None:
        """Each subclass checks its own settings, after calling this."""

    def changed(self, kind: "type[Settings] | None" = None) -> dict[str, object]:
        """The settings that differ from their defaults: all, or those that `kind` declares."""
        given = ((own, getattr(self, own.name)) for own in fields(kind or self))
        return {own.name: value for own, value in given if value != default_of(own)}

    def refuse_changed(self, kind: "type[Settings]", why: str, *but: str) -> None:
        if names := [name for name in self.changed(kind) if name not in but]:
            raise InputError(f"--{names[0].replace('_', '-')} {why}")

    def on_terminal(self) -> Self:
        """The settings of a command that prints text."""
        return self


def listed(kind: "type[DataclassInstance]") -> list[Field[object]]:
    """The fields in the order of a help text: the positional ones, the others without a group, and the groups."""
    return sorted(fields(kind), key=lambda own: (own.kw_only, "group" in own.metadata, own.name == "overwrite"))


def default_of(own: Field[object]) -> object:
    return own.default if own.default_factory is MISSING else own.default_factory()


def help_of(own: Field[object]) -> str:
    """What a setting means, with its choices and its default."""
    text, default = own.metadata["help"], default_of(own)
    if "choices" in own.metadata:
        text += f" (choices: {', '.join(own.metadata['choices'])})"
    if default is MISSING or default is None or default == [] or isinstance(default, bool):
        return text
    shown = " ".join(map(str, default)) if isinstance(default, list) else default
    return f"{text} (default: {shown})"


def validated(kind: type[S], values: Mapping[str, object], where: str) -> S:
    """`where` names the source of the values in a message. A field's metadata may hold its `choices`."""
    from pydantic import TypeAdapter, ValidationError

    try:
        settings = TypeAdapter(kind).validate_python(values, extra="forbid")
    except ValidationError as error:
        # A misspelt name also leaves the right one missing. Of a union's errors, the deepest is of the kind meant.
        first = min(error.errors(), key=lambda own: (own["type"] not in _UNKNOWN, -len(own["loc"])))
        raise InputError(_message(first, [own.name for own in fields(kind)], where)) from None
    for own in fields(kind):
        checked = _entries(getattr(settings, own.name))
        for given, item in zip(_entries(values.get(own.name)), checked, strict=False):
            if isinstance(given, bool) and not isinstance(item, bool):  # pydantic takes it for a number
                raise InputError(f"in {where}, {own.name} must not be {given}: it takes a number")
        choices = own.metadata.get("choices")
        for item in checked:
            if choices and item is not None and item not in choices:
                raise InputError(f"in {where}, {own.name} must be one of {', '.join(choices)}, not {item!r:.80}")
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


def takes_list(own: Field[object]) -> bool:
    return any(get_origin(kind) is list for kind in (own.type, *get_args(own.type)))


def paths_as_text(value: object) -> object:
    """A path as a string, since a dataset or a model may also be a Hub name. A field of type Path gets one again."""
    if isinstance(value, list | tuple):
        return [paths_as_text(item) for item in value]
    return os.fspath(value) if isinstance(value, os.PathLike) else value
