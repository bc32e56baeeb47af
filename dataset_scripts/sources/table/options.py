"""A row's options, in lettered columns or in one cell."""

from collections.abc import Mapping
from string import ascii_uppercase

from modeling_rivcot.limits import InputError
from modeling_rivcot.typed_options import has_marks, split_options, unlettered

from .cells import structure, text_of
from .columns import is_empty


def _in_one_cell(cell: object) -> dict[str, str]:
    listed = cell if isinstance(cell, str) and unlettered(cell.strip(), "A") else structure(cell, "options")
    if isinstance(listed, dict):
        return {str(key).strip(" ().:").upper(): text_of(value, "option") for key, value in listed.items()}
    if isinstance(listed, list) and len(listed) == 1 and has_marks(str(listed[0])):
        listed = listed[0]
    values = listed if isinstance(listed, list) else split_options(text_of(listed, "options"))
    if len(values) > len(ascii_uppercase):
        raise InputError(f"it has {len(values)} options; the limit is {len(ascii_uppercase)}")
    return {letter: text_of(value, "option") for letter, value in zip(ascii_uppercase, values, strict=False)}


def given_options(cells: Mapping[str, object]) -> tuple[str, ...]:
    """Those that have cells of their own, or one cell together."""
    lettered = {letter: text_of(cells.get(letter), f"option {letter}") for letter in ascii_uppercase}
    listed = {} if is_empty(cells.get("options")) else _in_one_cell(cells["options"])
    if listed and any(lettered.values()):
        raise InputError("it has both an options list and options in lettered columns")
    given = {letter: text for letter, text in sorted((listed or lettered).items()) if text}
    if gaps := [letter for letter in ascii_uppercase[: len(given)] if letter not in given]:
        raise InputError(f"its option {gaps[0]} is empty, though a later one is not")
    if len(given) == 1:
        raise InputError(f"it has one option, {given['A']!r:.80}; write several as a JSON list, or with | between them")
    bare = tuple(filter(None, (unlettered(text, letter) for letter, text in given.items())))
    return bare if len(bare) == len(given) else tuple(given.values())
