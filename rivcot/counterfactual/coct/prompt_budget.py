"""Refusing a CoCT prompt that is too long before any question is answered, with the number of pairs that would fit."""

from bisect import bisect_left
from collections.abc import Container, Sequence
from functools import cache
from typing import TYPE_CHECKING

from dataset_scripts.reader import Split
from dataset_scripts.record import Record
from modeling_rivcot.configuration_rivcot import Decoding
from modeling_rivcot.jobs import Job
from modeling_rivcot.limits import InputError
from modeling_rivcot.pictures import blank, opened

from ...inference.engine import Engine

if TYPE_CHECKING:
    from .prompts import Prompter


def _pixels(picture: bytes) -> int:
    try:
        with opened(picture) as stored:
            return stored.width * stored.height
    except InputError:  # its row will report it
        return 0


def _largest(jobs: Sequence[Job]) -> list[Job]:
    """The one with the most text, and the one whose examples have the most pixels."""
    pixels, sizes = cache(_pixels), []
    for job in jobs:
        question, parts = job.question, job.examples.parts if job.examples else ()
        texts = [question.context, *question.parts, *question.options, *(p for p in parts if isinstance(p, str))]
        sizes.append((sum(map(len, texts)), sum(pixels(part) for part in parts if isinstance(part, bytes))))
    places = {own.index(max(own)) for own in zip(*sizes, strict=True)}
    return [jobs[place] for place in sorted(places)]


def check_fit(prompter: "Prompter", split: Split, wanted: Container[str], engine: Engine, decoding: Decoding) -> None:
    """A local model's tokens are counted for every prompt. A server is sent the largest, with the largest picture."""
    records = [record for record in split.records(pictures=False) if record.id in wanted]
    picture = max((r.image for r in split.records() if r.id in wanted), key=_pixels) if engine.base_url else blank()

    def job(record: Record, pairs: int) -> Job:
        examples = prompter.examples(record.id, pairs) if pairs else None
        return Job(picture, record.question, record.solution.entities, examples=examples)

    def refusal(pairs: int) -> str | None:
        jobs = [job(record, pairs) for record in records]
        reasons = (engine.refusal(own, decoding) for own in (_largest(jobs) if engine.base_url else jobs))
        return next(filter(None, reasons), None)

    # What is refused even without examples is no fault of theirs, and the run reports it in its row.
    if not engine.base_url:
        records = [record for record in records if not engine.refusal(job(record, 0), decoding)]
    asked = prompter.settings.pairs
    why = refusal(asked)
    if not why or (engine.base_url and refusal(0)):
        return
    most = bisect_left(range(1, asked), True, key=lambda pairs: bool(refusal(pairs)))
    advice = f"{most} would: give --pairs {most}, or" if most else "Nor does one with a single pair: try"
    raise InputError(f"a prompt with {asked} pairs does not fit: {why}. {advice} a smaller --example-size")
