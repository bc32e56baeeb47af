"""Flags and output that several commands share."""

import argparse
import re
import sys
from dataclasses import fields

from modeling_rivcot.retrieval import Decoding

DTYPES = ("float32", "bfloat16", "float16")


def printable(text: str) -> str:
    """The text without control characters, which a terminal would obey."""
    return re.sub(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]", "\ufffd", text)


def quiet_libraries() -> None:
    """Keep the libraries' progress bars out of logs and pipes."""
    if not sys.stderr.isatty():
        from transformers.utils.logging import disable_progress_bar

        disable_progress_bar()
        if datasets := sys.modules.get("datasets"):
            datasets.disable_progress_bars()


def add_model_flag(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--model", help="a checkpoint, an adapter or a Hub name (default: the starter model)")


def add_decoding_flags(parser: argparse.ArgumentParser) -> None:
    add_model_flag(parser)
    parser.add_argument("--device", help="cpu, cuda, cuda:N or mps (default: the best there is)")
    parser.add_argument("--dtype", choices=DTYPES, help="default: float32 on a CPU, 16 bits elsewhere")
    for flag, kind, text in (
        ("--max-crops", int, "after this many crops, the model must answer"),
        ("--max-new-tokens", int, "after this many tokens, the model must answer"),
        ("--samples", int, "sample this many traces and take the majority answer"),
        ("--seed", int, "the seed for sampling"),
    ):
        default = getattr(Decoding, flag[2:].replace("-", "_"))
        parser.add_argument(flag, type=kind, default=default, metavar="N", help=f"{text} (default: {default})")
    parser.add_argument("--temperature", type=float, help="default: 0 for one sample, 0.7 for several")
    parser.add_argument(
        "--no-constraints",
        dest="constrained",
        action="store_false",
        help="let the model write anything, as in the paper",
    )


def decoding_of(args: argparse.Namespace) -> Decoding:
    return Decoding(**{field.name: getattr(args, field.name) for field in fields(Decoding) if field.name in args})
