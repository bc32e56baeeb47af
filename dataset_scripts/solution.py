"""What a worked answer consists of."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from modeling_rivcot.question import Entity, Question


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
