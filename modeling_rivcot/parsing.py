"""The one parser of a model's answer. It never guesses."""

import re

from .notation import without_boxes
from .question import Question

Answer = list[str] | str | None

_NOUN = r"\b(?:answers?(?:\(s\))?|(?:correct|right|best) (?:options?|choices?)|correction)"
_LABELLED = rf"{_NOUN}(?: is| are)?[ \t]*[:=]"
_STATED = rf"{_NOUN} (?:is|are|(?:would|should|must) be)\b(?: actually| therefore)?"
_CORRECTED = r"\b(?:actually|wait|sorry|no)[,.!:]? (?:it is|it's|it should be|I meant?|make that)\b|\bactually,"
_MARKER = re.compile(rf"(?P<label>{_LABELLED})|{_STATED}|{_CORRECTED}", re.IGNORECASE)
_FREE_MARKER = re.compile(rf"{_LABELLED}|{_STATED}", re.IGNORECASE)
_WITHDRAWN = re.compile(r"\s*(?:not\b|neither\b|either\b|unclear|unknown|wrong|incorrect|(?-i:\(?[A-Z]\b))", re.I)
_LETTER = re.compile(r"\s*(?i:both )?(?i:options? )?(?:[(\[\"']([A-Za-z])[)\]\"']|([A-Z]+|[a-z])(?![\w'/-])\)?)")
_LISTED = re.compile(r"[(\[][\"']?[A-Z][\"']?(?:,| and)|\[[\"']")
_JOINER = re.compile(r"[ \t]*(?:[,;&+][ \t]*(?:and\b)?|and\b)?[ \t]*")
# "A" and "I" are words too: "A car is ahead" names no option, "A because ..." does.
_AS_WORD = re.compile(r" +(?!(?:and|or|because|since|as|is|are|only)\b)[a-z0-9]")
_REJECTED = re.compile(r" +(?:is|are)(?: not\b|n't| wrong| incorrect| false)")
_DOUBT = re.compile(r"[ ,]*(?:or\b|/|\?)")
_WINDOW = 2000


def reasoning_of(text: str) -> str:
    """The text without its list of entities, its boxes and its answer.

    >>> reasoning_of("Entities: sign.\\nReasoning: The sign [0.1, 0.1, 0.2, 0.2] shows 50.\\nAnswer(s): B.")
    'The sign shows 50.'
    """
    text = re.sub(r"(?i)\AEntities:.*", "", text.replace("**", "").strip())
    text = re.sub(rf"(?i)(?:\b(?:the|my|final) )*(?:{_LABELLED}\s*|{_STATED})[^.\n]*\.?", "", text)
    text = without_boxes(text).strip().removeprefix("Reasoning:")
    return " ".join(text.split())


def normalise(text: str) -> str:
    """Free text as it is compared: without case, extra spaces, quotes or a final stop."""
    return " ".join(text.casefold().split()).strip(" .!\"'")


def parse_answer(text: str, question: Question) -> Answer:
    """The last answer that the text gives: sorted letters, or text if there are no options. None if it gives none.

    >>> parse_answer("A car is ahead. Answer(s): B, D", Question(("Which?",), ("w", "x", "y", "z")))
    ['B', 'D']
    """
    if not question.options:
        return _free_answer(text)
    text = _plain(text)
    markers = list(_MARKER.finditer(text))
    for marker in reversed(markers):
        rest = text[marker.end() : marker.end() + _WINDOW].lstrip()
        if letters := _letters(rest, question)[0] or _by_text(rest.partition("\n")[0], question):
            return letters
        if marker["label"] or _WITHDRAWN.match(rest):
            return None
    # With no marker, only a reply that is nothing but an answer counts.
    letters, rest = _letters(text[:_WINDOW], question)
    return letters if letters and not rest.strip(" .\r\n") else _by_text(text, question)


def _plain(text: str) -> str:
    """The text without markup, and with an answer that is spread over lines put on one."""
    text = re.sub(r"<answer>(.{0,200}?)</answer>", r"\nAnswer: \1\n", text, flags=re.DOTALL | re.IGNORECASE)
    text = re.sub(r"(?m)^[ \t]*[-*] +(?=\(?[A-Z][.)]?[ \t]*$)", "", text)
    text = re.sub(r"[*`]|\\boxed\{|\}", "", text)
    text = re.sub(r"(?i)\b(answer) 1(:[^\n]{1,80}?)[.,]?\s+answer 2:", r"\1\2,", text)
    return re.sub(r"(?m)^(\(?[A-Z]\)?)\.?\n(?=\(?[A-Z][.)]?$)", r"\1, ", text)


def _free_answer(text: str) -> str | None:
    markers = list(_FREE_MARKER.finditer(text))
    if markers:
        labelled = [marker for marker in markers if marker[0][-1] in ":="]
        line = text[(labelled or markers)[-1].end() :].lstrip("* \t\r\n").partition("\n")[0]
    else:
        line = "" if "\n" in text.strip() or text.lstrip().startswith("Reasoning:") else text
    return line.strip("* \t\r\n").removesuffix(".").strip() or None


def _by_text(text: str, question: Question) -> list[str] | None:
    wanted = normalise(text)
    found = [letter for letter, option in question.lettered.items() if normalise(option) == wanted]
    return found if len(found) == 1 else None


def _letters(text: str, question: Question) -> tuple[list[str] | None, str]:
    """The list of letters with which `text` starts, each perhaps with its option's words, and what follows it."""
    found: set[str] = set()
    position = end = 1 if _LISTED.match(text) else 0
    while match := _LETTER.match(text, position):
        token, after = match[1] or match[2], match.end()
        bare = not match[1] and not match[0].endswith(")")
        if bare and token.islower() and _AS_WORD.match(text, after):
            break
        if len(token) > 1 and (list(token) != sorted(set(token)) or set(token) - set(question.letters)):
            break
        if set(token.upper()) - set(question.letters):
            if token == "I" and bare:
                break
            return None, text
        option = question.lettered[token[0].upper()].strip().removesuffix(".")
        if echo := re.compile(rf"[.:]? +(?:- )?{re.escape(option)}(?!\w)(?:\.?\n(?=\(?[A-Z][.)]))?", re.I).match(
            text, after
        ):
            after = echo.end()
        elif bare and token in ("A", "I") and _AS_WORD.match(text, after):
            break
        if _REJECTED.match(text, after):
            break
        found.update(token.upper())
        end = after
        joiner = _JOINER.match(text, after)
        position = joiner.end() if joiner else after
        if text[position : position + 1] in ("\r", "\n"):
            break
    if not found or _DOUBT.match(text, end):
        return None, text
    return sorted(found), text[end:]
