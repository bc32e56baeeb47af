"""Each prediction beside its question: what was answered, and the counts that the scores are ratios of."""

import hashlib
import logging
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from dataset_scripts.record import Record
from dataset_scripts.solution import reordered
from dataset_scripts.word_forms import normalise
from modeling_rivcot.boxes import Box
from modeling_rivcot.conversation import Answer
from modeling_rivcot.limits import InputError
from modeling_rivcot.question import Question

from . import metric_modules
from .checks.lenient_answers import holds
from .metrics import FREE_TEXT
from .prediction_files import PredictionRow
from .replies import parse_answer
from .replies.markup import without_thinking
from .reply_boxes import SIZE, read_boxes, size_of
from .results import JudgeCounts
from .row_order import check_order, refuse_other_count
from .statistics import Counts
from .written_boxes import without_boxes

logger = logging.getLogger(__name__)
_NO_BOX: Box = (0.0, 0.0, 0.0, 0.0)  # an invalid box matches nothing, and still counts against precision


def answer_key(records: Iterable[Record], boxes: str | None = None) -> list[Record]:
    """The records with each picture's hash in its place: small, and it still tells which questions share one.

    `boxes` is the convention of the boxes to be graded. One in pixels needs each picture's size.
    """

    def source(record: Record) -> bytes:  # the edits of one scene are as dependent as questions about one picture
        return (
            str(record.details["scene"]).encode() if "scene" in record.details else record.image or record.id.encode()
        )

    if boxes and boxes.startswith("pixel"):
        records = (record.noting(**{SIZE: size_of(record)}) for record in records)
    key = [replace(record, image=hashlib.sha256(source(record)).digest()) for record in records]
    if not any(record.solution.answers for record in key):
        raise InputError("this split has no answers to score against")
    return key


def as_asked(record: Record, row: PredictionRow) -> Question:
    """The question with its options in the order in which the row's model saw them."""
    order = row.get("options_order")
    if not order:
        return record.question
    if not isinstance(order, str) or "".join(sorted(order)) != record.question.letters:
        raise InputError(f"the options_order of row {record.id} does not hold that question's letters")
    return reordered(record.question, record.solution, order)[0]


@dataclass(frozen=True)
class Grade:
    record: Record
    row: PredictionRow  # empty if the file has none
    verdict: bool | None = None  # of the reasoning, where it was judged
    convention: str | None = None  # of the row's boxes, if the user has named one
    reading: Answer = None  # what a judge has read in a reply that the rules left unparsed

    @property
    def text(self) -> str:
        direct = None if self.record.question.options else self.row.get("direct_answer")  # A-OKVQA's files give both
        return str(direct or self.row.get("text", ""))

    @property
    def is_open(self) -> bool:
        """Whether the gold answer is prose, which only a judge can set a reply against."""
        return bool(self.record.details.get("open_answer"))

    @cached_property
    def given(self) -> list[str]:
        """The chosen letters, as the dataset has them; or the free answer."""
        question = as_asked(self.record, self.row)
        answer = self.reading or parse_answer(self.text, question, trained=not self.row.get("untrained"))
        if not question.options:
            return [normalise(str(answer))] if answer else []
        order = self.row.get("options_order") or question.letters
        return sorted({self._gold_twin(order[question.letters.index(letter)]) for letter in answer or ()})

    @property
    def _accepted(self) -> list[str]:
        return list(map(normalise, self.record.solution.answers))

    def _gold_twin(self, letter: str) -> str:
        """An option that repeats a right one's text, in the same part of the question, is that option."""
        question, gold = self.record.question, self.record.solution.answers
        texts = question.lettered
        group = next(group for group in question.letter_groups if letter in group)
        return letter if letter in gold else next((x for x in gold if x in group and texts[x] == texts[letter]), letter)

    @property
    def right(self) -> list[str]:
        """The gold answer. Of several accepted free texts, any one is right."""
        if self.record.question.options:
            return list(self.record.solution.answers)
        return self.given if set(self.given) & set(self._accepted) else self._accepted[:1]

    @cached_property
    def boxes(self) -> tuple[list[Box], int]:
        """The row's valid boxes, and how many are not."""
        return read_boxes(self.row, self.record, self.convention)

    @cached_property
    def counts(self) -> dict[str, tuple[float, float]]:
        """What this question adds to each score's numerator and denominator."""
        valid, invalid = self.boxes
        gold = [entity.box for entity in self.record.solution.entities]
        detection = metric_modules.box_matching.box_counts(valid + [_NO_BOX] * invalid, gold)
        counts = metric_modules.exam_math.answer_counts(self.given, self.right)
        correct, found = counts["exam_score"][0], detection["accuracy"]
        return {
            **counts,
            **{f"box_{name}": pair for name, pair in detection.items()},
            "box_accuracy_right": found if correct else (0, 0),
            "box_accuracy_wrong": (0, 0) if correct else found,
            "direct_answer": self._direct_answer(),
            **self._free_text(),
            "reasoning": (bool(self.verdict), self.verdict is not None),
        }

    def _free_text(self) -> dict[str, tuple[float, int]]:
        if self.record.question.options:
            return dict.fromkeys(FREE_TEXT, (0, 0))
        answer, votes = "".join(self.given), self.record.details.get("direct_answers")
        said = without_boxes(without_thinking(self.text))
        return {
            "holds_answer": (answer in self._accepted or any(holds(said, own) for own in self._accepted), 1),
            "vqa_accuracy": (
                metric_modules.vqa_math.accuracy(answer, list(map(normalise, votes or self._accepted))),
                1,
            ),
            "anls": (metric_modules.anls_math.similarity(answer, self._accepted), 1),
        }

    def _direct_answer(self) -> tuple[float, int]:
        details = self.record.details
        if self.record.question.options or details.get("difficult_direct_answer", True):
            return 0, 0
        return metric_modules.aokvqa_math.direct_score("".join(self.given), details["direct_answers"]), 1

    @property
    def correct(self) -> bool:
        return bool(self.counts["exam_score"][0])


def counts_of(grades: Sequence[Grade], score: str) -> Counts:
    return Counts.of([grade.counts[score] for grade in grades], [grade.record.image for grade in grades])


def changed_pairs(grades: Sequence[Grade]) -> Iterator[tuple[int, Grade, Grade]]:
    """The edit's place, the original and the edit, of each pair whose answer changes and whose rows the file has."""
    roles = {(g.record.details.get("pair"), g.record.details.get("role")): g for g in grades if g.row}
    for place, edited in enumerate(grades):
        details = edited.record.details
        original = roles.get((details.get("pair"), "original"))
        if original and edited.row and details.get("role") == "counterfactual" and not details.get("control"):
            yield place, original, edited


def pair_counts(grades: Sequence[Grade]) -> dict[str, Counts]:
    """The gap, and the share of pairs with both pictures right."""
    gaps, both = np.zeros((2, len(grades), 2))
    for place, original, edited in changed_pairs(grades):
        gaps[place] = original.correct - edited.correct, 1
        both[place] = original.correct and edited.correct, 1
    pictures = [grade.record.image for grade in grades]
    return {"gap": Counts.of(gaps, pictures, -1), "both": Counts.of(both, pictures)}


@dataclass(frozen=True)
class Graded:
    """One prediction file."""

    grades: list[Grade]  # for each question that has a gold answer
    tallies: dict[str, int]  # what was unparsed, missing, repeated, unknown or unlabelled
    judging: JudgeCounts | None = None

    @property
    def writes_boxes(self) -> bool:
        """Whether any row has a box, valid or not."""
        return any(grade.boxes != ([], 0) for grade in self.grades)


def grade(
    predictions: Iterable[PredictionRow], key: Sequence[Record], name: str = "", boxes: str | None = None
) -> Graded:
    """`key` is what `answer_key` gives for the convention `boxes`. `name` tells in messages which file is meant."""
    rows: dict[str, PredictionRow] = {}
    seen, known, lead = Counter[str](), {record.id for record in key}, name and f"{name}: "
    predictions = list(predictions)
    if any(row.get("in_order") for row in predictions):
        check_order(predictions, key, lead)
    for row in predictions:
        id_ = key[row["place"]].id if 0 <= row.get("place", -1) < len(key) else row["id"]
        rows.setdefault(id_, row)
        seen[id_] += 1
    if not any(record.id in rows for record in key if record.solution.answers):
        samples = "".join(f" (the file has {own!r:.40}, and the split {key[0].id!r:.40})" for own in list(rows)[:1])
        raise InputError(
            f"{lead}no id of the file is that of a question to score{samples}; "
            "are --dataset and --split those predicted?"
        )
    refuse_other_count(rows, known, lead)

    def count(ids: list[str], what: str) -> int:
        if ids:
            logger.warning("%s%s (%d): %s%s", lead, what, len(ids), ", ".join(ids[:5]), ", ..." * (len(ids) > 5))
        return len(ids)

    grades = [Grade(record, rows.get(record.id, {}), convention=boxes) for record in key if record.solution.answers]
    tallies = {
        "unparsed": sum(bool(grade.row) and not grade.given for grade in grades),
        "missing": count([g.record.id for g in grades if not g.row], "Missing ids, which count as wrong"),
        "repeated": count([id_ for id_, times in seen.items() if times > 1], "Repeated ids, whose first row counts"),
        "unknown": count([id_ for id_ in rows if id_ not in known], "Ids unknown to this split, left out"),
        "unlabelled": count([r.id for r in key if not r.solution.answers], "Questions with no gold answer"),
    }
    return Graded(grades, tallies)
