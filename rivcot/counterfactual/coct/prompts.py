"""CoCT: before a question, pairs whose programs are like its own, each with its reasoning, answer and knowledge."""

import hashlib
import re
from collections import Counter
from collections.abc import Callable, Container, Iterable, Sequence, Set
from dataclasses import dataclass, replace
from difflib import SequenceMatcher
from functools import cache
from itertools import pairwise
from random import Random

from dataset_scripts.reader import Split, open_split
from dataset_scripts.record import Record
from modeling_rivcot.configuration_rivcot import Decoding
from modeling_rivcot.conversation import ANSWER_MARK, write_question
from modeling_rivcot.jobs import Examples, Job
from modeling_rivcot.limits import InputError
from modeling_rivcot.pictures import load_picture
from modeling_rivcot.question import Question
from modeling_rivcot.trace import Trace

from ...inference.engine import Engine
from ...inference.predictions import Run
from ...resources import model_identity
from ..cobra.programs import Program, ProgramStep, written
from ..cobra.stored_pairs import StoredPair, stored_pairs
from .prompt_budget import check_fit
from .settings import MOST_PAIRS, Prompting

_CANDIDATES = 2 * MOST_PAIRS  # whatever --pairs is, so that fewer pairs are the first of the same ones
_MOST_FACTS = 4
_INTRODUCTION = (
    "Each example has a picture (V), a question (Q), the steps that answer it (R), the answer (A) and what is known "
    "about the picture (K). Answer the last question in the same way, from its own picture."
)


@cache
def _shape_similarity(a: tuple[str, ...], b: tuple[str, ...]) -> float:
    return SequenceMatcher(None, a, b, autojunk=False).ratio()


def _overlap(a: Set[object], b: Set[object]) -> float:
    return len(a & b) / (len(a | b) or 1)


def _shape(program: Program) -> tuple[str, ...]:
    return tuple(step.function for step in program)


def _with_parameters(program: Program) -> set[ProgramStep]:
    return {step for step in program if step.parameter}


def similarity(a: Program, b: Program) -> float:
    """From 0 to 1: mostly by the sequence of functions, and a little by their parameters."""
    return 0.8 * _shape_similarity(_shape(a), _shape(b)) + 0.2 * _overlap(_with_parameters(a), _with_parameters(b))


def nearest_programs(pool: Sequence[StoredPair]) -> Callable[[str], Program]:
    """With no translation model: the program of the question that shares the most words and word pairs."""

    def grams(text: str) -> set[object]:
        words = re.findall(r"\w+", text.lower())
        return {*words, *pairwise(words)}

    known = [(grams(pair.question), pair) for pair in {pair.question: pair for pair in pool}.values()]

    @cache
    def nearest(question: str) -> Program:
        own = grams(question)
        return max(known, key=lambda other: _overlap(own, other[0]))[1].program

    return nearest


def retrieve(program: Program, pool: Sequence[StoredPair], programs: Sequence[Program], count: int) -> list[StoredPair]:
    """The most similar first. No scene comes twice, and a pair counts for less if its edit or steps have come."""
    scores = sorted(((similarity(program, own), -place) for place, own in enumerate(programs)), reverse=True)
    best = {pool[-place].records[0].details["scene"]: (score, -place) for score, place in reversed(scores)}
    candidates = sorted(best.values(), key=lambda own: (-own[0], own[1]))[:_CANDIDATES]
    chosen, seen = list[StoredPair](), Counter[object]()

    def layout(place: int) -> list[object]:
        return [pool[place].rule, *(step for step in programs[place] if step.parameter)]

    while candidates and len(chosen) < count:
        pick = max(candidates, key=lambda own: own[0] - 0.02 * sum(seen[trait] for trait in layout(own[1])))
        candidates.remove(pick)
        chosen.append(pool[pick[1]])
        seen.update(layout(pick[1]))
    return chosen


@dataclass(frozen=True)
class _Chosen:
    """For one question. Its examples have options only if it has."""

    program: Program
    pairs: list[StoredPair]
    has_options: bool


class Prompter:
    """Gives each question of `evaluated` its examples. None has a picture or a scene that is evaluated."""

    def __init__(self, settings: Prompting, evaluated: Split | None, seed: int = 0) -> None:
        self.seed, self.settings = seed, settings
        self._split = open_split(str(settings.examples), settings.examples_split)
        self.digest = self._split.digest()
        if evaluated and self.digest == evaluated.digest():
            raise InputError("the examples must not come from the evaluated split; give another --examples-split")
        barred: set[object] = set()
        for record in evaluated.records() if evaluated else ():
            barred.update([hashlib.sha256(record.image).digest(), record.details.get("scene")])
        hashed = (replace(record, image=hashlib.sha256(record.image).digest()) for record in self._split.records())
        pairs = stored_pairs(hashed, str(settings.examples), unpaired=settings.unedited)
        self.pool = [p for p in pairs if not any({r.image, r.details["scene"]} & barred for r in p.records)]
        self._programs = [pair.program for pair in self.pool]
        scenes = len({pair.records[0].details["scene"] for pair in self.pool})
        if scenes < self._count(settings.pairs):
            raise InputError(
                f"the examples have {scenes} scenes that are not evaluated, too few for --pairs {settings.pairs}"
            )
        self._nearest, self._translator = nearest_programs(self.pool), None
        if settings.translator:
            from .translator_training import load_translator

            self._translator = load_translator(settings.translator)
        self._chosen: dict[str, _Chosen] = {}
        self._pictures: dict[str, bytes] = {}

    @property
    def identity(self) -> dict[str, object]:
        translator = self.settings.translator and model_identity(self.settings.translator)
        return {
            **self.settings.changed(Prompting),
            "seed": self.seed,
            "examples": self.digest,
            "translator": translator,
        }

    def _count(self, pairs: int) -> int:
        """The originals alone come from twice as many pairs, so that the prompt has as many examples."""
        return pairs * (1 + self.settings.unedited)

    def prepare(self, jobs: Iterable[tuple[str, Job]]) -> None:
        """Choose for each job, by its id, and then read the chosen pictures in one pass."""
        count, similar = self._count(self.settings.pairs), dict[Program, list[StoredPair]]()
        for id_, job in jobs:
            question = " ".join(job.question.parts)
            try:
                if self._translator:
                    program = self._translator.translate([load_picture(job.picture)], [question])[0]
                else:
                    program = self._nearest(question)
            except InputError:  # its row will report the picture
                program = self._nearest(question)
            if self.settings.choose == "random":
                rng = Random(f"{self.seed}/{question}")
                pairs = rng.sample(self.pool, min(len(self.pool), _CANDIDATES))[:count]
            else:
                pairs = similar[program] = similar.get(program) or retrieve(program, self.pool, self._programs, count)
            self._chosen[id_] = _Chosen(program, pairs, bool(job.question.options))
        wanted = {record.id for own in self._chosen.values() for pair in own.pairs for record in pair.records}
        self._pictures = {record.id: record.image for record in self._split.records() if record.id in wanted}

    def check_fit(self, split: Split, wanted: Container[str], engine: Engine, decoding: Decoding) -> None:
        check_fit(self, split, wanted, engine, decoding)

    def shown(self, id_: str, pairs: int | None = None) -> list[tuple[Record, StoredPair]]:
        """The most similar pair comes last, next to the question."""
        chosen = self._chosen[id_].pairs[: None if pairs is None else self._count(pairs)]
        members = 1 if self.settings.unedited else 2
        return [(record, pair) for pair in reversed(chosen) for record in pair.records[:members]]

    def examples(self, id_: str, pairs: int | None = None) -> Examples:
        chosen = self._chosen[id_]
        parts: list[str | bytes] = [_INTRODUCTION + "\nV: "]
        for record, pair in self.shown(id_, pairs):
            letter, question = record.solution.answers[0], record.question
            answer = question.lettered[letter] if question.options else letter
            if chosen.has_options and question.options:
                answer = f"{letter}. {answer}"
            else:
                question = Question(question.parts)
            known = ", ".join(pair.knowledge(record)[:_MOST_FACTS]) or "none"
            steps = written(pair.program)
            text = f"\nQ: {write_question(question)}\nR: {steps}\nA: {ANSWER_MARK} {answer}\nK: {known}\nV: "
            parts += [self._pictures[record.id], text]
        # The nearest question's program is about that question's things, so the model is not told to follow it.
        own = f"\nR: {written(chosen.program)}" if self._translator else ""
        return Examples(tuple(parts), "\nQ: ", f"{own}\nA:", self.settings.example_size)

    def answers(self, jobs: Iterable[tuple[str, Job]], run: Run, decoding: Decoding) -> Iterable[tuple[int, Trace]]:
        return run((replace(job, examples=self.examples(id_)) for id_, job in jobs), decoding)

    def noted(self, id_: str) -> dict[str, object]:
        return {"program": written(self._chosen[id_].program), "examples": [record.id for record, _ in self.shown(id_)]}
