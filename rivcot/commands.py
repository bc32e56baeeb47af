"""A command is a function of a dataclass of settings. Here it becomes a public function, which takes their fields."""

import inspect
import textwrap
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import nullcontext
from dataclasses import MISSING, dataclass, fields
from functools import wraps
from typing import Any, TypeVar

from modeling_rivcot.limits import InputError

from .outputs.settings import WritesFile
from .settings import Settings, default_of, help_of, listed, paths_as_text, takes_list, validated

S = TypeVar("S", bound=Settings)
R = TypeVar("R")


def _signature(kind: type[Settings]) -> inspect.Signature:
    parameters = []
    for own in listed(kind):
        style = inspect.Parameter.KEYWORD_ONLY if own.kw_only else inspect.Parameter.POSITIONAL_OR_KEYWORD
        default = inspect.Parameter.empty if default_of(own) is MISSING else default_of(own)
        parameters.append(inspect.Parameter(own.name, style, default=default, annotation=own.type))
    return inspect.Signature(parameters)


def keywords_text(kind: type[Settings]) -> str:
    lines = [f"{own.name}: {help_of(own)}" for own in listed(kind)]
    return "\n".join(textwrap.fill(line, 100, initial_indent=" " * 4, subsequent_indent=" " * 8) for line in lines)


def _settings(kind: type[S], name: str, args: Sequence[object], keywords: Mapping[str, object]) -> S:
    positional = [own for own in fields(kind) if not own.kw_only]
    count = len(positional)
    if len(args) > count:
        if not positional or not takes_list(positional[-1]):
            names = " and ".join(own.name for own in positional) or "nothing"
            raise InputError(f"{name} takes {names} by position; give the other settings as keywords")
        args = [*args[: count - 1], args[count - 1 :]]
    values = {own.name: value for own, value in zip(positional, args, strict=False)}
    if twice := values.keys() & keywords.keys():
        raise InputError(f"{name} is given {min(twice)} twice")
    values = {key: paths_as_text(value) for key, value in {**values, **keywords}.items()}
    for own in fields(kind):
        if takes_list(own) and isinstance(values.get(own.name), str | int | float):
            values[own.name] = [values[own.name]]
    return validated(kind, values, f"the call of {name}")


@dataclass(frozen=True)
class Command:
    run: Callable[[Any], Any]
    settings: type[Settings] | Mapping[str, type[Settings]]  # the second for a command with subcommands
    show: Callable[[Any, Any, str], Iterable[str]]  # the text of a result, given the settings and the style
    styles: tuple[str, ...]  # beside `text`

    def settings_of(self, kind: object, args: Sequence[object], keywords: Mapping[str, object]) -> Settings:
        name, kinds = f"rivcot.{self.run.__name__}", self.settings
        if not isinstance(kinds, Mapping):
            return _settings(kinds, name, args, keywords)
        if not isinstance(kind, str) or kind not in kinds:
            raise InputError(f"the first argument of {name} must be one of {', '.join(kinds)}, not {kind!r:.80}")
        return _settings(kinds[kind], f"{name}({kind!r})", args, keywords)

    def call(self, kind: object, settings: Settings) -> Any:
        words = f"{self.run.__name__} {kind}".strip()
        with settings.claimed(words) if isinstance(settings, WritesFile) else nullcontext():
            return self.run(settings)

    def help(self) -> str:
        sections = [str(inspect.getdoc(self.run))]
        if not isinstance(self.settings, Mapping):
            return f"{sections[0]}\n\nArgs:\n{keywords_text(self.settings)}"
        for word, own in self.settings.items():
            first = ", ".join([repr(word), *(item.name for item in fields(own) if not item.kw_only)])
            sections.append(f"{self.run.__name__}({first}, ...): {inspect.getdoc(own)}\n{keywords_text(own)}")
        return "\n\n".join(sections)


def command(
    settings: type[Settings] | Mapping[str, type[Settings]],
    show: Callable[[Any, Any, str], Iterable[str]],
    *styles: str,
) -> Callable[[Callable[[Any], R]], Callable[..., R]]:
    """With a mapping of `settings`, the function's first argument chooses among them."""

    def public(run: Callable[[Any], R]) -> Callable[..., R]:
        own = Command(run, settings, show, styles)

        def of_kind(kind: str = "", /, *args: object, **keywords: object) -> R:
            return own.call(kind, own.settings_of(kind, args, keywords))

        @wraps(run, assigned=("__module__", "__name__", "__qualname__"))
        def call(*args: Any, **keywords: object) -> R:
            return of_kind(*args, **keywords) if isinstance(settings, Mapping) else of_kind("", *args, **keywords)

        signature = inspect.signature(of_kind) if isinstance(settings, Mapping) else _signature(settings)
        vars(call).update(command=own, __signature__=signature.replace(return_annotation=run.__annotations__["return"]))
        call.__doc__ = own.help()
        return call

    return public
