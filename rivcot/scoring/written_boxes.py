"""Boxes in any model's text, however it spells them."""

import re
from collections.abc import Iterator

from modeling_rivcot.boxes import Box
from modeling_rivcot.notation import ANY_BOX, BOX_START, CALL, NUMBER, numbers_in

_COORDINATE = r"-?(?:\d{1,9}(?:\.\d{0,20})?|\.\d{1,20})"
_PAIR = rf"[(\[]{NUMBER},{NUMBER}[)\]]"
# Beside our two notations, the ways in which other models spell four numbers.
_FOREIGN_BOX = re.compile(
    rf"{ANY_BOX.pattern}|{_PAIR}\s{{0,20}},\s{{0,20}}{_PAIR}|\({NUMBER},{NUMBER},{NUMBER},{NUMBER}\)"
    rf"|<b?box>\s?{_COORDINATE}(?:[, ] ?{_COORDINATE}){{3}}\s?</b?box>"
)


def box_numbers(text: str) -> Iterator[tuple[Box, bool]]:
    """The four numbers of each box in any model's text, as they are written, and whether it has Qwen's tags.

    >>> list(box_numbers("<ref>sign</ref><box>(600,200),(800,467)</box>"))
    [((600.0, 200.0, 800.0, 467.0), False)]
    """
    return ((numbers_in(match[0]), match[0].startswith(BOX_START)) for match in _FOREIGN_BOX.finditer(text))


def without_boxes(text: str) -> str:
    return re.sub(
        rf"\n{{0,2}}{CALL}| ?(?:{_FOREIGN_BOX.pattern})|</?(?:ref|b?box)>",
        lambda box: " " * box[0].endswith("call>"),
        text,
    )
