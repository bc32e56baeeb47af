"""Where an answer is printed in its picture, by the recogniser alone."""

import re
from collections.abc import Sequence
from itertools import pairwise

from modeling_rivcot.boxes import Box, Size, clean_box
from modeling_rivcot.question import Question

from ...locators.recognition import Line
from ...locators.relevance import COMMON, plain, words

_TELLING = 3  # characters; a shorter answer is printed by chance, unless its row has a word of the question
_NEVER_READ = ("yes", "no", "true", "false", "none")


def _pattern(answer: str) -> re.Pattern[str]:
    """Its words, whatever marks or spaces the recogniser puts between them, and not within a longer word or number."""
    pieces = words(answer)
    before = r"(?<!\d)(?<!\d[.,])" if pieces[0][0].isdigit() else r"(?<![^\W\d_])"
    # The recogniser often runs a date and its time together.
    after = r"(?:(?![.,]?\d)|(?=\d\d:\d\d))" if pieces[-1][-1].isdigit() else r"(?![^\W\d_])"
    joined = pieces[0]
    for earlier, piece in pairwise(pieces):
        joined += (r"[\W_]{1,3}" if earlier.isdigit() and piece.isdigit() else r"[\W_]{0,3}") + re.escape(piece)
    return re.compile(before + joined + after)


def _label_of(line: Line, lines: Sequence[Line]) -> list[Line]:
    """What stands to its left in its row, up to the nearest words."""
    row = [own for own in lines if abs(own.centre[1] - line.centre[1]) < 0.6 * max(own.height, line.height)]
    left = sorted((own for own in row if own.box[2] < line.box[0] + line.height), key=lambda own: -own.box[0])
    worded = next((place for place, own in enumerate(left) if re.search(r"[^\W\d_]{3}", own.text)), -1)
    return left[: worded + 1][::-1]


def _box_of(row: Sequence[Line], size: Size) -> Box:
    x1, y1, x2, y2 = zip(*(own.box for own in row), strict=True)
    return clean_box((min(x1) / size[0], min(y1) / size[1], max(x2) / size[0], max(y2) / size[1]))


def printed_answers(question: Question, answer: str, lines: Sequence[Line], size: Size) -> list[Box]:
    """The box of each line that holds the answer, with its label.

    The best comes first. That is the first that starts with a word of the question, as "Total" does and "Sub total"
    does not. Failing that, it is the last that has such a word, or else the first.
    """
    if not words(answer) or answer.casefold().strip(".") in _NEVER_READ:
        return []
    pattern = _pattern(answer)
    holding = [line for line in lines if pattern.search(plain(line.text))]
    rows = [
        [*([] if re.search(r"[^\W\d_]{3}", pattern.sub("", plain(own.text))) else _label_of(own, lines)), own]
        for own in holding
    ]
    if not rows:
        return []
    asked, said = (
        set(words(" ".join(question.parts))) - COMMON,
        [words(" ".join(own.text for own in row)) for row in rows],
    )
    starting = [row for row, own in zip(rows, said, strict=True) if own[0] in asked]
    naming = [row for row, own in zip(rows, said, strict=True) if asked & set(own)]
    if len("".join(words(answer))) < _TELLING and not naming:
        return []
    best, *_ = starting or naming[::-1] or rows
    return [_box_of(row, size) for row in (best, *(own for own in rows if own is not best))]
