"""Reading a source's JSON, with errors that name the file or the field."""

import json
from typing import Any

from modeling_rivcot.limits import InputError


def parse_json(data: bytes | str, name: object, **options: Any) -> Any:
    try:
        return json.loads(data, **options)
    except (ValueError, RecursionError) as error:
        raise InputError(f"{name} is not valid JSON: {error}") from None


def field_of(item: Any, name: str, kind: Any, default: Any = None) -> Any:
    if not isinstance(item, dict):
        raise InputError("it is not a JSON object")
    value = default if item.get(name) is None else item[name]
    if value is None:
        raise InputError(f"it has no {name}")
    if not isinstance(value, kind):
        raise InputError(f"its {name} has the wrong type: {value!r:.80}")
    return value


def texts_of(item: Any, name: str, default: list[str] | None = None) -> list[str]:
    values: list[str] = field_of(item, name, list, default)
    if not all(isinstance(value, str) for value in values):
        raise InputError(f"its {name} must be texts, not {values!r:.80}")
    return values
