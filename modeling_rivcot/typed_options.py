"""Options as people type them into a field or a cell. A checkpoint carries this file only in a Space."""

import re

from .limits import InputError
from .question import JOINT, MARK, Question, letter_of, listed_in, with_options

_NUMBER_MARK = re.compile(r"(?<![^\s,;|/])(?:[(\[](\d\d?)[)\]]|(\d\d?)(?:\)|[.:](?![\d.])))\s*")
# The first that a text has is its separator. The comma of "1,000" and the slash of "km/h" or "1/2" are none.
_SEPARATORS = (
    r"\|",
    r"\n",
    r"[;\uff1b]",
    r"\t|\s/\s",
    r"(?:,(?!\d)|(?<!\d),|[\uff0c\u3001])\s*(?:or\s)?|\sor\s(?!(?:more|less|fewer)\b)",
    r"(?<=[^\W\d]{2})/(?=[^\W\d]{2})",
)


def unlettered(text: str, letter: str) -> str | None:
    """What follows the letter with which the text starts, if it does.

    >>> unlettered("(B)square", "B"), unlettered("B.C.", "B")
    ('square', None)
    """
    mark = MARK.match(text)
    return text[mark.end() :].strip() or None if mark and letter_of(mark) == letter else None


def has_marks(text: str) -> bool:
    return {"A", "B"} <= set(map(letter_of, MARK.finditer(text)))


def _numbered(text: str) -> list[str]:
    marks: list[re.Match[str]] = []
    for mark in _NUMBER_MARK.finditer(text):
        marks += [mark] * (int(mark[1] or mark[2]) == len(marks) + 1)
    if len(marks) < 2 or marks[0].start():
        return []
    ends = [*(mark.start() for mark in marks[1:]), len(text)]
    return [JOINT.sub("", text[mark.end() : end].strip()) for mark, end in zip(marks, ends, strict=True)]


def _at_commas(text: str) -> list[str]:
    """A comma between digits parts thousands if it does so in every option, or if zeros follow it."""
    numbers = re.split(r",(?!\d{3}\b)", text)
    return numbers if len(numbers) > 1 and all("," in own for own in numbers) else re.split(r",(?!0\d\d\b)", text)


def split_options(text: str, *, loosely: bool = False) -> list[str]:
    """The options of a text that holds nothing else. Read `loosely`, commas, slashes and "or" part them too.

    >>> split_options("50,70,100", loosely=True), split_options("1,000, 2,500", loosely=True), split_options("a, b|c")
    (['50', '70', '100'], ['1,000', '2,500'], ['a, b', 'c'])
    """
    text, listed = text.strip(), listed_in(text.strip())
    if listed and not listed.parts[0]:
        return list(listed.options)
    if len(numbered := _numbered(text)) > text.count("\n"):
        return numbered
    for separator in _SEPARATORS if loosely else _SEPARATORS[:3]:
        if len(options := re.split(separator, text)) > 1:
            break
    else:
        options = _at_commas(text) if loosely else [text]
    return [option.strip() for option in options if option.strip() or not loosely]


def typed_question(text: str, options: str = "") -> Question:
    """A question as a person types it into a form, with its options in a field of their own or in its text."""
    if not options.strip():
        return with_options(text)
    if len(listed := split_options(options, loosely=True)) < 2:
        raise InputError("there is only one option; put each on a line of its own, or put commas between them")
    return Question((text,), tuple(listed))
