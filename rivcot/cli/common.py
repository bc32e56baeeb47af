"""Flags and output that several commands share."""

import argparse
import os
import re
import sys
from dataclasses import fields
from typing import Any

from modeling_rivcot.configuration_rivcot import FORMATS
from modeling_rivcot.limits import InputError
from modeling_rivcot.retrieval import Decoding

from ..inference.engine import Engine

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


def add_loading_flags(parser: argparse.ArgumentParser) -> None:
    add_model_flag(parser)
    parser.add_argument("--device", help="cpu, cuda, cuda:N or mps (default: the best there is)")
    parser.add_argument("--dtype", choices=DTYPES, help="default: float32 on a CPU, 16 bits elsewhere")


def add_decoding_flags(parser: argparse.ArgumentParser) -> None:
    add_loading_flags(parser)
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


def add_engine_flags(parser: argparse.ArgumentParser) -> None:
    """For the commands that answer a whole split."""
    add_decoding_flags(parser)
    parser.add_argument(
        "--batch-size",
        type=int,
        default=Decoding.batch_size,
        metavar="N",
        help="questions at a time (default: %(default)s)",
    )
    parser.add_argument(
        "--format", choices=FORMATS, metavar="NAME", help="how to ask a model without a recipe (default: direct)"
    )
    server = parser.add_argument_group("through an OpenAI-compatible server (the key is read from OPENAI_API_KEY)")
    server.add_argument("--base-url", metavar="URL", help="such as http://127.0.0.1:8000/v1; --model gives the recipe")
    server.add_argument("--served-model", metavar="NAME", help="the model's name on the server; alone, for zero-shot")
    server.add_argument("--timeout", type=float, default=300, metavar="SECONDS", help="for each request (default: 300)")
    server.add_argument("--retries", type=int, default=4, metavar="N", help="for each request (default: 4)")


def add_split_flags(parser: argparse.ArgumentParser) -> None:
    """For the commands that read prediction files."""
    parser.add_argument("--dataset", required=True)
    parser.add_argument("--split", required=True)


def add_style_flags(parser: argparse.ArgumentParser) -> None:
    styles = parser.add_mutually_exclusive_group()
    for style, text in (("markdown", "Markdown tables"), ("latex", "LaTeX tables"), ("json", "one JSON object")):
        styles.add_argument(
            f"--{style}", dest="style", action="store_const", const=style, default="text", help=f"print {text}"
        )


def one_process(advice: str) -> None:
    if os.environ.get("WORLD_SIZE", "1") != "1":
        raise InputError(f"this command runs as one process: {advice}")


def fields_in(args: argparse.Namespace, kind: Any) -> dict[str, Any]:
    return {field.name: getattr(args, field.name) for field in fields(kind) if field.name in args}


def decoding_of(args: argparse.Namespace) -> Decoding:
    return Decoding(**fields_in(args, Decoding))


def engine_of(args: argparse.Namespace) -> Engine:
    return Engine(**fields_in(args, Engine))
