"""Splitting an explanation with pixel boxes in it into steps, each tied to its entity."""

import re
from collections.abc import Sequence

from .solution import Passage

_NUMBER = r"\s*(-?\d+(?:\.\d*)?)\s*"
_MENTION = re.compile(r"\[" + ",".join([_NUMBER] * 4) + r"\]")
# Explanations were rewritten by a model, which sometimes rounds the numbers that it copies.
TOLERANCE_PIXELS = 2.0


def split_mentions(
    text: str, boxes: Sequence[Sequence[float]], tolerance: float = TOLERANCE_PIXELS
) -> tuple[list[Passage], int]:
    """The steps of `text`, and how many of its boxes match none of `boxes` and were taken out.

    Mentions are matched by coordinates, because labels repeat and a mention's words can differ from its label.

    >>> split_mentions("The **car** [5, 5, 20, 10] waits.", [[0, 0, 9, 9], [5, 5, 20, 10]])
    ([Passage(text='The car', entity=1), Passage(text=' waits.', entity=None)], 0)
    """
    text = text.replace("**", "").strip()
    passages, pending, position, unmatched = [], "", 0, 0
    for match in _MENTION.finditer(text):
        pending += text[position : match.start()].rstrip()
        position = match.end()
        written = [float(number) for number in match.groups()]
        distances = [max(abs(a - b) for a, b in zip(written, box, strict=True)) for box in boxes]
        if distances and min(distances) <= tolerance:
            passages.append(Passage(pending, distances.index(min(distances))))
            pending = ""
        else:
            unmatched += 1
    if rest := pending + text[position:]:
        passages.append(Passage(rest))
    return passages, unmatched
