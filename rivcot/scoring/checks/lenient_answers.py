"""Grading a small stock model, which answers within a sentence and picks letters without reading their options."""

import re

from dataset_scripts.record import Record
from modeling_rivcot.conversation import ANSWER_MARK
from modeling_rivcot.question import Question

from ..prediction_files import PredictionRow

_PIECE = re.compile(r"(?:(?<![\w.])-?\.?)?\d+(?:[.,]\d+)*|[^\W\d_]+")
_THOUSANDS = re.compile(r"-?[1-9]\d{0,2}(?:,\d{3})+(?:\.\d+)?")
_ARTICLES = {"a", "an", "the"}
_NAMED = 0.5  # a reply names an option with this share of its words


def _pieces(text: str) -> list[str]:
    return [
        piece.replace(",", "") if _THOUSANDS.fullmatch(piece) else piece for piece in _PIECE.findall(text.casefold())
    ]


def holds(reply: str, answer: str) -> bool:
    """Whether the reply has the answer's whole words and numbers in a row, whatever marks stand between them."""
    wanted = " ".join(_pieces(answer))
    if any(measure not in reply for measure in re.findall(r"""\d['"](?!\w)""", answer)):  # feet are not inches
        return False
    return f" {wanted} " in f" {' '.join(_pieces(reply))} " if wanted else answer.strip() in reply.split()


def without_options(question: Question) -> Question:
    """One reply in words cannot answer several parts, so such a question stays as it is."""
    return Question(question.parts, context=question.context) if len(question.parts) == 1 else question


def named_option(reply: str, question: Question) -> str | None:
    """The letter of the one option that the reply has most of. What all options share, such as a unit, is left out."""
    words = {
        letter: set(_pieces(option)) - _ARTICLES or set(_pieces(option)) for letter, option in question.lettered.items()
    }
    common, said = set.intersection(*words.values()), set(_pieces(reply))
    matches = {}
    for letter, own in words.items():
        telling = own - common or own
        matches[letter] = len(telling & said) / max(len(telling), 1), len(own & said)
    best = [letter for letter, match in matches.items() if match == max(matches.values())]
    return best[0] if len(best) == 1 and matches[best[0]][0] >= _NAMED else None


def lenient(row: PredictionRow, record: Record, asked: Question) -> PredictionRow:
    """The row with the answer that its reply means, written as `grade` reads it."""
    if asked.options:
        return row
    reply, gold = row["text"].replace(ANSWER_MARK, " "), record.solution.answers
    if not record.question.options:
        found = next((answer for answer in gold if holds(reply, answer)), None)
        return {**row, "text": f"{ANSWER_MARK} {found}.", "untrained": False} if found else row
    letter = named_option(reply, record.question)
    letters = ", ".join(gold) if letter in gold else letter  # of several right options, one is enough
    return {**row, "text": f"{ANSWER_MARK} {letters}." if letters else ""}
