"""The one reader of options that are written into a question's text, or typed into one field."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import islice, pairwise
from string import ascii_uppercase

from .limits import InputError
from .question import Question

_MARK = re.compile(
    r"(?m)(?:^ *[-*\u2022] +)?(?:\b(?:Option|Choice) )?(?:"
    r"(?:[(\[\uff08\u3010](?=[A-Z])|(?<!\w)[(\[\uff08\u3010])(?P<closed>[A-Za-z])[)\]\uff09\u3011][.:]?"
    r"|(?<![A-Za-z0-9(\[.'\u2019/-])(?P<bare>[A-Za-z])(?:[.):\uff09\uff0e\uff1a\u3001]| [-\u2013] )"
    r"(?<![A-Z]\.(?=[A-Z]\.)))"  # but not the start of A.D.
)
_MOST_MARKS = 500
_OPENING = re.compile(r"(?:^|[\n\t.?!:\u3002\uff1f\uff1a][\"'\u201d)]?|\b(?i:options|choices)) *\Z")
_HEADING = re.compile(
    r"(?i)(?:^|(?<=[\n.?!\uff1f\u3002]))\s*(?:"
    r"(?:(?:here are|the|your|answer|possible|available) )*(?:options|choices|answers|candidates)(?: are)?[:\uff1a]?"
    r"|(?:choose|select|pick)\b[\w ]{0,60}:|\u9009\u9879[:\uff1a]?)\Z"
)
# Each format words its own instruction, and the source's would contradict it.
_INSTRUCTION = re.compile(
    r"(?im)(?:^|(?<=[.?!] )|(?<= )(?=(?-i:Please |Answer[ :])))[ (]*(?:hint: )?(?:(?:please|only|just|directly) )*(?:"
    r"(?:answer|respond|reply|select|choose|pick|give|output|return|provide|write|state|type)\b"
    r"[^\n?]*\b(?:letters?|options?|choices?|answers?)\b[^\n?]*"
    r"|(?:the |your )?(?:best |correct |final )?answer(?: is)?:?) *$"
)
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
_JOINT = re.compile(r"(?:\s+/|\s*[,;|\uff0c\uff1b]|\s+or)+\Z")


@dataclass(frozen=True)
class Listed:
    """A text taken apart."""

    parts: tuple[str, ...]
    options: tuple[str, ...]
    counts: tuple[int, ...]  # of each part's options
    closes: bool  # nothing but instructions follows the options


def _letter(mark: re.Match[str]) -> str:
    return (mark["closed"] or mark["bare"]).upper()


def _style(mark: re.Match[str]) -> str:
    return re.sub("[a-z]", "a", re.sub("[A-Z]", "A", mark[0].strip()))


def unlettered(text: str, letter: str) -> str | None:
    """What follows the letter with which the text starts, if it does.

    >>> unlettered("(B)square", "B"), unlettered("B.C.", "B")
    ('square', None)
    """
    mark = _MARK.match(text)
    return text[mark.end() :].strip() or None if mark and _letter(mark) == letter else None


def _in_order(marks: Sequence[re.Match[str]]) -> list[re.Match[str]]:
    """Those that count A, B, C. An option may refer to earlier ones; any other stray letter leaves the list unsure."""
    run: list[re.Match[str]] = []
    for mark in marks:
        place = ascii_uppercase.index(_letter(mark))
        if place == len(run):
            run.append(mark)
        elif place >= len(run) - 1:
            return []
    return run if len(run) > 1 else []


def _without_instructions(text: str) -> str:
    return _INSTRUCTION.sub("", text).strip()


def _listed_from(text: str, marks: Sequence[re.Match[str]]) -> Listed | None:
    """With the first of `marks` as option A."""
    alike = [mark for mark in marks if _style(mark) == _style(marks[0])]
    on_lines = [marks[0], *(mark for mark in alike[1:] if text[: mark.start()].rstrip(" \t").endswith("\n"))]
    run = _in_order(on_lines) or _in_order(alike)
    if not run:
        return None
    lead = text[: run[0].start()]
    last, _, rest = text[run[-1].end() :].strip().partition("\n")
    between = [text[mark.end() : following.start()].strip() for mark, following in pairwise(run)]
    last, rest = _without_instructions(last) or last, _without_instructions(rest)
    options = [*(_JOINT.sub("", option) for option in between), last]
    # As `write_question` has it, a line that leads up to a later letter is the next part of the question.
    asks = [i for i, mark in enumerate(run[1:], 1) if "\n" in between[i - 1] and mark not in on_lines]
    later = [options[i - 1].partition("\n")[2].strip() for i in asks]
    for i in asks:
        options[i - 1] = options[i - 1].partition("\n")[0].strip().removesuffix(".")
    if not any(option.endswith(".") for option in options[:-1]):
        options[-1] = options[-1].removesuffix(".")
    question = _HEADING.sub("", lead.strip())
    if not _OPENING.search(lead):  # in the middle of a sentence, letters more often name things in the picture
        joined = all(map(_JOINT.search, between))
        naming = lead.split()[-1:] == options[0].split()[-1:] or re.match(r"(and|or|with|to|vs)\b|\W", options[0])
        naming = naming or re.search(r" (and|with|to|than|from|vs\.?)$", options[0])
        if naming or not marks[0][0].endswith((")", "\uff09")) or ("?" in last and not joined):
            return None
        if last.endswith("?"):
            question, options[-1] = text[: text.rindex(last) + len(last)], last.removesuffix("?").strip()
    parts = [re.sub(r"(?im)^question: *", "", _without_instructions(question) or question).strip(), *later]
    parts[-1] = f"{parts[-1]}\n{rest}".strip()
    counts = tuple(end - start for start, end in pairwise([0, *asks, len(options)]))
    return Listed(tuple(parts), tuple(options), counts, not rest) if all(options) else None


def listed_in(text: str) -> Listed | None:
    """The last list of lettered options in a text.

    >>> listed_in("What colour? Options: A: red, B: blue. Answer with a letter.")
    Listed(parts=('What colour?',), options=('red', 'blue'), counts=(2,), closes=True)
    """
    marks = list(islice(_MARK.finditer(text), _MOST_MARKS))
    starts = [place for place, mark in enumerate(marks) if _letter(mark) == "A"][: len(ascii_uppercase)]
    opening = [place for place in starts if _OPENING.search(text[: marks[place].start()])]
    tried = (_listed_from(text, marks[place:]) for place in (*reversed(opening), *starts[:1]))
    return next(filter(None, tried), None)


def has_marks(text: str) -> bool:
    return {"A", "B"} <= set(map(_letter, _MARK.finditer(text)))


def _numbered(text: str) -> list[str]:
    marks: list[re.Match[str]] = []
    for mark in _NUMBER_MARK.finditer(text):
        marks += [mark] * (int(mark[1] or mark[2]) == len(marks) + 1)
    if len(marks) < 2 or marks[0].start():
        return []
    ends = [*(mark.start() for mark in marks[1:]), len(text)]
    return [_JOINT.sub("", text[mark.end() : end].strip()) for mark, end in zip(marks, ends, strict=True)]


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


def with_options(text: str, context: str = "") -> Question:
    """The question in a text, with any options that it lists."""
    listed = listed_in(text)
    if not listed or not all(listed.parts):
        return Question((text,), context=context)
    return Question(listed.parts, listed.options, listed.counts, context)


def typed_question(text: str, options: str = "") -> Question:
    """A question as a person types it into a form, with its options in a field of their own or in its text."""
    if not options.strip():
        return with_options(text)
    if len(listed := split_options(options, loosely=True)) < 2:
        raise InputError("there is only one option; put each on a line of its own, or put commas between them")
    return Question((text,), tuple(listed))
