"""The recognised text that follows each crop in training, under the recipe's `crop_text`."""

import hashlib
from collections.abc import Sequence
from dataclasses import replace

from dataset_scripts.turns import Turn
from modeling_rivcot.boxes import Box, on_picture
from modeling_rivcot.conversation import text_note
from modeling_rivcot.pictures import load_picture, picture_size

from ..locators.recognition import Line, read_lines, text_in

_lines: dict[bytes, list[Line]] = {}  # by picture. A run reads them all before its workers start, which inherit them.


def with_crop_text(turns: Sequence[Turn], image: bytes, window: Box) -> list[Turn]:
    """`window` is the part of the picture on which the turns' regions lie."""
    digest, size = hashlib.sha256(image).digest(), picture_size(image)
    if digest not in _lines:
        _lines[digest] = read_lines(load_picture(image))
    texts = ("".join(text_in(_lines[digest], on_picture(own, window), size) for own in turn.regions) for turn in turns)
    return [replace(turn, note=text_note(text)) for turn, text in zip(turns, texts, strict=True)]
