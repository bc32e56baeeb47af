"""What is asked, and what a worked answer consists of."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from string import ascii_uppercase
from typing import Any

from .boxes import Box
from .limits import MAX_OPTIONS, MAX_QUESTION_CHARS, InputError


@dataclass(frozen=True)
class Question:
    """One question in one or more parts. Options are lettered from A across the parts; none means a free answer."""

    parts: tuple[str, ...]
    options: tuple[str, ...] = ()
    option_counts: tuple[int, ...] = ()  # how many of the options belong to each part
    context: str = ""

    def __post_init__(self) -> None:
        texts = (*self.parts, *self.options, self.context)
        for text in texts:
            if not isinstance(text, str):
                raise InputError(f"questions and options are text, not {text!r:.80}")
        if (length := sum(map(len, texts))) > MAX_QUESTION_CHARS:
            raise InputError(
                f"the question and its options have {length} characters; the limit is {MAX_QUESTION_CHARS}"
            )
        check_unicode(*texts)
        if not self.parts or not all(part.strip() for part in self.parts):
            raise InputError("the question is empty")
        if not all(option.strip() for option in self.options):
            raise InputError("an option is empty")
        if len(self.options) > MAX_OPTIONS:
            raise InputError(f"the question has {len(self.options)} options; the limit is {MAX_OPTIONS}")
        counts = self.option_counts or (len(self.options) // len(self.parts),) * len(self.parts)
        if len(counts) != len(self.parts) or sum(counts) != len(self.options) or (self.options and min(counts) < 1):
            raise InputError(f"{len(self.options)} options cannot be shared out among {len(self.parts)} questions")
        object.__setattr__(self, "option_counts", counts)

    @classmethod
    def from_row(cls, row: Mapping[str, Any]) -> "Question":
        """Read a dataset row, or any mapping with `question` or `questions` and perhaps `options`."""
        parts = row.get("questions", row.get("question"))
        if parts is None:
            raise InputError("there is no question")
        options = row.get("options")
        if options is not None and (isinstance(options, str) or not isinstance(options, Sequence)):
            raise InputError(f"options are a list of texts, not {options!r:.80}")
        return cls(
            tuple(parts) if isinstance(parts, list | tuple) else (parts,),
            tuple(str(o) if type(o) in (int, float) else o for o in options or ()),
            tuple(row.get("option_counts") or ()),
            row.get("context") or "",
        )

    @property
    def letters(self) -> str:
        return ascii_uppercase[: len(self.options)]

    @property
    def lettered(self) -> dict[str, str]:
        """Each option under its letter."""
        return dict(zip(self.letters, self.options, strict=True))

    @property
    def letter_groups(self) -> list[str]:
        """The letters of each part, such as `["AB", "CD"]`."""
        ends = [sum(self.option_counts[: i + 1]) for i in range(len(self.parts))]
        return [self.letters[end - count : end] for end, count in zip(ends, self.option_counts, strict=True)]


@dataclass(frozen=True)
class Entity:
    label: str
    box: Box


@dataclass(frozen=True)
class Passage:
    """A stretch of the explanation that ends on the mention of an entity (its index), or on none."""

    text: str
    entity: int | None = None


@dataclass(frozen=True)
class Solution:
    """Letters where the question has options, else the accepted texts; and the reasoning that leads there."""

    answers: tuple[str, ...]
    explanation: str = ""
    entities: tuple[Entity, ...] = ()
    steps: tuple[Passage, ...] = ()


def reordered(question: Question, solution: Solution, order: Sequence[str]) -> tuple[Question, Solution]:
    """The same question with the options that had the letters `order` lettered anew from A."""
    options = tuple(question.lettered[letter] for letter in order)
    answers = tuple(sorted(question.letters[order.index(letter)] for letter in solution.answers))
    return replace(question, options=options), replace(solution, answers=answers)


def check_unicode(*texts: str) -> None:
    """Refuse lone surrogates, which neither a tokenizer nor a parquet file takes."""
    for text in texts:
        try:
            text.encode()
        except UnicodeEncodeError:
            raise InputError(f"the text {text!r:.80} is not valid Unicode") from None
