import json
import subprocess
import sys
import time
from dataclasses import replace

import pytest

from rivcot.inference.decoder import Decoder

from ...commands import TORCHRUN, python, read_rows, rivcot, save_dataset
from ...stripes import RECORDS


@pytest.fixture(scope="module")
def command(overfit, tmp_path_factory):
    rows = [replace(RECORDS[i % 8], id=f"q{i}") for i in range(48)]
    rows[5] = replace(rows[5], image=b"junk")
    dataset = save_dataset(tmp_path_factory.mktemp("data") / "many", test=rows)
    return ["predict", str(dataset), "--split", "test", "--model", str(overfit), "--device", "cpu", "--out"]


@pytest.fixture(scope="module")
def unbroken(command, tmp_path_factory):
    out = tmp_path_factory.mktemp("out") / "rows.jsonl"
    assert rivcot(*command, out) == 0
    return out


def test_rows_are_in_order_and_a_bad_picture_costs_one(unbroken, command, capsys):
    rows = read_rows(unbroken)
    assert [row["id"] for row in rows] == [f"q{i}" for i in range(48)]
    assert (rows[0]["answer"], rows[0]["boxes"], rows[0]["stop_reason"]) == (["A"], [[0.12, 0.12, 0.16, 0.16]], "end")
    assert rows[0]["probabilities"]["A"] > 0.5 and "corrupt" in rows[5]["error"]
    assert sorted(path.name for path in unbroken.parent.iterdir()) == [".rows.jsonl.rivcot", "rows.jsonl"]
    assert rivcot("score", unbroken, "--dataset", command[1], "--split", "test", "--json") == 0
    result = json.loads(capsys.readouterr().out)
    assert (result["exam_score"], result["unparsed"], result["stop_reasons"]) == (47 / 48, 1, {"end": 47, "error": 1})


def test_crop_modes(command, unbroken, tmp_path):
    answers = {}
    for crops in ("oracle", "blank"):
        assert rivcot(*command, tmp_path / crops, "--crops", crops) == 0
        answers[crops] = [row["answer"] for row in read_rows(tmp_path / crops)]
    assert answers["blank"] != answers["oracle"] == [row["answer"] for row in read_rows(unbroken)]


@pytest.mark.slow
def test_killed_halfway_and_run_again(command, unbroken, tmp_path, capsys, monkeypatch):
    out, journal = tmp_path / "rows.jsonl", tmp_path / "rows.jsonl.partial" / "rows-0.jsonl"
    with subprocess.Popen([sys.executable, "-m", "rivcot", *command, out, "--batch-size", "1"]) as process:
        while process.poll() is None and not (journal.exists() and journal.read_text().count("\n") >= 20):
            time.sleep(0.01)
        process.kill()
    assert not out.exists()
    kept = journal.read_text().count("\n")
    with journal.open("a") as file:
        file.write('\n{"id": "q47", "text": "cut sh')

    assert rivcot(*command, out, "--crops", "blank") == 1
    assert "other settings (crops)" in capsys.readouterr().err
    jobs, run = [], Decoder.run
    monkeypatch.setattr(Decoder, "run", lambda self, given: jobs.extend(given) or run(self, jobs))
    assert rivcot(*command, out) == 0
    assert len(jobs) == 48 - kept
    assert out.read_bytes() == unbroken.read_bytes()


@pytest.mark.slow
def test_two_processes_give_the_predictions_of_one(command, unbroken, tmp_path):
    printed = python(*TORCHRUN, "-m", "rivcot", *command, tmp_path / "rows.jsonl")
    assert printed.count("Wrote 48 predictions") == 1
    assert (tmp_path / "rows.jsonl").read_bytes() == unbroken.read_bytes()


def test_a_run_in_which_every_row_failed_fails(stock, tmp_path, capsys):
    dataset, out = save_dataset(tmp_path / "data", test=[replace(RECORDS[0], image=b"junk")]), tmp_path / "rows.jsonl"
    assert rivcot("predict", dataset, "--split", "test", "--model", stock(), "--out", out) == 1
    assert "every row failed" in capsys.readouterr().err and not out.exists()
