"""CoCT's baselines in which the model first writes notes, and is then asked the question with them."""

import re
from abc import ABC, abstractmethod
from collections.abc import Container, Generator, Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import islice
from random import Random
from typing import NamedTuple

from dataset_scripts.reader import Split, open_split
from dataset_scripts.record import Record
from modeling_rivcot.configuration_rivcot import Decoding
from modeling_rivcot.conversation import ANSWER_MARK, Answer, write_question
from modeling_rivcot.jobs import Examples, Job
from modeling_rivcot.limits import InputError
from modeling_rivcot.prompting import example_shape
from modeling_rivcot.trace import Trace

from ...inference.engine import Engine
from ...inference.predictions import Run
from .clusters import representatives
from .settings import Prompting

_BATCHES = 4  # of questions get their notes together; a run that is stopped loses no more than these
_MOST_SUB_QUESTIONS = 3
_CANDIDATES, _SAMPLES = 1000, 10  # of Active Prompting: the questions that are tried, and the answers to each
_STEPS = "Work towards the answer in a few short steps."
_RECALL = (
    "Before you answer, think of two other problems of the same kind. State each of them and solve it. "
    "Then use what they teach to work this one out."
)
_DIVIDE = (
    f"You cannot see the picture that this is about. Write up to {_MOST_SUB_QUESTIONS} simpler questions that lead to "
    'the answer, one on each line. After each, write its answer, or "Unknown" if it takes the picture to know.'
)
_COMBINE = f"Some of these findings may be wrong, so use only those that fit the picture. {_STEPS}"
_SUB_QUESTION = re.compile(r"^\W*(?:\d+[.)])?\s*(\w[^?\n]*\?)([^?]*)$", re.MULTILINE)


class _Request(NamedTuple):
    prompt: str
    blind: bool = False
    examples: Examples | None = None


Thinking = Generator[_Request, str, str]  # is sent the reply to each request, and returns the notes


def _asked(job: Job) -> str:
    return f"{job.question.context}\n{write_question(job.question)}".strip()


def _job(record: Record) -> Job:
    return Job(record.image, record.question)


def _with_notes(job: Job, notes: str) -> Job:
    return replace(job, examples=Examples((), lead=f"Notes on the question below:\n{notes}\n\n")) if notes else job


class NoteTaker(ABC):
    """Notes take calls of their own, since a format such as `direct` leaves no room for text before the answer."""

    name: str

    def __init__(self, decoding: Decoding) -> None:
        self._notes: dict[str, str] = {}
        self._greedy = replace(decoding, samples=1, temperature=None)

    @abstractmethod
    def _think(self, job: Job) -> Thinking: ...

    @property
    def identity(self) -> dict[str, object]:
        return {"examples": None, "prompting": self.name}

    def prepare(self, jobs: Iterable[tuple[str, Job]]) -> None:  # noqa: B027 (nothing is chosen beforehand)
        pass

    def check_fit(self, split: Split, wanted: Container[str], engine: Engine, decoding: Decoding) -> None:  # noqa: B027
        """The notes are not written yet, so a prompt that is too long is reported in its row."""

    def noted(self, id_: str) -> dict[str, object]:
        return {"notes": self._notes[id_]} if id_ in self._notes else {}

    def answers(self, jobs: Iterable[tuple[str, Job]], run: Run, decoding: Decoding) -> Iterator[tuple[int, Trace]]:
        waiting = enumerate(jobs)
        while some := list(islice(waiting, _BATCHES * decoding.batch_size)):
            own, ready = [job for _, (_, job) in some], list[tuple[int, Job]]()
            written = self._write(run, own, [self._think(job) for job in own], blind=decoding.blind)
            for (index, (id_, job)), notes in zip(some, written, strict=True):
                if isinstance(notes, Trace):
                    yield index, notes
                else:
                    self._notes[id_] = notes
                    ready.append((index, _with_notes(job, notes)))
            yield from ((ready[at][0], trace) for at, trace in run([job for _, job in ready], decoding))

    def _write(
        self, run: Run, jobs: Sequence[Job], thinking: Sequence[Thinking], *, blind: bool = False
    ) -> list[str | Trace]:
        """Each job's notes, or the trace of the request that failed. The jobs' requests run in batches."""
        requests, results = dict(enumerate(map(next, thinking))), dict[int, str | Trace]()
        while requests:
            unseeing = any(request.blind for request in requests.values())
            batch = [(at, requests.pop(at)) for at in sorted(requests) if requests[at].blind == unseeing]
            asked = [replace(jobs[at], prompt=own.prompt, examples=own.examples) for at, own in batch]
            for place, trace in run(asked, replace(self._greedy, constrained=False, blind=blind or unseeing)):
                at = batch[place][0]
                if trace.error:
                    results[at] = trace
                    continue
                try:
                    requests[at] = thinking[at].send(trace.text)
                except StopIteration as finished:
                    results[at] = finished.value
        return [results[at] for at in range(len(jobs))]


def _step_by_step(job: Job) -> Thinking:
    return (yield _Request(f"{_asked(job)}\n{_STEPS}"))


class Analogical(NoteTaker):
    """The model makes up its own examples."""

    name = "analogical"

    def _think(self, job: Job) -> Thinking:
        return (yield _Request(f"{_asked(job)}\n{_RECALL}"))


class Ddcot(NoteTaker):
    """The question is divided without its picture, and what stays open is then asked of the picture."""

    name = "ddcot"

    def _think(self, job: Job) -> Thinking:
        division = yield _Request(f"{_asked(job)}\n{_DIVIDE}", blind=True)
        findings = []
        for question, rest in islice(dict(_SUB_QUESTION.findall(division)).items(), _MOST_SUB_QUESTIONS):
            answer = rest.strip()
            if not answer or "unknown" in answer.lower():
                answer = yield _Request(f"{question} Answer in a few words.")
            findings.append(f"{question} {' '.join(answer.split())}")
        listed = "".join(f"{finding}\n" for finding in findings)
        return listed + (yield _Request(f"{listed}{_asked(job)}\n{_COMBINE if findings else _STEPS}"))


class _WithExamples(NoteTaker):
    """The notes are the model's steps, after examples that are the same for every question."""

    def __init__(self, decoding: Decoding, settings: Prompting) -> None:
        super().__init__(decoding)
        self._examples: Examples | None = None
        self._settings, self._split = settings, open_split(str(settings.examples), settings.examples_split)
        self._ids: list[str] = []

    @abstractmethod
    def _worked(self, run: Run) -> Iterator[tuple[Record, str, Answer]]:
        """Each example with its steps and its answer."""

    def _need(self, count: int, what: str) -> None:
        if count < 2 * self._settings.pairs:
            raise InputError(f"the examples have {count} {what}, too few for --pairs {self._settings.pairs}")

    def _records(self, ids: Sequence[str]) -> list[Record]:
        found = {record.id: record for record in self._split.records() if record.id in ids}
        return [found[id_] for id_ in ids]

    @property
    def identity(self) -> dict[str, object]:
        chosen = {name: getattr(self._settings, name) for name in ("pairs", "example_size")}
        return {**super().identity, **chosen, "examples": self._split.digest()}

    def check_fit(self, split: Split, wanted: Container[str], engine: Engine, decoding: Decoding) -> None:
        if engine.renderer and not engine.base_url:  # raises for a size that the model cannot read
            example_shape(engine.renderer, Examples((), size=self._settings.example_size))

    def noted(self, id_: str) -> dict[str, object]:
        return {**super().noted(id_), "examples": self._ids}

    def answers(self, jobs: Iterable[tuple[str, Job]], run: Run, decoding: Decoding) -> Iterator[tuple[int, Trace]]:
        if not self._examples:
            parts: list[str | bytes] = [
                "Each example has a picture (V), a question (Q) and how it is answered (A).\nV: "
            ]
            for record, steps, answer in self._worked(run):
                said, asked = ", ".join(answer) if isinstance(answer, list) else answer or "", _asked(_job(record))
                parts += [record.image, f"\nQ: {asked}\nA: {steps} {ANSWER_MARK} {said}\nV: "]
            self._examples = Examples(tuple(parts), size=self._settings.example_size)
        return super().answers(jobs, run, decoding)

    def _think(self, job: Job) -> Thinking:
        return (yield _Request(f"\nQ: {_asked(job)}\n{_STEPS}\nA:", examples=self._examples))


class AutoCot(_WithExamples):
    """The examples are unlike each other, and their reasoning and answers are the model's own."""

    name = "auto-cot"

    def __init__(self, decoding: Decoding, settings: Prompting) -> None:
        super().__init__(decoding, settings)
        records = list(self._split.records(pictures=False))
        questions = [" ".join(record.question.parts) for record in records]
        self._need(len(set(questions)), "different questions")
        self._ids = [records[place].id for place in representatives(questions, 2 * settings.pairs, decoding.seed)]

    def _worked(self, run: Run) -> Iterator[tuple[Record, str, Answer]]:
        records = self._records(self._ids)
        jobs = list(map(_job, records))
        written = self._write(run, jobs, [_step_by_step(job) for job in jobs])
        steps = [own.partition(ANSWER_MARK)[0].strip() if isinstance(own, str) else "" for own in written]
        traces = dict(run(list(map(_with_notes, jobs, steps)), self._greedy))
        for at, record in enumerate(records):
            trace = failure if isinstance(failure := written[at], Trace) else traces[at]
            if trace.error:
                raise InputError(f"the example {record.id} could not be answered: {trace.error}")
            yield record, steps[at], trace.answer


class ActivePrompting(_WithExamples):
    """The examples are those on which the model's samples disagree most, with the dataset's own reasoning."""

    name = "active"

    def __init__(self, decoding: Decoding, settings: Prompting, evaluated: Split | None) -> None:
        super().__init__(decoding, settings)
        barred = {hash(record.image) for record in evaluated.records()} if evaluated else set()
        solved = (own for own in self._split.records() if own.solution.answers and own.solution.explanation.strip())
        ids = [record.id for record in solved if hash(record.image) not in barred]
        self._need(len(ids), "explained questions on pictures that are not evaluated")
        self._candidates = set(Random(decoding.seed).sample(ids, min(len(ids), _CANDIDATES)))

    def _worked(self, run: Run) -> Iterator[tuple[Record, str, Answer]]:
        ids = [record.id for record in self._split.records(pictures=False) if record.id in self._candidates]
        jobs = (_job(record) for record in self._split.records() if record.id in self._candidates)
        traces = dict(run(jobs, replace(self._greedy, samples=_SAMPLES)))
        if failure := next((trace.error for trace in traces.values() if trace.error), None):
            raise InputError(f"an example could not be answered: {failure}")
        # The number of different answers; among equals, the smaller majority.
        votes = [sorted((traces[at].votes or {}).values(), reverse=True) for at in range(len(ids))]
        order = sorted(range(len(ids)), key=lambda at: (-len(votes[at]), votes[at]))
        self._ids = [ids[at] for at in order[: 2 * self._settings.pairs]]
        for record in self._records(self._ids):
            answers = record.solution.answers
            yield record, record.solution.explanation.strip(), list(answers) if record.question.options else answers[0]
