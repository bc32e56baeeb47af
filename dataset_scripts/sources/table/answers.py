"""Which options a row's answer means."""

import re
import unicodedata
from contextlib import suppress

from modeling_rivcot.limits import InputError
from modeling_rivcot.question import Question
from modeling_rivcot.typed_options import unlettered

from ...word_forms import normalise
from .cells import Typed, entries, keyed, text_of

ANSWER_KINDS = ("letters", "text", "from-0", "from-1")
_JOINER = r"\s*(?:[,;|&+\n]|\band\b)\s*"
_ANNOUNCED = re.compile(r"(?i)^(?:(?:the )?(?:correct )?answer(?: is:?|:) *)?(?:(?:option|choice) )?")


def same(answer: str, option: str) -> bool:
    with suppress(ValueError):
        if float(answer) == float(option):
            return True
    return normalise(answer) == normalise(option)


def _as_texts(parts: list[str], question: Question) -> set[str] | None:
    options, letters = question.lettered, set()
    for part in parts:
        found = [x for x, option in options.items() if option == part]
        if not found:
            found = [x for x, option in options.items() if same(unlettered(part, x) or part, option)]
        if len(found) > 1:
            raise InputError(f"its answer {part!r:.80} is the text of both {found[0]} and {found[1]}; give the letter")
        if not found:
            return None
        letters.add(found[0])
    return letters


def _as_letters(parts: list[str], question: Question) -> set[str] | None:
    words = _ANNOUNCED.sub("", unicodedata.normalize("NFKC", " ".join(parts))).split()
    found = [re.fullmatch(r"[(\[]?([A-Z]+|[a-z])[)\]]?\.?", word) for word in words]
    letters = "".join(match[1] for match in found if match).upper()
    distinct = len(set(letters)) == len(letters) and all(m and list(m[1]) == sorted(m[1]) for m in found)
    return set(letters) if letters and distinct and set(letters) <= set(question.letters) else None


def _as_numbers(parts: list[str], question: Question, first: int) -> set[str] | None:
    letters = {str(number): letter for number, letter in enumerate(question.letters, first)}
    parts = [part.removesuffix(".0") for part in parts]
    return {letters[part] for part in parts} if set(parts) <= set(letters) else None


def answer_texts(cell: object) -> list[str]:
    """VQA lists each person's answer as an object."""
    texts = (text_of(keyed(part).get("answer", part), "answer") for part in entries(cell, "answer"))
    return list(filter(None, texts))


def _is_one_text(cell: object) -> bool:
    """A file with lists of its own means a string as a string. In a grid, accepted texts are listed in quotes."""
    if not isinstance(cell, str):
        return False
    return isinstance(cell, Typed) or not all(isinstance(own, str | dict) for own in entries(cell, "answer"))


def answers_of(cell: object, question: Question, kind: str | None) -> tuple[str, ...]:
    whole = answer_texts([cell] if not question.options and _is_one_text(cell) else cell)
    if not whole or not question.options:
        return tuple(whole)
    parts: list[str] = []
    for text in whole:
        parts += filter(None, re.split(_JOINER, text))
    parts = parts or whole
    if kind in ("from-0", "from-1"):
        letters = _as_numbers(parts, question, int(kind[-1]))
    else:
        by_letter = None if kind == "text" else _as_letters(parts, question)
        by_text = None if kind == "letters" else _as_texts(whole, question) or _as_texts(parts, question)
        if by_letter and by_text and by_letter != by_text:
            raise InputError(
                f"its answer {cell!r:.80} is ambiguous: as letters it is {', '.join(sorted(by_letter))}, and as text "
                f"{', '.join(sorted(by_text))}. Give --answers letters or --answers text"
            )
        letters = by_letter or by_text
    if not letters:
        hint = "; if answers count the options, give --answers from-0 or from-1" * (not kind and whole[0].isdigit())
        raise InputError(f"its answer {cell!r:.80} is none of its options, {list(question.options)!r:.120}{hint}")
    return tuple(sorted(letters))
