"""The answer on which a trained model ends, read exactly as training wrote it."""

import re

from .conversation import ANSWER_MARK
from .question import Question

Answer = list[str] | str | None


def read_ending(text: str, question: Question) -> Answer:
    """All that follows the last mark, less its full stop: sorted letters, or text if there are no options.

    >>> read_ending("A car is ahead.\\nAnswer(s): B, D.", Question(("Which?",), ("w", "x", "y", "z")))
    ['B', 'D']
    >>> read_ending("Answer(s): 1. Mai 2020.", Question(("When?",)))
    '1. Mai 2020'
    """
    _, mark, ending = text.rpartition(ANSWER_MARK)
    ending = ending.strip().removesuffix(".") if mark else ""
    if not question.options:
        return ending or None
    letters = set(re.split(", ?", ending))
    return sorted(letters) if letters <= set(question.letters) else None


def normalise(text: str) -> str:
    """Free text as it is compared: without case, extra spaces, a final stop or quotes around the whole.

    >>> normalise(' "Mill  Lane". '), normalise(".5"), normalise('12"')
    ('mill lane', '.5', '12"')
    """
    text = " ".join(text.casefold().split())
    text = text.rstrip(" .!") or text
    quoted = re.fullmatch(r""""([^"]+)"|'([^']+)'""", text)
    return (quoted[1] or quoted[2]).strip().rstrip(".!") if quoted else text
