"""How a dataclass of settings becomes the keywords of a public function. `cli/flags.py` makes flags of the same."""

import inspect
import os
import textwrap
from collections.abc import Callable, Mapping, Sequence
from contextlib import nullcontext
from dataclasses import MISSING, Field, field, fields
from functools import wraps
from typing import TYPE_CHECKING, Any, TypeVar, get_args, get_origin

from modeling_rivcot.limits import InputError

from ..validation import validated
from .output_settings import WritesFile

if TYPE_CHECKING:
    from _typeshed import DataclassInstance

S = TypeVar("S", bound="DataclassInstance")
R = TypeVar("R")


def setting(default: object = MISSING, help: str = "", *, positional: bool = False, **metadata: object) -> Any:
    """A field of a dataclass of settings.

    `metadata` may hold its `choices`, a list's `min_length`, and the `group` under which help shows it. For its flag:
    `flag`, if that is not the field's name; `exclusive`, if it bars the others of its group that are; `cmd=False`, if
    it has none; `optional`, if it is positional and may be left out; and argparse's `metavar`, `nargs`, `action` and
    `type`.
    """
    metadata = {"help": help, "positional": positional, **metadata}
    if isinstance(default, list):
        return field(default_factory=default.copy, kw_only=not positional, metadata=metadata)
    return field(default=default, kw_only=not positional, metadata=metadata)


def listed(kind: "type[DataclassInstance]") -> list[Field[object]]:
    """The fields in the order of a help text: the positional ones, the others without a group, and the groups."""
    return sorted(fields(kind), key=lambda own: (own.kw_only, "group" in own.metadata, own.name == "overwrite"))


def _default(own: Field[object]) -> object:
    return own.default if own.default_factory is MISSING else own.default_factory()


def help_of(own: Field[object]) -> str:
    """What a setting means, with its choices and its default."""
    text, default = own.metadata["help"], _default(own)
    if "choices" in own.metadata:
        text += f" (choices: {', '.join(own.metadata['choices'])})"
    if default is MISSING or default is None or default == [] or isinstance(default, bool):
        return text
    shown = " ".join(map(str, default)) if isinstance(default, list) else default
    return f"{text} (default: {shown})"


def _signature(kind: "type[DataclassInstance]") -> inspect.Signature:
    parameters = []
    for own in listed(kind):
        style = inspect.Parameter.KEYWORD_ONLY if own.kw_only else inspect.Parameter.POSITIONAL_OR_KEYWORD
        default = inspect.Parameter.empty if _default(own) is MISSING else _default(own)
        parameters.append(inspect.Parameter(own.name, style, default=default, annotation=own.type))
    return inspect.Signature(parameters)


def _keywords_text(kind: "type[DataclassInstance]") -> str:
    lines = [f"{own.name}: {help_of(own)}" for own in listed(kind)]
    return "\n".join(textwrap.fill(line, 100, initial_indent=" " * 4, subsequent_indent=" " * 8) for line in lines)


def _takes_list(own: Field[object]) -> bool:
    return any(get_origin(kind) is list for kind in (own.type, *get_args(own.type)))


def _as_text(value: object) -> object:
    """A path as a string, since a dataset or a model may also be a Hub name. A field of type Path gets one again."""
    if isinstance(value, list | tuple):
        return [_as_text(item) for item in value]
    return os.fspath(value) if isinstance(value, os.PathLike) else value


def _settings(kind: type[S], name: str, args: Sequence[object], keywords: Mapping[str, object]) -> S:
    positional = [own for own in fields(kind) if not own.kw_only]
    count = len(positional)
    if len(args) > count:
        if not positional or not _takes_list(positional[-1]):
            names = " and ".join(own.name for own in positional) or "nothing"
            raise InputError(f"{name} takes {names} by position; give the other settings as keywords")
        args = [*args[: count - 1], args[count - 1 :]]
    values = {own.name: value for own, value in zip(positional, args, strict=False)}
    if twice := values.keys() & keywords.keys():
        raise InputError(f"{name} is given {min(twice)} twice")
    values = {key: _as_text(value) for key, value in {**values, **keywords}.items()}
    for own in fields(kind):
        if _takes_list(own) and isinstance(values.get(own.name), str | int | float):
            values[own.name] = [values[own.name]]
    return validated(kind, values, f"the call of {name}")


def _call(run: Callable[[S], R], settings: S, command: str) -> R:
    with settings.claimed(command) if isinstance(settings, WritesFile) else nullcontext():
        return run(settings)


def workflow(kind: type[S]) -> Callable[[Callable[[S], R]], Callable[..., R]]:
    """Make a function of a dataclass of settings into one that takes their fields as its arguments."""

    def public(run: Callable[[S], R]) -> Callable[..., R]:
        @wraps(run)
        def call(*args: object, **keywords: object) -> R:
            return _call(run, _settings(kind, f"rivcot.{run.__name__}", args, keywords), run.__name__)

        signature = _signature(kind).replace(return_annotation=run.__annotations__["return"])
        vars(call)["__signature__"] = signature
        call.__doc__ = f"{inspect.getdoc(run)}\n\nArgs:\n{_keywords_text(kind)}"
        return call

    return public


def workflow_of_kinds(kinds: Mapping[str, type[S]]) -> Callable[[Callable[[S], R]], Callable[..., R]]:
    """As `workflow`, for a command with subcommands: the first argument chooses the dataclass."""

    def public(run: Callable[[S], R]) -> Callable[..., R]:
        @wraps(run, assigned=("__module__", "__name__", "__qualname__"))
        def call(kind: str = "", /, *args: object, **keywords: object) -> R:
            name = f"rivcot.{run.__name__}"
            if not isinstance(kind, str) or kind not in kinds:
                raise InputError(f"the first argument of {name} must be one of {', '.join(kinds)}, not {kind!r:.80}")
            return _call(run, _settings(kinds[kind], f"{name}({kind!r})", args, keywords), f"{run.__name__} {kind}")

        signature = inspect.signature(call, follow_wrapped=False)
        vars(call)["__signature__"] = signature.replace(return_annotation=run.__annotations__["return"])
        sections = [str(inspect.getdoc(run))]
        for word, own in kinds.items():
            first = [repr(word), *(item.name for item in fields(own) if not item.kw_only)]
            sections.append(f"{run.__name__}({', '.join(first)}, ...): {inspect.getdoc(own)}\n{_keywords_text(own)}")
        call.__doc__ = "\n\n".join(sections)
        return call

    return public


def part_of(settings: object, kind: type[S], **others: object) -> S:
    """A `kind` from the settings that have its fields' names. Where one is None, the default of `kind` stands."""
    values = {own.name: getattr(settings, own.name, None) for own in fields(kind)}
    values.update(others)
    return kind(**{name: value for name, value in values.items() if value is not None})
