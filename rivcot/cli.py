"""The `rivcot` command: flags from a command's settings, one call, and text out."""

import argparse
import inspect
import io
import json
import logging
import os
import sys
from collections.abc import Mapping, Sequence
from dataclasses import MISSING, Field
from difflib import get_close_matches
from typing import Any, NoReturn, get_args

from modeling_rivcot.limits import InputError

from . import COMMANDS, __version__
from .commands import Command
from .settings import Settings, default_of, help_of, listed, takes_list
from .terminal import PrintableFormatter, printable

STYLES = {"markdown": "Markdown tables", "latex": "LaTeX tables", "json": "one JSON object"}


class _Parser(argparse.ArgumentParser):
    def __init__(self, prog: str, **kwargs: Any) -> None:
        super().__init__(prog, allow_abbrev=False, **kwargs)

    def parse_known_args(self, args: Any = None, namespace: Any = None) -> Any:
        """A word that a command does not know is refused with that command's own usage."""
        values, unknown = super().parse_known_args(args, namespace)
        if unknown:
            near = get_close_matches(unknown[0], self._option_string_actions, n=1)
            self.error(f"unrecognized arguments: {' '.join(unknown)}" + "".join(f"; did you mean {x}?" for x in near))
        return values, unknown

    def error(self, message: str) -> NoReturn:
        super().error(printable(message))


def flag_of(own: Field[object]) -> str:
    return own.metadata.get("flag") or "--" + own.name.replace("_", "-")


def _add_setting(group: argparse._ActionsContainer, own: Field[object]) -> None:
    """A switch takes no value and any other flag needs one, so that flags can stand before the positional arguments."""
    options: dict[str, Any] = {"help": help_of(own).replace("%", "%%"), "default": argparse.SUPPRESS}
    if own.type is bool:
        options["action"] = "store_false" if own.default else "store_true"
    else:
        kinds = [inner for outer in (own.type, *get_args(own.type)) for inner in (outer, *get_args(outer))]
        options["type"] = next((kind for kind in (int, float) if kind in kinds), str)
        options["metavar"] = own.name if not own.kw_only else "N" if options["type"] is int else own.name.upper()
        options["nargs"] = "+" if takes_list(own) and "action" not in own.metadata else None
        options |= {key: own.metadata[key] for key in ("metavar", "nargs", "action", "choices") if key in own.metadata}
    action = group.add_argument(flag_of(own), dest=own.name, **options) if own.kw_only else None
    # With argparse's own way of making a positional argument optional, no flag could stand before it.
    (action or group.add_argument(own.name, **options)).required = default_of(own) is MISSING


def _add_settings(parser: _Parser, kind: type[Settings], styles: Sequence[str]) -> None:
    groups: dict[str | None, argparse._ActionsContainer] = {None: parser}
    for own in listed(kind):
        if own.metadata.get("cmd", True):
            title = own.metadata.get("group")
            groups[title] = groups.get(title) or parser.add_argument_group(title)
            _add_setting(groups[title], own)
    if styles:
        choice = parser.add_mutually_exclusive_group()
        for name in styles:
            choice.add_argument(
                f"--{name}", dest="_style", action="store_const", const=name, help=f"print {STYLES[name]}"
            )


def summary(documented: object) -> str:
    return (inspect.getdoc(documented) or "").partition("\n")[0]


def _with_hyphens(argv: Sequence[str]) -> list[str]:
    """`--max_crops` is `--max-crops`."""
    words, end = [word.partition("=") for word in argv], [*argv, "--"].index("--")
    flags = [(name.replace("_", "-") if name.startswith("--") else name) + sign + rest for name, sign, rest in words]
    return [*flags[:end], *argv[end:]]


def _parse(argv: Sequence[str]) -> dict[str, Any]:
    """Only a command that is named is imported."""
    parser = _Parser("rivcot", description="Make a vision-language model look closer.")
    parser.add_argument("--version", action="version", version=f"rivcot {__version__}")
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    for name in argv[:1] if argv and argv[0] in COMMANDS else COMMANDS:
        own = commands.add_parser(name, help=summary(COMMANDS[name]), description=summary(COMMANDS[name]))
        if name not in argv[:1]:
            continue
        command: Command = vars(COMMANDS[name])["command"]
        if not isinstance(command.settings, Mapping):
            _add_settings(own, command.settings, command.styles)
            continue
        kinds = own.add_subparsers(required=True, metavar="KIND", dest="_kind")
        for word, kind in command.settings.items():
            _add_settings(kinds.add_parser(word, help=summary(kind), description=summary(kind)), kind, command.styles)
    return vars(parser.parse_args(_with_hyphens(argv)))


def _run(argv: Sequence[str]) -> None:
    if argv and argv[0] == "train":  # its flags are TRL's, which has a parser of its own
        from .training.command import main

        return main(argv[1:])
    values = _parse(argv)
    command: Command = vars(COMMANDS[argv[0]])["command"]
    kind, style = values.pop("_kind", ""), values.pop("_style", None) or "text"
    settings = command.settings_of(kind, (), values)
    settings = settings.on_terminal() if style == "text" else settings
    result = command.call(kind, settings)
    for text in [json.dumps(result.to_dict())] if style == "json" else command.show(result, settings, style):
        print(printable(text), flush=True)


def _not_about_a_missing_gpu(record: logging.LogRecord) -> bool:
    """Saving a model imports DeepSpeed if it is installed, and on a CPU it then warns on standard output."""
    return record.module != "real_accelerator"


def main(argv: Sequence[str] | None = None) -> int:
    if isinstance(sys.stdout, io.TextIOWrapper):  # a terminal that lacks a character is no reason to stop
        sys.stdout.reconfigure(errors="backslashreplace")
    if not sys.stderr.isatty():  # a log gets none of the libraries' progress bars
        for variable in ("HF_HUB_DISABLE_PROGRESS_BARS", "HF_DATASETS_DISABLE_PROGRESS_BARS"):
            os.environ.setdefault(variable, "1")
    loggers, handler = [logging.getLogger(name) for name in ("rivcot", "dataset_scripts")], logging.StreamHandler()
    handler.setFormatter(PrintableFormatter())
    for logger in loggers:
        logger.setLevel(logging.INFO)
        logger.addHandler(handler)
    logging.getLogger("bitsandbytes").setLevel(logging.ERROR)  # PEFT imports it, and it warns even when unused
    logging.getLogger("DeepSpeed").addFilter(_not_about_a_missing_gpu)
    try:
        _run(sys.argv[1:] if argv is None else argv)
    except (InputError, OSError) as error:
        print(f"rivcot: error: {printable(str(error))}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        print("rivcot: interrupted", file=sys.stderr)
        return 130
    finally:
        for logger in loggers:
            logger.removeHandler(handler)
    return 0
