"""The `rivcot` command. Each subcommand imports its heavy libraries only when it runs."""

import argparse
import io
import logging
import sys
from collections.abc import Sequence

from modeling_rivcot.limits import InputError

from .. import __version__
from . import (
    app,
    ask,
    baseline,
    build,
    check,
    compare,
    experiment,
    export,
    inspect,
    label,
    predict,
    push,
    refine,
    report,
    score,
    translator,
)
from .common import printable, quiet_libraries


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        "rivcot", description="Teach a vision-language model to look closer while it reasons."
    )
    parser.add_argument("--version", action="version", version=f"rivcot {__version__}")
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    for command in (build, label, refine, inspect):
        command.register(commands)
    commands.add_parser("train", help="fine-tune a model with TRL")  # its own parser takes over
    for command in (ask, app, predict, score, compare, baseline, check, translator, experiment, report, export, push):
        command.register(commands)
    return parser


def _run(argv: list[str]) -> None:
    if argv[:1] == ["train"]:
        from ..training.run import main as train

        quiet_libraries()
        train(argv[1:])
    else:
        args = _parser().parse_args(argv)
        args.run(args)


def main(argv: Sequence[str] | None = None) -> int:
    if isinstance(sys.stdout, io.TextIOWrapper):  # a terminal that lacks a character is no reason to stop
        sys.stdout.reconfigure(errors="backslashreplace")
    loggers, handler = [logging.getLogger(name) for name in ("rivcot", "dataset_scripts")], logging.StreamHandler()
    for logger in loggers:
        logger.setLevel(logging.INFO)
        logger.addHandler(handler)
    logging.getLogger("bitsandbytes").setLevel(logging.ERROR)  # PEFT imports it, and it warns even when unused
    try:
        _run(list(sys.argv[1:] if argv is None else argv))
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
