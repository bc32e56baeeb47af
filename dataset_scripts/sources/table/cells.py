"""A cell as a text, or as the list or object that it spells."""

import ast
import json
import re
import unicodedata
from contextlib import suppress

from modeling_rivcot.limits import MAX_QUESTION_CHARS, InputError

_INVISIBLE = re.compile(r"\x1b\[[\d;]*m|[\x00-\x08\x0e-\x1f\u200b\ufeff]")
_QUOTED = r"""'(?:[^'\\]++|\\.)*+'|"(?:[^"\\]++|\\.)*+\""""


class Typed(str):
    """A string from a file in which it could have been a list, had a list been meant."""


def typed(name: str, cell: object) -> object:
    return Typed(cell) if name == "answer" and isinstance(cell, str) else cell


def plain(text: str) -> str:
    return unicodedata.normalize("NFC", _INVISIBLE.sub("", text).replace("\xa0", " ").replace("\r\n", "\n")).strip()


def text_of(cell: object, name: str) -> str:
    if isinstance(cell, list | dict | bytes):
        raise InputError(f"its {name} must be one text, not {cell!r:.80}")
    text = "" if cell is None else str(cell)
    if len(text) > MAX_QUESTION_CHARS:
        raise InputError(f"its {name} has {len(text)} characters; the limit is {MAX_QUESTION_CHARS}")
    return plain(text)


def structure(cell: object, name: str) -> object:
    """A cell that spells a list or an object, as JSON or as Python prints it, parsed. Nothing is run."""
    text = plain(cell) if isinstance(cell, str) else ""
    if not text.startswith(("[", "{")):
        return cell
    if re.fullmatch(rf"\[(?:[\s,]*+(?:{_QUOTED}))++\s*\]", text):  # NumPy writes no commas, and Python would join them
        text = f"[{', '.join(re.findall(_QUOTED, text))}]"
    for parse in (json.loads, ast.literal_eval):
        with suppress(ValueError, SyntaxError, TypeError, MemoryError, RecursionError):
            return parse(text)
    raise InputError(f"its {name} is not a valid JSON list: {text!r:.80}")


def entries(cell: object, name: str) -> list[object]:
    """A cell of one value or of several, as a list. A text may start with a bracket and be no list."""
    with suppress(InputError):
        if isinstance(parsed := structure(cell, name), list):
            return parsed
    return [cell]


def keyed(value: object) -> dict[str, object]:
    """An object's entries, under keys in lower case. Parquet gives null for those that only other rows have."""
    pairs = value.items() if isinstance(value, dict) else ()
    return {plain(str(key)).casefold(): entry for key, entry in pairs if entry is not None}


def first_of(fields: dict[str, object], *keys: str) -> object:
    return next((fields[key] for key in keys if key in fields), None)
