"""The commands that run a model."""

import json
import logging
import textwrap
from argparse import Namespace

import rivcot
from modeling_rivcot.question import Question
from modeling_rivcot.trace import Step, Trace

from ..inference.fields import Filled
from ..inference.remote.usage import usage_in_words
from .terminal import printable, quiet_libraries

logger = logging.getLogger(__name__)
_READ_SHOWN = 160  # characters


class _Printer:
    def __init__(self) -> None:
        self.started = False

    def __call__(self, event: str | Step) -> None:
        if isinstance(event, str):
            print(printable(event if self.started else event.lstrip()), end="", flush=True)
            self.started = True
        elif event.fault:
            logger.warning("\nThe model was given a blank crop: %s.", event.fault)
        elif (
            event.box and event.confidence is not None and not event.text
        ):  # a locator's, which the model's text will not show
            box = ", ".join(f"{value:.3f}" for value in event.box)
            read = textwrap.shorten(event.read.replace("\n", " / "), _READ_SHOWN, placeholder=" ...")
            reading = f": {read}" if read else ""
            place = f"page {event.page}, [{box}]" if event.page else f"[{box}]"
            logger.info(
                "Looking at %s (%s locator, its confidence %.2f)%s", place, event.locator, event.confidence, reading
            )


def _print_answer(question: Question, trace: Trace) -> None:
    for letter, option in question.lettered.items():
        chance = f" {trace.probabilities[letter]:.2f}" if trace.probabilities else ""
        print(f"{'>' if letter in (trace.answer or ()) else ' '}{chance} ({letter}) {printable(option)}")
    if trace.confidence is not None and not question.options:
        logger.info("The reply's least sure token has a probability of %.2f.", trace.confidence)
    if trace.tiled:
        logger.info("The answer comes from the whole picture, in the model's own tiles.")
    if trace.votes:
        print("Votes: " + printable("; ".join(f"{answer}: {count}" for answer, count in trace.votes.items())))
    if trace.page:
        logger.info("The answer rests on page %d.", trace.page)
    if trace.stop_reason == "no_match":
        logger.warning("Nothing that matches the question was found, so nothing is cited.")
    elif trace.stop_reason != "end":
        logger.warning("The reasoning stopped early: %s.", trace.stop_reason)
    if trace.answer is None and trace.stop_reason != "no_match":
        logger.warning("The model gave no answer that can be parsed.")


def _print_fields(filled: Filled) -> None:
    print(json.dumps(filled.values, ensure_ascii=False, indent=2))
    for name, found in filled.fields.items():
        box = found.box and f"[{', '.join(f'{value:.3f}' for value in found.box)}]"
        logger.info("%s: %s%s", name, f"page {found.page}, " * bool(found.page), box or "no box")


def ask(args: Namespace) -> None:
    settings = args.settings
    stream = None if args.style == "json" or settings.samples > 1 or settings.schema else _Printer()
    quiet_libraries()
    trace = rivcot.ask(**{**vars(settings), "stream": stream})
    if args.style == "json":
        print(json.dumps(trace.to_dict()))
    elif isinstance(trace, Filled):
        _print_fields(trace)
    else:
        print("" if stream else printable(trace.text))
        _print_answer(settings.asked(), trace)
    if args.style != "json" and (used := usage_in_words(trace.usage)):
        logger.info(used)
    if settings.save:
        logger.info("Saved %s.", settings.save)


def app(args: Namespace) -> None:
    quiet_libraries()
    running = rivcot.app(**vars(args.settings))
    print(f"* Running on local URL:  {running.url}", flush=True)
    running.wait()


def serve(args: Namespace) -> None:
    quiet_libraries()
    running = rivcot.serve(**vars(args.settings))
    print(f"Serving {printable(running.name or 'any model of that server')} at {running.url}", flush=True)
    try:
        running.wait()
    finally:
        running.close()


def predict(args: Namespace) -> None:
    quiet_libraries()
    if predictions := rivcot.predict(**vars(args.settings)):
        print(predictions)


def check(args: Namespace) -> None:
    from ..scoring.checks import write_check
    from ..scoring.zoom_verdict import ZoomCheck, write_zoom_check

    quiet_libraries()
    result = rivcot.check(args.kind, **vars(args.settings))
    print(write_zoom_check(result, args.style) if isinstance(result, ZoomCheck) else write_check(result, args.style))


def translator(args: Namespace) -> None:
    quiet_libraries()
    trained = rivcot.translator(**vars(args.settings))
    exact = "" if trained.exact_programs is None else f" Exact programs on test: {trained.exact_programs:.3f}."
    print(f"Wrote {trained.out}.{exact}")


def experiment(args: Namespace) -> None:
    from ..experiments.benchmark_table import write_table
    from ..scoring.tables import write_comparison

    if not args.settings.dry_run:
        quiet_libraries()
    result = rivcot.experiment(**vars(args.settings))
    if result.comparison:
        print(printable(write_comparison(result.comparison, "text")))
        return
    if result.table:
        print(printable(write_table(result.table, "text")))
        return
    width = max(len(run.name) for run in result.runs)
    for run in result.runs:
        print(printable(f"{run.name:<{width}}  seed {run.seed}  {run.state:<10}  {run.cause or run.folder}"))
    states = [run.state for run in result.runs]
    skipped = f", {states.count('skipped')} skipped" if "skipped" in states else ""
    print(f"{len(states)} runs, {sum(state not in ('finished', 'skipped') for state in states)} to do{skipped}.")
