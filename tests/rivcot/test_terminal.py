"""No escape code in a user's or a model's text reaches the terminal."""

import re
from dataclasses import replace
from pathlib import Path

import pytest

from ..commands import rivcot, save_dataset, write_rows
from ..servers import completion, stand_in
from ..stripes import RECORDS

CODES = "\x1b]0;title\x07\x1b[2J\x1b[A\x9b31m\x08\rmarked"


def obeyed(text):
    return re.findall(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]", text)


@pytest.fixture
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    records = [replace(record, id=CODES + record.id, kind=CODES) for record in RECORDS]
    save_dataset(Path("data"), train=[*records, replace(records[0], id=CODES, image=b"broken")])
    write_rows(Path("p.jsonl"), [{"id": record.id, "text": CODES} for record in records[1:]])
    write_rows(Path("table.jsonl"), [{"id": CODES, "image": CODES + ".png", "question": "Q?", "answer": "x"}])


@pytest.mark.parametrize(
    "command",
    [
        "predict data --split train --out new.jsonl --base-url URL --served-model m --locator none",
        "check options data --split train --out checked --base-url URL --served-model m --locator none",
        "score p.jsonl --dataset data --split train",
        "report p.jsonl --dataset data --split train --out CODES.html",
        "inspect data",
        "refine export data --format label-studio --out CODES",
        "label data --stages name --out CODES --cache cache",
        "build scenes --train 1 --validation 0 --test 0 --out CODES",
        "build table table.jsonl --out built",
        "export metrics --out CODES",
        "inspect data --CODES",
    ],
)
def test_commands(command, files, capsys):
    with stand_in(lambda _: completion(f"{CODES} Answer: A")) as url:
        try:
            rivcot(*(word.replace("CODES", CODES).replace("URL", url) for word in command.split()))
        except SystemExit as usage:
            assert usage.code == 2 and "--CODES" in command
    printed = "".join(capsys.readouterr())
    assert "marked" in printed and not obeyed(printed)
