"""The rows of a CSV, TSV, JSON or JSON lines file."""

import csv
import io
import logging
import re
from collections.abc import Iterable, Iterator
from functools import lru_cache
from itertools import islice, tee
from pathlib import Path

import chardet

from modeling_rivcot.limits import InputError

from ...raw_json import JsonObject, parse_json
from .cells import typed
from .columns import HEADER_WITHIN, SPLITS, Columns, Row, folded, is_empty
from .usual_headers import CONVERSATIONS
from .workbooks import workbook_rows

logger = logging.getLogger(__name__)

MAX_TABLE_BYTES = 2**29
_WORKBOOKS, _SEPARATED, _JSON = (".xlsx", ".xlsm"), (".csv", ".tsv", ".txt"), (".json", ".jsonl", ".ndjson")
SUFFIXES = (*_WORKBOOKS, *_SEPARATED, *_JSON)
_LIST_KEYS = ("predictions", "results", "outputs", "samples", "logs", "rows", "data")


def read_rows(
    file: Path,
    columns: Columns,
    sheet: str | None,
    encoding: str | None,
    *,
    likely: str | None = None,
    any_name: bool = False,
) -> Iterator[Row]:
    """`likely` is the key of the rows, if a JSON file has it. With `any_name`, JSON is read whatever its suffix."""
    if not file.is_file():
        raise InputError(f"there is no file {file}")
    if file.stat().st_size > MAX_TABLE_BYTES:
        raise InputError(f"{file} is past the limit of {MAX_TABLE_BYTES // 2**20} MiB")
    suffix = file.suffix.lower()
    if suffix in _WORKBOOKS:
        return workbook_rows(file, columns, sheet)
    text = _text(file, encoding) if suffix in SUFFIXES or (any_name and suffix not in (".xls", ".pkl")) else None
    if text is None:
        raise InputError(f"{file} is not a .csv, .tsv, .xlsx, .json, .jsonl or .parquet file; save it as one of those")
    if suffix in _SEPARATED and not (any_name and text.startswith("{")):
        return _separated(text, columns, file)
    return _objects(_items(text, columns, file, sheet, likely), columns, file)


@lru_cache(maxsize=16)  # a table is read several times, and the guess is reported once
def _guessed_encoding(file: Path, changed: int) -> str:
    found = chardet.detect(file.read_bytes(), max_bytes=MAX_TABLE_BYTES)["encoding"] or "utf-8"
    if not found.lower().startswith(("utf", "ascii")):
        logger.warning("Reading %s as %s, which is a guess. If its texts are garbled, give --encoding.", file, found)
    return found


def _text(file: Path, encoding: str | None) -> str:
    data = file.read_bytes()
    try:
        text = data.decode(encoding or _guessed_encoding(file.resolve(), file.stat().st_mtime_ns))
    except LookupError:
        raise InputError(f"there is no encoding {encoding!r}") from None
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise InputError(f"{file}, line {line}: this is not {error.encoding}; name the file's --encoding") from None
    return text.lstrip("\ufeff").rstrip("\x1a")


def _lines(text: str) -> Iterator[str]:
    # Not `splitlines`, which also breaks at separators that may stand inside a cell.
    return (re.sub(r"\r\n?", "\n", match[0]) for match in re.finditer(r"[^\r\n]*(?:\r*\n|\r)|[^\r\n]+", text))


def _separated(text: str, columns: Columns, file: Path) -> Iterator[Row]:
    def headers_found(separator: str) -> tuple[int, int]:
        lines = (line[:10_000] for line in islice(_lines(text), HEADER_WITHIN))
        rows = [next(csv.reader(io.StringIO(line), delimiter=separator, skipinitialspace=True), []) for line in lines]
        return max(((columns.found(row), len(row)) for row in rows), default=(0, 0))

    def numbered(separator: str) -> Iterator[tuple[int, list[str]]]:
        reader, number = csv.reader(_lines(text), delimiter=separator, skipinitialspace=True, strict=True), 0
        try:
            for number, cells in enumerate(reader, 1):
                yield number, cells
        except csv.Error as error:
            raise InputError(f"{file}, row {number + 1}: {error}; a quote inside a cell must be doubled") from None

    csv.field_size_limit(MAX_TABLE_BYTES)  # a cell may hold a picture
    return columns.under_header(numbered(max(",;\t|", key=headers_found)), file)


class _Number(float):
    """Remembers how it was written, so that the option 1.50 does not become 1.5."""

    written: str

    def __str__(self) -> str:
        return self.written


def _number(written: str) -> _Number:
    number = _Number(written)
    number.written = written
    return number


def _parse(text: str, name: object) -> object:
    return parse_json(text, name, parse_float=_number, parse_constant=lambda _: None, keep_repeats=True)


def _line(text: str) -> object:
    """Its value, or its fault."""
    try:
        return _parse(text, "it")
    except InputError as fault:
        return fault


def _is_conversation(whole: JsonObject) -> bool:
    """One with turns, and no list of rows under such a key."""
    lists = [value for key, value in whole.items() if folded(key) in CONVERSATIONS and isinstance(value, list)]
    keys = {folded(key) for turns in lists for turn in turns[:1] if isinstance(turn, dict) for key in turn}
    return bool(keys & {"role", "from", "user", "human"})


def _rows_within(whole: JsonObject, file: Path, sheet: str | None, likely: str | None) -> object:
    """The list of rows that an object holds, or the object itself."""
    if sheet and sheet not in whole:
        raise InputError(f"{file} has no key {sheet!r}; it has {', '.join(list(whole)[:20])}")
    lists = [key for key, own in whole.items() if isinstance(own, list) and own and isinstance(own[0], dict)]
    held = [key for key, own in whole.items() if isinstance(own, list | dict)]
    named = [key for key in held if key == sheet] or [key for key in held if likely in (key, SPLITS.get(key, key))]
    found = named or (lists if len(lists) == 1 else [key for key in _LIST_KEYS if key in held][:1])
    if not found and lists:
        raise InputError(f"{file} holds several lists, such as {lists[0]} and {lists[1]}; choose one with --sheet")
    return whole[found[0]] if found else whole


def _items(
    text: str, columns: Columns, file: Path, sheet: str | None, likely: str | None
) -> Iterator[tuple[str, object, str | None]]:
    """Each item's place, its value or its fault, and the key under which it stood."""
    try:
        whole = _parse(text, file)
    except InputError:
        lines, ahead = tee((number, _line(own)) for number, own in enumerate(_lines(text), 1) if own.strip())
        is_document = file.suffix.lower() == ".json" or re.match(r"\s*(?:\[|\{\s*\n)", text)
        if is_document and not any(isinstance(item, JsonObject) for _, item in islice(ahead, 1)):
            raise
        del ahead  # or it would hold every row
        yield from ((f"line {number}", item, None) for number, item in lines)
        return
    if isinstance(whole, JsonObject) and not columns.found(whole) and not _is_conversation(whole):
        whole = _rows_within(whole, file, sheet, likely)
    if isinstance(whole, JsonObject) and not columns.found(whole) and not _is_conversation(whole):
        named = 2 * sum(isinstance(value, dict) for value in whole.values()) >= len(whole)
        if (named or columns.lone_value) and not any(columns.nested(whole)):  # each row stands under its id
            for key, item in whole.pairs:
                lone = columns.lone_value and not isinstance(item, dict)
                yield f"item {key}", JsonObject([(str(columns.lone_value), item)]) if lone else item, key
            return
    yield from ((f"item {n}", item, None) for n, item in enumerate(whole if isinstance(whole, list) else [whole], 1))


def _objects(items: Iterable[tuple[str, object, str | None]], columns: Columns, file: Path) -> Iterator[Row]:
    keys: dict[str, None] = {}
    first_fault = None
    for place, item, key in items:
        try:
            if not isinstance(item, JsonObject):
                raise item if isinstance(item, InputError) else InputError("it is not a JSON object")
            pairs = [*item.pairs, *columns.nested(item)]
            keys.update(dict.fromkeys(dict(pairs)))
            names = columns.names([header for header, _ in pairs])
            cells = {name: typed(name, value) for name, (_, value) in zip(names, pairs, strict=True) if name}
            if not all(map(is_empty, item.values())):
                yield Row(place, cells if key is None else {"id": key, **cells})
        except InputError as error:
            first_fault = first_fault or f"{place}: {error}"
            yield Row(place, {}, str(error))
    if first_fault and not keys:
        raise InputError(f"{file} must hold one JSON object for each row; {first_fault}")
    columns.check(list(keys), file)
