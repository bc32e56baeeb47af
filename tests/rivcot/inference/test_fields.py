"""A JSON schema's fields, through `ask` and `serve`."""

import enum
import json

import jsonschema
import openai
import pydantic
import pytest

import rivcot
from modeling_rivcot.limits import InputError
from rivcot.inference.fields import read_number
from rivcot.inference.schemas import read_schema

from ...commands import rivcot as run
from ...documents import LETTER, SHOP, pdf, printed
from ...servers import chat, completion, stand_in
from ...stripes import encoded
from ...tiny import SIZE


class Paid(enum.Enum):
    CASH, CARD = "cash", "card"


class Receipt(pydantic.BaseModel):
    total: float
    date: str
    item_count: int = pydantic.Field(description="How many items are there?")
    is_signed: bool
    paid: Paid | None
    tip: float | None


REPLIES = {
    "the total?": "The total is RM26.60.",
    "the date?": "The date is 12/03/2018.",
    "many items": "Twelve.",
    "is signed": "Answer: B",
    "the paid": "Answer: B",
    "the tip": "There is no tip of 5% here.",
}
VALUES = {"total": 26.6, "date": "12/03/2018", "item_count": 12, "is_signed": False, "paid": "card", "tip": None}


def reply(request):
    asked = request["messages"][-1]["content"][-1]["text"].rpartition("Question: ")[2]
    return completion(next((text for key, text in REPLIES.items() if key in asked), "?"))


def test_each_field_has_its_type_and_the_box_of_its_line(tmp_path, capsys):
    (schema := tmp_path / "schema.json").write_text(json.dumps(Receipt.model_json_schema()), encoding="utf-8-sig")
    (document := tmp_path / "a.pdf").write_bytes(pdf(SHOP))
    with stand_in(reply, models=["m"]) as url:
        filled = rivcot.ask(pdf(SHOP), schema=schema, base_url=url, locator="text")
        assert run("ask", document, "--schema", schema, "--base-url", url, "--locator", "text") == 0
    assert filled.values == VALUES == json.loads(capsys.readouterr().out) and type(filled.values["item_count"]) is int
    for name, row in (("total", 17), ("date", 18)):
        assert filled.fields[name].box[1] < (70 + 20 * row) / 792 < filled.fields[name].box[3]
    assert filled.fields["tip"].box is None


def test_a_proxy_fills_what_the_openai_client_parses():
    with stand_in(reply) as url:
        server = rivcot.serve(base_url=url, locator="text", port=0)
        client = openai.OpenAI(base_url=server.url, api_key="any")
        done = client.chat.completions.parse(model="m", messages=chat("As JSON.", pdf(SHOP)), response_format=Receipt)
        server.close()
    assert done.choices[0].message.parsed == Receipt(**VALUES) and done.rivcot["fields"]["total"]["box"]


def test_a_random_models_reply_validates_and_its_picture_is_read_once(untrained, monkeypatch):
    from rivcot.locators import recognition

    read, calls = recognition._read, []
    recognition.forget_lines()
    monkeypatch.setattr(recognition, "_read", lambda picture: calls.append(1) or read(picture))
    fields = {"total": {"type": "number"}, "date": {"type": ["string", "null"]}, "paid": {"enum": ["cash", "card"]}}
    schema = {"type": "object", "properties": fields, "required": list(fields), "additionalProperties": False}
    server = rivcot.serve(model=untrained(), name="m", port=0, scene_size=SIZE, max_new_tokens=3, locator="text")
    create = openai.OpenAI(base_url=server.url, api_key="any").chat.completions.create
    asked = {"model": "m", "messages": chat("", encoded(printed(SHOP)))}
    try:
        chunks = create(
            **asked, response_format={"type": "json_schema", "json_schema": {"schema": schema}}, stream=True
        )
        jsonschema.validate(json.loads("".join(chunk.choices[0].delta.content or "" for chunk in chunks)), schema)
        with pytest.raises(openai.BadRequestError, match="'items' is of type"):
            nested = {"properties": {"items": {"type": "array"}}}
            create(**asked, response_format={"type": "json_schema", "json_schema": {"schema": nested}})
    finally:
        server.close()
    assert len(calls) == 1


def test_a_value_that_is_needed_and_absent_is_an_error_and_no_guess():
    schema = {"properties": {"tip": {"type": "number"}}}
    with stand_in(reply, models=["m"]) as url:
        assert rivcot.ask(pdf(LETTER), schema=schema, base_url=url, locator="text").values == {}
        with pytest.raises(InputError, match="no number was found for the field 'tip'"):
            rivcot.ask(pdf(LETTER), schema={**schema, "required": ["tip"]}, base_url=url, locator="text")


@pytest.mark.parametrize(
    ("schema", "cause"),
    [
        ([], "must be of an object"),
        ({"properties": {}}, "has 0 fields"),
        ({"properties": {str(n): {} for n in range(33)}}, "has 33 fields"),
        ({"properties": {"a": {"type": "object"}}}, "'a' is of type"),
        ({"properties": {"a": {"type": "string", "format": "date"}}}, "'a' has format"),
        ({"properties": {"a": {"anyOf": [{"type": "string"}, {"type": "number"}]}}}, "'a' has anyOf"),
        ({"properties": {"a": {"$ref": "#"}}}, "names nothing"),
        ({"properties": {"a": {"enum": [[1]]}}}, "enum of the schema's field 'a'"),
        ({"properties": {"a": True}}, "'a' needs a type"),
        ({"properties": {"a": {}}, "required": ["b"]}, "requires"),
        ({"properties": {"a": {}}, "oneOf": []}, "has oneOf"),
    ],
)
def test_a_schema_that_cannot_be_filled_is_refused_by_name(schema, cause):
    with pytest.raises(InputError, match=cause):
        read_schema(schema)


@pytest.mark.parametrize(
    ("text", "number"),
    [
        ("Rs.500", 500),
        ("Rs.1,250.00", 1250),
        ("\u221215.00", -15),
        ("(15.00)", -15),
        ("15.00-", -15),
        ("1e-3", 0.001),
        ("1.5 million", 1_500_000),
        ("about .5", 0.5),
        ("1,234.50", 1234.5),
        ("1.234.567", 1234567),
        ("1 234,50 €", 1234.5),
        ("26,60", 26.6),
        ("at 10:30, 4 each", 4),
    ],
)
def test_numbers_as_they_are_printed(text, number):
    assert read_number(text) == number
