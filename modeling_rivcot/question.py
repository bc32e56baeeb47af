"""What is asked, and the one reader of options that are written into a question's text."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import islice, pairwise
from string import ascii_uppercase
from typing import Any

from .boxes import Box
from .limits import MAX_OPTIONS, MAX_QUESTION_CHARS, InputError

MARK = re.compile(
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
JOINT = re.compile(r"(?:\s+/|\s*[,;|\uff0c\uff1b]|\s+or)+\Z")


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


def check_unicode(*texts: str) -> None:
    """Refuse lone surrogates, which neither a tokenizer nor a parquet file takes."""
    for text in texts:
        try:
            text.encode()
        except UnicodeEncodeError:
            raise InputError(f"the text {text!r:.80} is not valid Unicode") from None


@dataclass(frozen=True)
class Listed:
    """A text taken apart."""

    parts: tuple[str, ...]
    options: tuple[str, ...]
    counts: tuple[int, ...]  # of each part's options
    closes: bool  # nothing but instructions follows the options


def letter_of(mark: re.Match[str]) -> str:
    return (mark["closed"] or mark["bare"]).upper()


def _style(mark: re.Match[str]) -> str:
    return re.sub("[a-z]", "a", re.sub("[A-Z]", "A", mark[0].strip()))


def _in_order(marks: Sequence[re.Match[str]]) -> list[re.Match[str]]:
    """Those that count A, B, C. An option may refer to earlier ones; any other stray letter leaves the list unsure."""
    run: list[re.Match[str]] = []
    for mark in marks:
        place = ascii_uppercase.index(letter_of(mark))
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
    options = [*(JOINT.sub("", option) for option in between), last]
    # As `write_question` has it, a line that leads up to a later letter is the next part of the question.
    asks = [i for i, mark in enumerate(run[1:], 1) if "\n" in between[i - 1] and mark not in on_lines]
    later = [options[i - 1].partition("\n")[2].strip() for i in asks]
    for i in asks:
        options[i - 1] = options[i - 1].partition("\n")[0].strip().removesuffix(".")
    if not any(option.endswith(".") for option in options[:-1]):
        options[-1] = options[-1].removesuffix(".")
    question = _HEADING.sub("", lead.strip())
    if not _OPENING.search(lead):  # in the middle of a sentence, letters more often name things in the picture
        joined = all(map(JOINT.search, between))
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
    marks = list(islice(MARK.finditer(text), _MOST_MARKS))
    starts = [place for place, mark in enumerate(marks) if letter_of(mark) == "A"][: len(ascii_uppercase)]
    opening = [place for place in starts if _OPENING.search(text[: marks[place].start()])]
    tried = (_listed_from(text, marks[place:]) for place in (*reversed(opening), *starts[:1]))
    return next(filter(None, tried), None)


def with_options(text: str, context: str = "") -> Question:
    """The question in a text, with any options that it lists."""
    listed = listed_in(text)
    if not listed or not all(listed.parts):
        return Question((text,), context=context)
    return Question(listed.parts, listed.options, listed.counts, context)
