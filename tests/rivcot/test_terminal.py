"""No escape code in a user's or a model's text reaches the terminal."""

import logging
import re
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import pytest
from tqdm import tqdm

from rivcot.cli.terminal import printable_streams

from ..commands import ROOT, rivcot, save_dataset, write_rows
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


def test_a_librarys_output_is_filtered_and_its_bars_still_move(capsys):
    with printable_streams():
        logging.StreamHandler().emit(logging.makeLogRecord({"msg": f"\x1b[1mbold\x1b[0m {CODES}"}))
        sys.stdout.writelines([CODES, "\r", "\x1b[A"])
        printed = capsys.readouterr()
        assert printed.err.startswith("bold ") and not obeyed(printed.err + printed.out)
        tqdm(total=1, desc="inner", position=1, leave=False).close()
        assert "\ufffd" not in (bar := capsys.readouterr().err) and "\rinner" in bar and "\x1b[A" in bar


def test_a_crash_is_printable_too():
    script = f"import rivcot.cli as cli; cli.parse = lambda argv: getattr(cli, {CODES!r}); cli.main([])"
    done = subprocess.run([sys.executable, "-c", script], cwd=ROOT, capture_output=True)
    assert done.returncode == 1 and b"Traceback" in done.stderr and b"marked" in done.stderr
    assert not obeyed(done.stderr.decode())
