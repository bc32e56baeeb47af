"""Writes the manual's reference and the stub that editors read, both from the commands' settings: `make reference`."""

import ast
import inspect
import re
import subprocess
import sys
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import MISSING, Field, fields, is_dataclass
from importlib import import_module
from importlib.util import resolve_name
from pathlib import Path
from types import UnionType
from typing import Any, get_args, get_origin

from trl import GRPOConfig, SFTConfig

from rivcot import COMMANDS, PUBLIC
from rivcot.cli import flag_of, summary
from rivcot.commands import Command
from rivcot.settings import default_of, listed
from rivcot.training.arguments import DataArguments, RecipeArguments, TrainConfig
from rivcot.training.grpo.arguments import GrpoTrainConfig

ROOT = Path(__file__).parent.parent
_INTRODUCTION = """# Commands and settings

<!-- `make reference` writes this page from the settings in the source. -->

Each command is also a function of the package `rivcot`. `help(rivcot.predict)` shows its keywords, and
`rivcot predict --help` its flags. A flag takes `-` and `_` alike, and must be written in full.

| on the command line | in Python |
|---|---|
| `rivcot check crops mine` | `rivcot.check("crops", "mine")` |
| `--max-new-tokens 64`, `--all-pairs` | `max_new_tokens=64`, `all_pairs=True` |
| `--split train test` | `split=["train", "test"]`; a single value needs no list |
| `--option Yes --option No` | `option=["Yes", "No"]` |
| `--column image=Photo` | `column={"image": "Photo"}` |
| `--json` | `result.to_dict()`. See [the results](#results). |

Results go to standard output, and progress to standard error. The functions print nothing: their messages go to
the loggers `rivcot` and `dataset_scripts`. A mistake gives one message and a non-zero exit. In Python it raises
`rivcot.InputError`, which is a `ValueError`.
"""


def _commands() -> Iterator[tuple[str, Command]]:
    """All but `train`, whose settings are TRL's."""
    return ((name, vars(own)["command"]) for name, own in COMMANDS.items() if name != "train")


def _kinds(command: Command) -> Mapping[str, Any]:
    return command.settings if isinstance(command.settings, Mapping) else {"": command.settings}


def _result_names(command: Command) -> list[str]:
    returned = command.run.__annotations__["return"]
    return (returned if isinstance(returned, str) else _spelt(returned)).split(" | ")


def _home(command: Command, name: str) -> str:
    """The module of a result. A command's own module imports it only for type checkers."""
    module = sys.modules[command.run.__module__]
    for node in ast.walk(ast.parse(inspect.getsource(module))):
        if isinstance(node, ast.ImportFrom) and name in (alias.name for alias in node.names):
            return resolve_name("." * node.level + (node.module or ""), module.__package__)
    return module.__name__


def _results() -> dict[str, str]:
    names = ((own, name) for _, own in _commands() for name in _result_names(own) if name != "None")
    return {"TrainResult": "rivcot.training.run", **{name: _home(own, name) for own, name in names}}


def _spelt(kind: object) -> str:
    return re.sub(r"(?:\w+\.)+", "", kind.__name__ if isinstance(kind, type) else str(kind))


def _accepted(kind: object) -> list[str]:
    """What a function takes for a field of this type: a path for a text, and one value for a list."""
    if get_origin(kind) is UnionType:
        return list(dict.fromkeys(spelt for member in get_args(kind) for spelt in _accepted(member)))
    if get_origin(kind) is list:
        (single,) = _accepted(get_args(kind)[0])
        return [single, f"Sequence[{single}]"]
    return ["_Text" if kind in (str, Path) else _spelt(kind).replace("NoneType", "None")]


def _parameters(word: str, kind: Any) -> str:
    def parameter(own: Field[object]) -> str:
        default, accepted = default_of(own), " | ".join(_accepted(own.type))
        if "choices" in own.metadata:
            accepted = accepted.replace("_Text", "str")
        shown = repr(default) if isinstance(default, str | int | float | None) else "..."
        return f"{own.name}: {accepted}" + f" = {shown}" * (default is not MISSING)

    leading = [f"kind: Literal[{word!r}]", "/"] * bool(word)
    positional, named = ([parameter(own) for own in listed(kind) if own.kw_only == which] for which in (False, True))
    return ", ".join([*leading, *positional, *(["*", *named] if named else [])])


def stub() -> str:
    lines = [
        "# `make reference` writes this file from the commands' settings.",
        "import os\nfrom collections.abc import Callable, Sequence\nfrom typing import Literal, TypeAlias, overload",
        "from modeling_rivcot.limits import InputError as InputError\nfrom modeling_rivcot.parts import Parts",
        *(f"from {home} import {name}" for name, home in _results().items()),
    ]
    for name in [name for name in PUBLIC if name not in dict(_commands())]:
        lines.append(f"from rivcot.{PUBLIC.places[name].rpartition('.')[0]} import {name} as {name}")
    lines += ["_Text: TypeAlias = str | os.PathLike[str]", "__version__: str"]
    lines += ["COMMANDS: Parts[object]", "PUBLIC: Parts[object]"]
    for name, command in _commands():
        for word, kind in _kinds(command).items():
            lines.append(
                "@overload\n" * bool(word)
                + f"def {name}({_parameters(word, kind)}) -> {' | '.join(_result_names(command))}:\n"
                + f'    """{summary(kind if word else command.run)}"""'
            )
    text = "\n".join(lines)
    for tidy in (["check", "--select=I,F401", "--fix", "--quiet"], ["format"]):
        call = [sys.executable, "-m", "ruff", *tidy, "--stdin-filename", "rivcot/__init__.pyi"]
        text = subprocess.run(call, input=text, cwd=ROOT, capture_output=True, text=True, check=True).stdout
    return text


def _cell(text: str) -> str:
    return text.replace("|", "\\|").replace("<", "&lt;").replace("\n", " ")


def _row(own: Field[object], flag: str) -> str:
    default, text = default_of(own), own.metadata["help"]
    if "choices" in own.metadata:
        text += f": {', '.join(f'`{choice}`' for choice in own.metadata['choices'])}"
    shown = " ".join(map(str, default)) if isinstance(default, list) else str(default)
    if default is None or (isinstance(default, bool) and flag.startswith("`--")):  # a switch has no value to show
        shown = ""
    return f"| {flag} | {'required' if default is MISSING else shown and f'`{shown}`'} | {_cell(text)} |"


def _flag(own: Field[object]) -> str:
    if not own.kw_only:
        return f"`{own.name.upper()}`"
    if not own.metadata.get("cmd", True):
        return f"`{own.name}=`, in Python"
    return f"`{flag_of(own)}`" + f", `{own.name}={not own.default}`" * ("flag" in own.metadata and own.type is bool)


def _table(rows: Iterable[str]) -> str:
    return "\n".join(["| setting | default | |", "|---|---|---|", *rows, ""])


def _command_sections() -> Iterator[str]:
    """A group of settings that several commands have is printed once."""
    printed: dict[tuple[str, ...], str] = {}
    for name, command in _commands():
        for word, kind in _kinds(command).items():
            title, groups = f"{name} {word}".strip(), dict[str, list[str]]()
            for own in listed(kind):
                groups.setdefault(own.metadata.get("group", ""), []).append(_row(own, _flag(own)))
            styles = "".join(f" `--{style}`" for style in command.styles)
            yield f"## {title}\n\n{summary(kind if word else command.run)}{styles and f' Output styles:{styles}.'}\n"
            for group, rows in groups.items():
                first = printed.setdefault(tuple(rows), title) if group else title
                if first != title:
                    yield f"**{group[0].upper()}{group[1:]}**: as in [`{first}`](#{first.replace(' ', '-')}).\n"
                else:
                    yield f"**{group[:1].upper()}{group[1:]}**\n\n" * bool(group) + _table(rows)


def _training_sections() -> Iterator[str]:
    def added(ours: Any, theirs: Any) -> list[Field[object]]:
        inherited = fields(theirs)
        return [own for own in fields(ours) if own not in inherited]

    yield f"## train\n\n{summary(COMMANDS['train'])} Each setting is a flag, a keyword and a key of the YAML config."
    yield "TRL's own, such as `learning_rate` and `use_peft`, apply too: `rivcot train --help` lists them all.\n"
    for title, own in {
        "The data": fields(DataArguments),
        "[The recipe](formats.md#the-recipe)": fields(RecipeArguments),
        "Supervised training": added(TrainConfig, SFTConfig),
        "With `method: grpo`": added(GrpoTrainConfig, GRPOConfig),
    }.items():
        yield f"**{title}**\n\n" + _table(_row(setting, f"`{setting.name}`") for setting in own)


def _within(kind: object) -> Iterator[type]:
    if isinstance(kind, type) and is_dataclass(kind) and kind.__module__.startswith("rivcot."):
        yield kind
        for own in fields(kind):
            yield from _within(own.type)
    for member in get_args(kind):
        yield from _within(member)


def _result_sections() -> Iterator[str]:
    yield "## Results\n\nA result is a frozen dataclass. Scores are fractions, and an interval holds the two ends of"
    yield "a 95% interval. `ask` returns [a trace](formats.md#the-trace).\n\n| function | returns |\n|---|---|"
    yield from (f"| `{name}` | {', '.join(f'`{x}`' for x in _result_names(own))} |" for name, own in _commands())
    yield "| `train` | `TrainResult` |\n\n```python"
    results = (getattr(import_module(home), name) for name, home in _results().items())
    for kind in dict.fromkeys(inner for result in results for inner in _within(result)):
        source = inspect.getsource(kind).partition("\n")[2]
        yield re.split(r"\n+    (?:def |@)", source)[0].rstrip() + "\n"
    yield "```"


def reference() -> str:
    return "\n".join([_INTRODUCTION, *_command_sections(), *_training_sections(), *_result_sections()]) + "\n"


FILES = {ROOT / "docs" / "reference.md": reference, ROOT / "rivcot" / "__init__.pyi": stub}

if __name__ == "__main__":
    for path, text in FILES.items():
        path.write_text(text(), encoding="utf-8")
