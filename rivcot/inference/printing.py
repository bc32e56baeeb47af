"""An answer as `rivcot ask` prints it. The reply goes to standard output, and what is said about it to the log."""

import json
import logging
import textwrap
from collections.abc import Iterator

from modeling_rivcot.question import Question
from modeling_rivcot.trace import Step, Trace

from ..terminal import printable
from .fields import Filled

logger = logging.getLogger(__name__)
_STOPS = {
    "early_end": "the model ended without an answer, and was made to give one",
    "max_crops": "it asked for more crops than --max-crops allows",
    "max_new_tokens": "it reached --max-new-tokens",
    "context": "the model's context is full",
}
_READ_SHOWN = 160  # characters


class StepPrinter:
    def __init__(self) -> None:
        self.started = False

    def __call__(self, event: str | Step) -> None:
        if isinstance(event, str):
            print(printable(event if self.started else event.lstrip()), end="", flush=True)
            self.started = True
        elif event.fault:
            logger.warning("\nThe model was given a blank crop: %s.", event.fault)
        elif event.box and event.confidence is not None and not event.text:  # the model's text will not show it
            box = ", ".join(f"{value:.3f}" for value in event.box)
            read = textwrap.shorten(event.read.replace("\n", " / "), _READ_SHOWN, placeholder=" ...")
            reading = f": {read}" if read else ""
            place = f"page {event.page}, [{box}]" if event.page else f"[{box}]"
            logger.info(
                "Looking at %s (%s locator, its confidence %.2f)%s", place, event.locator, event.confidence, reading
            )


def answer_lines(question: Question, trace: Trace) -> Iterator[str]:
    for letter, option in question.lettered.items():
        chance = f" {trace.probabilities[letter]:.2f}" if trace.probabilities else ""
        yield f"{'>' if letter in (trace.answer or ()) else ' '}{chance} ({letter}) {option}"
    if trace.confidence is not None and not question.options:
        logger.info("The reply's least sure token has a probability of %.2f.", trace.confidence)
    if trace.tiled:
        logger.info("The answer comes from the whole picture, in the model's own tiles.")
    if trace.votes:
        yield "Votes: " + "; ".join(f"{answer}: {count}" for answer, count in trace.votes.items())
    if trace.page:
        logger.info("The answer rests on page %d.", trace.page)
    if trace.stop_reason == "no_match":
        logger.warning("Nothing that matches the question was found, so nothing is cited.")
    elif trace.stop_reason != "end":
        logger.warning("The reasoning stopped early: %s (%s).", _STOPS[trace.stop_reason], trace.stop_reason)
    if trace.answer is None and trace.stop_reason != "no_match":
        logger.warning("The model gave no answer that can be parsed.")


def field_lines(filled: Filled) -> Iterator[str]:
    yield json.dumps(filled.values, ensure_ascii=False, indent=2)
    for name, found in filled.fields.items():
        box = found.box and f"[{', '.join(f'{value:.3f}' for value in found.box)}]"
        logger.info("%s: %s%s", name, f"page {found.page}, " * bool(found.page), box or "no box")
