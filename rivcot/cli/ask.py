"""`rivcot ask`."""

import argparse
import json
import logging
from dataclasses import asdict
from pathlib import Path
from typing import Any

from PIL import Image

from modeling_rivcot.limits import InputError
from modeling_rivcot.pictures import load_picture
from modeling_rivcot.question import Question
from modeling_rivcot.trace import Step

from ..reporting.trace_picture import draw_trace
from ..storage.outputs import new_file
from .common import add_decoding_flags, decoding_of, printable, quiet_libraries

logger = logging.getLogger(__name__)
_FORMATS = (".png", ".jpg", ".jpeg", ".webp")


def register(commands: Any) -> None:
    parser = commands.add_parser("ask", help="ask a question about a picture")
    parser.add_argument("image", type=Path)
    parser.add_argument("question")
    parser.add_argument(
        "--option", action="append", default=[], metavar="TEXT", help="once for each option; none: free text"
    )
    parser.add_argument("--json", action="store_true", help="print one JSON object, not the reasoning as it comes")
    parser.add_argument("--save", type=Path, metavar="FILE.png", help="save the picture with its boxes and crops")
    add_decoding_flags(parser)
    parser.set_defaults(run=_ask)


class _Printer:
    def __init__(self) -> None:
        self.started = False

    def __call__(self, event: str | Step) -> None:
        if isinstance(event, str):
            print(printable(event if self.started else event.lstrip()), end="", flush=True)
            self.started = True
        elif event.fault:
            logger.warning("\nThe model was given a blank crop: %s.", event.fault)


def _ask(args: argparse.Namespace) -> None:
    question, decoding = Question((args.question,), tuple(args.option)), decoding_of(args)
    if args.save and args.save.suffix.lower() not in _FORMATS:
        raise InputError(f"--save needs a name that ends in {', '.join(_FORMATS)}")
    if args.save and args.save.resolve() == args.image.resolve():
        raise InputError("--save would overwrite the picture itself")
    picture: Image.Image = load_picture(args.image)

    from ..inference.loading import load_model

    quiet_libraries()
    model = load_model(args.model, device=args.device, dtype=args.dtype)
    stream = None if args.json or decoding.samples > 1 else _Printer()
    trace = model.reason(picture, args.question, args.option, stream=stream, **asdict(decoding))
    if args.json:
        print(json.dumps(trace.to_dict()))
    else:
        print("" if stream else printable(trace.text))
        for letter, option in question.lettered.items():
            chance = f" {trace.probabilities[letter]:.2f}" if trace.probabilities else ""
            print(f"{'>' if letter in (trace.answer or ()) else ' '}{chance} ({letter}) {printable(option)}")
        if trace.votes:
            print("Votes: " + printable("; ".join(f"{answer}: {count}" for answer, count in trace.votes.items())))
        if trace.stop_reason != "end":
            logger.warning("The reasoning stopped early: %s.", trace.stop_reason)
        if trace.answer is None:
            logger.warning("The model gave no answer that can be parsed.")
    if args.save:
        with new_file(args.save) as scratch:
            draw_trace(picture, question, trace).save(scratch)
        logger.info("Saved %s.", args.save)
