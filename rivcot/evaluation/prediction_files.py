"""Reading a prediction file: JSON lines with an `id` and a `text`."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from modeling_rivcot.limits import InputError

PREDICTION_VERSION = 1


def _checked(row: Any) -> dict[str, Any]:
    if not isinstance(row, dict):
        raise InputError("a row must be an object with `id` and `text`")
    if row.get("format_version", PREDICTION_VERSION) != PREDICTION_VERSION:
        raise InputError(
            f"it has format version {row['format_version']}, and we read {PREDICTION_VERSION}: upgrade rivcot"
        )
    if type(row.get("id")) not in (str, int):
        raise InputError("it needs an `id`, as a string")
    if "text" not in row or not isinstance(row["text"], str | None):
        raise InputError("it needs a `text`, as a string")
    if not isinstance(row.get("boxes"), list | None) or not isinstance(row.get("invalid_boxes"), int | None):
        raise InputError("`boxes` must be a list of boxes, and `invalid_boxes` a count")
    return {**row, "id": str(row["id"]), "text": row["text"] or ""}


def read_predictions(path: Path) -> Iterator[dict[str, Any]]:
    if not path.exists() or path.is_dir():
        raise InputError(f"there is no prediction file {path}")
    data = path.read_bytes()
    try:
        text = data.decode(json.detect_encoding(data))
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise InputError(f"{path}, line {line}: the file is not UTF-8; save it as UTF-8") from None
    # Not `splitlines`, which also breaks at separators that JSON allows inside a string.
    for number, row in enumerate(text.replace("\r\n", "\n").replace("\r", "\n").split("\n"), 1):
        try:
            if row.strip():
                yield _checked(json.loads(row))
        except (ValueError, RecursionError) as error:
            cause = error if isinstance(error, InputError) else "it is not one JSON object on one line"
            raise InputError(f"{path}, line {number}: {cause}") from None
