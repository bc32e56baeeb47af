"""The one record that every source becomes, and its form as a dataset row."""

import json
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any, TypeVar

from modeling_rivcot.boxes import Box, clean_box
from modeling_rivcot.limits import InputError
from modeling_rivcot.question import Entity, Question, check_unicode

from .solution import Passage, Solution

if TYPE_CHECKING:
    from datasets import Features

DATASET_VERSION = 1
Item = TypeVar("Item")


@dataclass(frozen=True)
class Record:
    id: str
    image: bytes  # the encoded file; empty where a reader was asked to leave pictures out
    question: Question
    solution: Solution
    kind: str = ""
    details: Mapping[str, Any] = field(default_factory=dict, hash=False)  # JSON values that only some sources have

    def __post_init__(self) -> None:
        solution = self.solution
        if not self.id:
            raise InputError("its id is empty")
        labels = [entity.label for entity in solution.entities]
        check_unicode(self.id, solution.explanation, *solution.answers, *labels, *(s.text for s in solution.steps))
        stray = set(solution.answers) - set(self.question.letters)
        if self.question.options and stray:
            raise InputError(f"its answer {', '.join(sorted(stray))} is not among its options")
        if any(step.entity is not None and not 0 <= step.entity < len(labels) for step in solution.steps):
            raise InputError("a step of its explanation points at an entity that it does not have")

    @property
    def elsewhere(self) -> tuple[Box, ...]:
        """The other places where its answer is printed. They lapse once its box has been changed."""
        places = [clean_box(box) for box in self.details.get("printed_at", ())]
        return tuple(places[1:]) if [entity.box for entity in self.solution.entities] == places[:1] else ()

    def noting(self, **details: object) -> "Record":
        """With these details set. None takes one away."""
        return replace(self, details={key: v for key, v in {**self.details, **details}.items() if v is not None})

    def made_by(self, **makers: str) -> "Record":
        """With a note of which model or rule made which of its labels."""
        return self.noting(made_by={**self.details.get("made_by", {}), **makers})

    def to_row(self) -> dict[str, Any]:
        question, solution = self.question, self.solution
        return {
            "id": self.id,
            "image": {"bytes": self.image, "path": None},
            "context": question.context,
            "questions": list(question.parts),
            "options": list(question.options),
            "option_counts": list(question.option_counts),
            "answers": list(solution.answers),
            "explanation": solution.explanation,
            "entities": [{"label": entity.label, "box": list(entity.box)} for entity in solution.entities],
            "steps": [{"text": step.text, "entity": step.entity} for step in solution.steps],
            "kind": self.kind,
            "details": json.dumps(self.details),
            "format_version": DATASET_VERSION,
        }

    @classmethod
    def from_row(cls, row: Mapping[str, Any]) -> "Record":
        """Read a row whose picture, if it has one, is not decoded."""
        solution = Solution(
            tuple(row["answers"]),
            row["explanation"],
            tuple(Entity(entity["label"], clean_box(entity["box"])) for entity in row["entities"]),
            tuple(Passage(step["text"], step["entity"]) for step in row["steps"]),
        )
        image = (row.get("image") or {}).get("bytes") or b""
        return cls(
            row["id"], image, Question.from_row(row), solution, row["kind"], json.loads(row.get("details") or "{}")
        )


@dataclass(frozen=True)
class Notice:
    """A raw record that was left out, or kept after a repair, and why."""

    id: str
    reason: str
    skipped: bool = True


def converted(
    items: Iterable[tuple[str, Item]], convert: Callable[[str, Item, list[str]], Record | list[Record]]
) -> Iterator[Record | Notice]:
    """Each named raw item as a record after notices of its repairs, or as a notice of why it cannot be used.

    An item that makes several records gives all of them or none.
    """
    for name, item in items:
        repairs: list[str] = []
        try:
            made = convert(name, item, repairs)
        except InputError as error:
            yield Notice(name, str(error))
        else:
            yield from (Notice(name, repair, skipped=False) for repair in repairs)
            yield from made if isinstance(made, list) else [made]


def record_features() -> "Features":
    from datasets import Features, Image, List, Value

    text = Value("string")
    return Features(
        id=text,
        image=Image(),
        context=text,
        questions=List(text),
        options=List(text),
        option_counts=List(Value("int32")),
        answers=List(text),
        explanation=text,
        entities=List({"label": text, "box": List(Value("float64"))}),
        steps=List({"text": text, "entity": Value("int32")}),
        kind=text,
        details=text,
        format_version=Value("int32"),
    )
