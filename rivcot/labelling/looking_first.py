"""Putting an explanation's boxes ahead of its answer. A model that is trained to answer and then look needs no crop."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import lru_cache

from textblob import Word

from dataset_scripts.interleave import Mark, marked, steps_of
from dataset_scripts.record import Record
from dataset_scripts.word_forms import singular

from .stages.counts import NUMBERS

_NAMELESS = "this part"  # for a thing whose very name is the answer
_LOOK = re.compile(rf"I look at (?:the (.+?)|{_NAMELESS})\.(?: |$)")
_TOKEN = re.compile(r"\d+(?:[.,]\d+)*|[^\W\d_]+")
_FUNCTION_WORDS = frozenset(
    """
    a am an and any are as at be been by can could did do does for from had has have he her here his i if image in is it
    its may might must my of on or photo picture s shall she should some that the their there these they this those to
    visible was we were will with would you your
    """.split()  # noqa: SIM905
)
_YES_OR_NO = re.compile(r"\byes\b|\b(?:no|true|false)\b(?![ -]\w)", re.IGNORECASE)
_VERDICT = re.compile(r"\b(?i:answers?|option|choice)\b|\([A-Z]\)")
# An answer in other words cannot be recognised, so no finished or long statement may stand before the first box.
_STATEMENT = re.compile(r"[.;:!?]\s|\b(?:because|since|so|therefore|thus|hence|due to)\b|(?:\S+\s+){10}", re.IGNORECASE)


@lru_cache(2**14)
def _stem(word: str) -> str:
    return str(NUMBERS[word]) if word in NUMBERS else Word(singular(word)).stem()


def _stems(text: str) -> set[str]:
    return {_stem(word) for word in _TOKEN.findall(text.lower()) if word not in _FUNCTION_WORDS}


def _akin(one: str, other: str) -> bool:
    """As "surf" is to "surfboard", and "ball" to "football"."""
    short, long = sorted((one, other), key=len)
    return short == long or (len(short) > 3 and short.isalpha() and (long.startswith(short) or long.endswith(short)))


@dataclass(frozen=True)
class _Words:
    """An answer, by the words that tell it from others."""

    stems: set[str]

    def said_in(self, text: str) -> bool:
        return any(_akin(own, other) for own in self.stems for other in _stems(text))


@dataclass(frozen=True)
class _YesOrNo:
    """An answer that is also given by repeating the question as a statement."""

    asked: set[str]

    def said_in(self, text: str) -> bool:
        return bool(_YES_OR_NO.search(text) or (self.asked and self.asked <= _stems(text)))


_Answer = _Words | _YesOrNo


def _answer(part: str, texts: Sequence[str], options: Sequence[str]) -> _Answer:
    if re.match(r"\W*(?:yes|no|true|false)\s*(?:[,.!]|$)", texts[0], re.IGNORECASE):
        return _YesOrNo(_stems(part))
    known = set() if re.search(r"\bor\b", part) else _stems(part)  # "red or blue?" holds its own answer
    if len(options) > 1:
        known |= set.intersection(*map(_stems, options))
    own = _stems(" ".join(texts))
    return _Words(own - known or own)


def _answers(record: Record) -> list[_Answer]:
    """One for each right option, or one for all the accepted free texts."""
    question, right = record.question, record.solution.answers
    if not question.options:
        return [_answer(" ".join(question.parts), right, ())] if right else []
    answers = []
    for part, letters in zip(question.parts, question.letter_groups, strict=True):
        options = [question.lettered[letter] for letter in letters]
        answers += [_answer(part, [question.lettered[letter]], options) for letter in letters if letter in right]
    return answers


def _harmless(name: str, answers: Sequence[_Answer]) -> str:
    """The longest ending of the name that gives nothing away, as "sign" is of "stop sign"."""
    words = name.split()
    for start in range(len(words)):
        ending = " ".join(words[start:])
        if not any(answer.said_in(ending) for answer in answers):
            return f"the {ending}"
    return _NAMELESS


def _split(record: Record) -> tuple[list[tuple[str, int]], str, list[Mark]]:
    """The name and entity of each box in the opening sentences that a rule added; then the rest, with its marks."""
    text, marks = marked(record.solution)
    looks = []
    while (sentence := _LOOK.match(text)) and not record.solution.explanation.lstrip().startswith(sentence[0].strip()):
        own = [mark for mark in marks if mark[0] < sentence.end()]
        if any(at != len(sentence[0].rstrip()) - 1 for at, _ in own):
            break
        looks += [(sentence[1] or "", entity) for _, entity in own]
        text = text[sentence.end() :]
        marks = [(at - sentence.end(), entity) for at, entity in marks if (at, entity) not in own]
    return looks, text, marks


def looking_first(record: Record) -> Record:
    """Each box that comes too late to be of use moves to an opening sentence, under a name that hides the answer.

    The first box is too late after any answer or any statement, and the others after all the answers.
    """
    answers, entities = _answers(record), record.solution.entities
    looks, body, marks = _split(record)
    staying: list[Mark] = []
    for at, entity in marks:
        before = body[:at]
        said = [answer.said_in(before) for answer in answers]
        late = bool(said and all(said)) or _VERDICT.search(before)
        if late or (not looks and not staying and (any(said) or _STATEMENT.search(before))):
            looks.append((entities[entity].label, entity))
        else:
            staying.append((at, entity))

    named: dict[str, list[int]] = {}
    for name, entity in dict.fromkeys(looks):
        named.setdefault(_harmless(name, answers), []).append(entity)
    opening, opening_marks = "", []
    for name, own in named.items():
        opening += f"I look at {name}"
        opening_marks += [(len(opening), entity) for entity in own]
        opening += ". "
    marks = opening_marks + [(at + len(opening), entity) for at, entity in staying]
    steps = steps_of(opening + body if body else opening.rstrip(), marks)
    return replace(record, solution=replace(record.solution, steps=steps))
