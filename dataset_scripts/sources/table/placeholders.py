"""The marks with which other tools say where in a text the picture goes."""

import re
from collections.abc import Sequence

from modeling_rivcot.limits import InputError

_PLACEHOLDER = re.compile(
    r"(?i)(?:\b(?:picture|image)[ -]?\d+: ?)?(?:<\|vision_start\|>)?"
    r"(?:<\|?(?:image|img(?=[ _-]?\d))(?:[ _-]?(?P<number>\d{1,3})|_?(?:pad|placeholder|here|token))?\|?(?: ?/)?>"
    r"|<start_of_image>|\[(?-i:IMG)\])(?:</image>|<\|vision_end\|>)?"
)
_OTHER_MEDIA = re.compile(r"(?im)^<(video|audio)>|<(video|audio)>$")
# Where a placeholder is a part of the sentence, words must take its place.
_BEFORE_NOUN = re.compile(r"(?i)\b(?:in|on|of|at|from|to|by|with|about|does|is|see|given|using|describe|consider) \Z")
_AFTER_NOUN = re.compile(r" (?:shows|depicts|displays|illustrates|represents|contains|is an?)\b|['\u2019]s\b")


def count_placeholders(text: str) -> int:
    return len(_PLACEHOLDER.findall(text))


def pictures_needed(texts: Sequence[str]) -> int:
    numbers = [mark["number"] for text in texts for mark in _PLACEHOLDER.finditer(text)]
    numbered = {int(number) for number in numbers if number}
    return max(numbers.count(None), len(numbered), *numbered)


def check_one_picture(texts: Sequence[str]) -> None:
    if (needed := pictures_needed(texts)) > 1:
        raise InputError(f"it needs {needed} pictures, and a question can have one")
    if other := next(filter(None, map(_OTHER_MEDIA.search, texts)), None):
        raise InputError(f"it has the placeholder {other[0]}, and a question can have only a picture")


def without_placeholders(text: str) -> str:
    """
    >>> without_placeholders("<image>\\nWhat is in <image 1>?")
    'What is in the picture?'
    """
    while mark := _PLACEHOLDER.search(text):
        before, after = text[: mark.start()], text[mark.end() :]
        if _BEFORE_NOUN.search(before) or _AFTER_NOUN.match(after):
            starts = not before.strip() or before.rstrip(" ").endswith((".", "?", "!", "\n"))
            text = f"{before}{'The' if starts else 'the'} picture{after}"
        else:
            gap = "\n" if "\n" in before[len(before.rstrip()) :] + after[: len(after) - len(after.lstrip())] else " "
            text = before.rstrip() + ("" if after.startswith(tuple(".,?!:;")) else gap) + after.lstrip()
    return text.strip()
