"""The locator `text`: the printed lines that bear on the question, shown as a crop and given as recognised text."""

import math
from collections.abc import Iterator, Sequence

import numpy as np

from modeling_rivcot.boxes import Box, clean_box
from modeling_rivcot.locator import Asked, Attempt, Region, Search
from modeling_rivcot.question import Question

from .recognition import Line, as_text, lines_of, text_in
from .relevance import COMMON, Scores, shared_meaning, shared_words, words
from .untrained import Untrained
from .windows import LARGEST, shows, window

_MEANING = 4.0  # the weight of the cosine, beside one shared word
_SIDE = 24  # of a crop, in heights of its line
_NOTE_CHARACTERS = 300
# These are chosen on validation questions, which docs/results.md names.
DOCUMENT = 15  # lines
_MATCH = 0.5, 1.5  # a line bears on the question from this score for its words, or from this in all


def note(text: str) -> str:
    return f"Text in the picture:\n{text}\nQuestion: " if text else ""


def line_scores(question: Question, lines: Sequence[Line]) -> tuple[Scores, Scores]:
    """How much each line bears on the question, and whether that makes it a match."""
    if not lines:
        return np.zeros(0), np.zeros(0)
    asked, texts = " ".join(question.parts), [line.text for line in lines]
    by_words = shared_words(asked, texts)
    scores = by_words + _MEANING * shared_meaning(asked, texts)
    return scores, ((by_words >= _MATCH[0]) | (scores >= _MATCH[1])).astype(float)


def printed_share(reply: str, question: Question, lines: Sequence[Line]) -> float:
    """Of the words that a reply adds to the question's, the share that the lines hold."""
    new = set(words(reply)) - set(words(" ".join(question.parts))) - COMMON
    return len(new & {word for line in lines for word in words(line.text)}) / max(len(new), 1)


class Page:
    """A picture's lines, ranked for one question."""

    def __init__(self, asked: Asked) -> None:
        self.size, self.lines = asked.pictures[0].size, lines_of(asked.pictures[0])
        self.scores, matching = line_scores(asked.question, self.lines)
        self.matches = bool(matching.any())
        self.ranked = [self.lines[index] for index in np.argsort(-self.scores, kind="stable")]

    def regions(self) -> Iterator[Region]:
        """The best line first, and then the best that no earlier crop shows."""
        shown: list[Box] = []
        for line in self.ranked:
            if not any(shows(region, line.centre, self.size) for region in shown):
                yield (region := self.region(line))
                shown.append(region.window or region.box)

    def region(self, line: Line) -> Region:
        """A label's value stands to its right or below it, so the crop leans that way."""
        row, (width, height) = [line, *self._right_of(line)], self.size
        left, right = min(own.box[0] for own in row), max(own.box[2] for own in row)
        most = LARGEST * width * height
        side = min(_SIDE * line.height, math.sqrt(most))
        across = min(max(side, right - left + 2 * line.height), width)
        down = max(min(max(side, across / 2), most / across), 1.5 * (line.box[3] - line.box[1]))
        shown = window(((left + right) / 2, line.centre[1] + min(line.height, down / 8)), across, down, self.size)
        box = clean_box((left / width, line.box[1] / height, right / width, line.box[3] / height))
        confidence = 1 - math.exp(-max(self.scores[self.lines.index(line)], 0) / 2)
        return Region(box, "text", confidence, text_in(self.lines, shown, self.size), shown)

    def best_text(self, characters: int = _NOTE_CHARACTERS) -> str:
        """The best lines with their neighbours, wherever they stand, up to about this length."""
        kept: dict[Line, None] = {}
        for line in self.ranked:
            if sum(len(own.text) + 1 for own in kept) >= characters:
                break
            kept.update(dict.fromkeys([line, *self._right_of(line), *self._below(line)]))
        return as_text(list(kept))

    def _right_of(self, line: Line) -> Sequence[Line]:
        """The next line of its row, if there is one."""
        row = [own for own in self.lines if abs(own.centre[1] - line.centre[1]) < 0.6 * max(own.height, line.height)]
        later = [own for own in row if own is not line and own.box[0] > line.box[2] - line.height]
        return sorted(later, key=lambda own: own.box[0])[:1]

    def _below(self, line: Line) -> Sequence[Line]:
        column = [own for own in self.lines if own.box[0] < line.box[2] and own.box[2] > line.box[0]]
        return [own for own in column if 0.5 < (own.centre[1] - line.centre[1]) / line.height < 3][:1]


class TextLocator(Untrained):
    reads_lines, shows_plain_tiles = True, False

    def search(self, asked: Asked) -> Search:
        page = Page(asked)
        if not page.lines or not asked.decoding.max_crops:
            return (yield Attempt())
        return (yield Attempt((next(page.regions()),), note(page.best_text()), scene=False))
