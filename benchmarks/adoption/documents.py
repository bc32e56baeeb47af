"""Pages and fields, with stock SmolVLM-500M and `auto`.

python -m benchmarks.adoption.documents pages DATA     # each question's page among nine of other kinds, in a PDF
python -m benchmarks.adoption.documents fields DATA    # a schema of total and date, against the two questions
"""

import argparse
import io
import json
import time
from collections import Counter, defaultdict
from collections.abc import Callable
from functools import cache
from itertools import chain, zip_longest
from pathlib import Path
from random import Random
from typing import Any

import jsonschema
import openai
import pypdfium2

import rivcot
from modeling_rivcot.pictures import load_picture
from modeling_rivcot.trace import Trace
from rivcot.inference.fields import read_number
from rivcot.locators.recognition import forget_lines
from rivcot.scoring.checks.lenient_answers import holds

from .proxy import chat
from .questions import SMALL_THINGS, Case, read_set
from .rivals import NEW_TOKENS

_QUESTIONS, _OTHERS, _TIMED = 30, 9, 5
_FIELDS = {"total": {"type": "number"}, "date": {"type": "string"}}
_SCHEMA = {"type": "object", "properties": _FIELDS, "required": list(_FIELDS), "additionalProperties": False}


def timed(work: Callable[..., Any], *args: object, **keywords: object) -> tuple[Any, float]:
    forget_lines()
    started = time.perf_counter()
    return work(*args, **keywords), time.perf_counter() - started


def scanned(pictures: list[Path]) -> bytes:
    """A PDF without a text layer, at 150 dots an inch."""
    document = pypdfium2.PdfDocument.new()
    for picture in map(load_picture, pictures):
        picture.save(file := io.BytesIO(), "pdf", resolution=150, quality=95)
        document.import_pages(pypdfium2.PdfDocument(file.getvalue()))
    document.save(file := io.BytesIO())
    return file.getvalue()


def pages(data: Path, split: str) -> dict[str, object]:
    model, sets = rivcot.load_model(), {name: read_set(data / name, split) for name in (*SMALL_THINGS, "charts")}
    counts, seconds = Counter[str](), defaultdict[str, float](float)

    def ask(case: Case, source: object, **settings: Any) -> tuple[Trace, bool]:
        trace = model.reason(
            source, case.question.parts[0], case.question.options, max_new_tokens=NEW_TOKENS, **settings
        )
        assert isinstance(trace, Trace)
        return trace, case.is_right({"answer": "".join(trace.answer or "") if case.question.options else trace.text})

    for case in filter(None, chain.from_iterable(zip_longest(*(sets[name] for name in SMALL_THINGS)))):
        if counts["questions"] == _QUESTIONS or not ask(case, case.picture)[1]:
            continue
        rng = Random(case.id)
        others = sorted({own.picture for name, cases in sets.items() if name != case.set for own in cases})
        (pictures := rng.sample(others, _OTHERS)).insert(place := rng.randrange(_OTHERS + 1), case.picture)
        (trace, right), took = timed(ask, case, scanned(pictures))
        found = trace.page == place + 1
        counts.update(questions=1, right=right, right_page=found, both=right and found)
        seconds["pdf"] += took / _QUESTIONS
        if counts["questions"] <= 2 * _TIMED:  # a tiling's time depends on little but the picture's shape
            seconds["tiling"] += timed(ask, case, case.picture, locator="tiles")[1] / (2 * _TIMED)
        print(case.id, right, found, f"{took:.1f} s", flush=True)
    return {**counts, "seconds": seconds}


def fields(data: Path, split: str) -> dict[str, object]:
    rows = [json.loads(line) for line in (data / "receipts/questions.jsonl").read_text(encoding="utf-8").splitlines()]
    receipts: dict[str, dict[str, Any]] = {}
    for row in (row for row in rows if row["split"] == split):
        receipts.setdefault(row["image"], {}).update({name: row for name in _FIELDS if name in row["question"]})
    servers = {way: rivcot.serve(name="m", port=0, max_new_tokens=NEW_TOKENS) for way in ("apart", "schema")}
    counts, seconds = Counter[str](), defaultdict[str, float](float)

    def ask(way: str, picture: Path, text: str, **more: Any) -> str:
        client = _client(servers[way].url)
        return str(
            client.chat.completions.create(model="m", messages=chat(text, picture), **more).choices[0].message.content
        )

    def apart(picture: Path, asked: dict[str, Any]) -> dict[str, str]:
        return {
            name: ask("apart", picture, asked.get(name, {}).get("question", f"What is the {name}?")) for name in _FIELDS
        }

    for name, asked in receipts.items():
        picture, wanted = (
            data / "receipts" / name,
            {"type": "json_schema", "json_schema": {"name": "r", "schema": _SCHEMA}},
        )
        replies, took = timed(apart, picture, asked)
        seconds["apart"] += took / len(receipts)
        try:
            text, took = timed(ask, "schema", picture, "", response_format=wanted)
            jsonschema.validate(values := json.loads(text), _SCHEMA)
        except (openai.BadRequestError, jsonschema.ValidationError) as error:
            print(name, error, flush=True)
            values = {}
        seconds["schema"] += took / len(receipts)
        counts.update(receipts=1, valid=bool(values))
        for field, row in asked.items():
            value = values.get(field, "")
            right = value == read_number(row["answer"]) if field == "total" else holds(value, row["answer"])
            counts.update(answers=1, apart=holds(replies[field], row["answer"]), schema=right)
            print(name, row["answer"], replies[field], value, sep=" | ", flush=True)
    for server in servers.values():
        server.close()
    return {**counts, "seconds": seconds}


@cache
def _client(url: str) -> openai.OpenAI:
    return openai.OpenAI(base_url=url, api_key="none", max_retries=0)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("what", choices=("pages", "fields"))
    parser.add_argument("data", type=Path)
    parser.add_argument("--split", default="test")
    args = parser.parse_args()
    print(json.dumps({"pages": pages, "fields": fields}[args.what](args.data, args.split)))
