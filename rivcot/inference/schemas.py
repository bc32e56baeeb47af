"""A JSON schema of plain fields, read as one question for each field."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from modeling_rivcot.limits import MAX_OPTIONS, InputError
from modeling_rivcot.question import Question

MAX_FIELDS = 32
_TYPES = ("string", "number", "integer", "boolean")
_NOTES = {"title", "description", "default", "examples", "$comment", "$schema", "$id", "deprecated", "readOnly"}
_OF_THE_WHOLE = _NOTES | {"type", "properties", "required", "additionalProperties", "$defs", "definitions"}
_GENERAL = ("answer", "result", "response", "value")  # such a field holds the answer to the user's own question
Value = str | float | bool | None


@dataclass(frozen=True)
class Field:
    name: str
    type: str
    description: str = ""
    choices: tuple[Value, ...] = ()
    nullable: bool = False
    required: bool = True

    @property
    def words(self) -> str:
        """
        >>> Field("invoiceNo_2", "string").words, Field("VAT", "number").words
        ('invoice no 2', 'VAT')
        """
        parts = re.split(r"[\W_]+|(?<=[a-z])(?=[A-Z])", self.name)
        return " ".join(part if part.isupper() else part.lower() for part in parts if part)

    def question(self, asked: str = "", *, only: bool = False) -> Question:
        """`asked` is the user's own question, if there is one. The `only` field of a schema answers it."""
        options = ("yes", "no") if self.type == "boolean" else tuple(map(str, self.choices))
        if asked and (self.words in _GENERAL or (only and not self.description)):
            return Question((asked,), options)
        about = self.description.strip().removesuffix(".")
        if about.endswith("?"):
            text = about
        elif self.type == "boolean":
            text = f"Is this true: {about or self.words}?"
        else:
            text = f"What is the {self.words}{f' ({about})' * bool(about)}?"
        return Question((text,), options, context=asked)


def _resolved(schema: object, whole: Mapping[str, Any], name: str) -> dict[str, Any]:
    """With what its `$ref` names, as Pydantic writes an enum."""
    if not isinstance(schema, dict):
        raise InputError(f"the schema's field {name} needs a type")
    if "$ref" not in schema:
        return dict(schema)
    found = re.fullmatch(r"#/(\$defs|definitions)/(.+)", str(schema["$ref"]))
    section = found and whole.get(found[1])
    if not (found and isinstance(section, dict) and isinstance(target := section.get(found[2]), dict)):
        raise InputError(f"the schema's field {name} has a $ref that names nothing in the schema")
    return {**target, **{key: value for key, value in schema.items() if key != "$ref"}}


def _field(key: str, schema: object, whole: Mapping[str, Any], required: bool) -> Field:
    name = f"{key!r:.80}"
    own = _resolved(schema, whole, name)
    either, nullable = own.get("anyOf"), False
    if isinstance(either, list) and len(either) == 2 and {"type": "null"} in either:
        del own["anyOf"]
        own, nullable = {**_resolved(either[1 - either.index({"type": "null"})], whole, name), **own}, True
    types = own["type"] if isinstance(own.get("type"), list) else [own.get("type", "string")]
    kinds, listed = [kind for kind in types if kind != "null"], own.get("enum", [])
    if len(kinds) != 1 or kinds[0] not in _TYPES:
        raise InputError(f"the schema's field {name} is of type {types!s:.80}; a field is one of {', '.join(_TYPES)}")
    if other := sorted(own.keys() - _NOTES - {"type", "enum"}):
        raise InputError(f"the schema's field {name} has {other[0]:.80}, which cannot be held to: take it out")
    choices = tuple(choice for choice in listed if choice is not None) if isinstance(listed, list) else ()
    if "enum" in own and not (0 < len(choices) <= MAX_OPTIONS and all(_is_choice(own) for own in choices)):
        raise InputError(f"the enum of the schema's field {name} must list from 1 to {MAX_OPTIONS} texts or numbers")
    nullable = nullable or ("null" in types and ("enum" not in own or None in listed))
    return Field(key, kinds[0], str(own.get("description") or ""), choices, nullable, required)


def _is_choice(value: object) -> bool:
    return type(value) in (str, int, float) and bool(str(value).strip())


def read_schema(schema: object) -> list[Field]:
    """Also from OpenAI's `response_format`, or from its `json_schema`."""
    for wrapper in ("json_schema", "schema"):
        schema = schema.get(wrapper, schema) if isinstance(schema, dict) else schema
    properties = schema.get("properties") if isinstance(schema, dict) else None
    if not (isinstance(schema, dict) and isinstance(properties, dict) and schema.get("type", "object") == "object"):
        raise InputError("the schema must be of an object, with its fields under `properties`")
    if other := sorted(schema.keys() - _OF_THE_WHOLE):
        raise InputError(f"the schema has {other[0]:.80}, which cannot be held to: take it out")
    if not 1 <= len(properties) <= MAX_FIELDS:
        raise InputError(f"the schema has {len(properties)} fields, and may have from 1 to {MAX_FIELDS}")
    required = schema.get("required", [])
    if not isinstance(required, list) or any(not isinstance(own, str) or own not in properties for own in required):
        raise InputError(f"the schema requires {required!s:.200}, and not all of these are among its `properties`")
    return [_field(key, own, schema, key in required) for key, own in properties.items()]
