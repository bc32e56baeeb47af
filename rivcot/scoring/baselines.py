"""What can be scored with no model: chance, and the commonest answer."""

from collections import Counter
from collections.abc import Iterable, Sequence
from math import prod
from statistics import fmean

from dataset_scripts.record import Record
from dataset_scripts.word_forms import normalise
from modeling_rivcot.conversation import ANSWER_MARK

from .prediction_files import PREDICTION_VERSION, PredictionRow


def _parts(record: Record) -> list[tuple[int, int]]:
    """For each part of the question, its number of options and how many of them are right."""
    return [(len(group), len(set(group) & set(record.solution.answers))) for group in record.question.letter_groups]


def chance(records: Sequence[Record]) -> dict[str, float]:
    """The exact expected exam score of a guesser that takes, in each part, one letter; or any set of letters.

    The paper's guesser takes any set for a question of one part, and one letter in all for one of two parts.
    """
    one_letter, any_set, paper = [], [], []
    for record in records:
        if record.solution.answers:
            parts = _parts(record)
            one_letter.append(prod(1 / size if right == 1 else 0 for size, right in parts))
            any_set.append(prod(1 / (2**size - 1) if right else 0 for size, right in parts))
            lone = (len(record.solution.answers) == 1) / max(len(record.question.options), 1)
            paper.append(any_set[-1] if len(parts) == 1 else lone * bool(record.question.options))
    return {"one_letter": fmean(one_letter), "any_set": fmean(any_set), "paper": fmean(paper)}


def commonest_rows(seen: Iterable[Record], asked: Iterable[Record]) -> list[PredictionRow]:
    """Prediction rows that give the commonest answer among the `seen` questions with as many parts and options."""
    tallies: dict[tuple[int, ...], Counter[str]] = {}
    for record in seen:
        if answers := record.solution.answers:
            answer = ", ".join(sorted(answers)) if record.question.options else normalise(answers[0])
            tallies.setdefault(record.question.option_counts, Counter())[answer] += 1
    best = {shape: max(sorted(tally), key=tally.__getitem__) for shape, tally in tallies.items()}

    def text(record: Record) -> str:
        first_letters = ", ".join(group[0] for group in record.question.letter_groups if group)
        return f"{ANSWER_MARK} {best.get(record.question.option_counts, first_letters)}."

    return [{"id": record.id, "format_version": PREDICTION_VERSION, "text": text(record)} for record in asked]
