"""`rivcot label`, with a tiny real detector and chat servers on loopback."""

import json
import subprocess
import sys
import threading
import time
from collections import Counter
from dataclasses import replace
from pathlib import Path

import pytest

from dataset_scripts.record import Record
from dataset_scripts.solution import Solution
from modeling_rivcot.question import Question

from ...commands import ROOT, printed_json, read_rows, records_of, rivcot, save_dataset
from ...servers import closed_port, completion, stand_in
from ...stripes import RECORDS, encoded, noise

KEY = "sk-not-to-be-written-down"
ROWS = [
    Record(
        str(n),
        encoded(noise(64, 48, n)),
        Question((f"May car {n} go?",), ("Yes", "No")),
        Solution(("B",), f"A bus blocks the car {n}."),
    )
    for n in range(12)
]


@pytest.fixture(autouse=True)
def label(tmp_path, monkeypatch, tiny_detector):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("OPENAI_API_KEY", KEY)
    save_dataset(tmp_path / "data", train=ROWS)
    return ["label", "--detector", tiny_detector(), "--threshold", 0, "--cache", tmp_path / "cache"]


def stage_and_data(request):
    content = request["messages"][3]["content"]
    given = json.loads(content if isinstance(content, str) else content[1]["text"])
    return next(iter(json.loads(request["messages"][2]["content"]))), given


def able(request):
    field, given = stage_and_data(request)
    if field == "explanation":
        value = given["explanation"]
        for thing in given["things"]:
            value = value.replace(thing["name"], f"{thing['name']} {thing['tag']}")
    else:
        texts = [text.replace("blocks", "bloque").replace("Yes", "Oui") for text in given.get("texts", [])]
        value = {"needs_picture": "car 3 " not in str(given), "texts": texts, "entities": ["Bus"]}[field]
    return completion(f"Here it is:\n```json\n{json.dumps({field: value})}\n```")


def test_with_no_key_and_stage_by_stage(label, capsys, monkeypatch):
    monkeypatch.delenv("OPENAI_API_KEY")
    summary = printed_json(capsys, *label, "data", "--out", "whole", "--keep", 1)
    assert (
        summary["stages"]["select"] == {"rows": 12, "boxes beyond the best 1": 12}
        and summary["detector"]["pictures"] == 12
    )
    for record in records_of("whole"):
        [entity], [mention, rest] = record.solution.entities, record.solution.steps
        assert mention.text.endswith(entity.label) and mention.text + rest.text == record.solution.explanation
        assert record.details["made_by"] == {"name": "rule", "locate": "tiny-owlvit", "weave": "rule"}
    card = Path("whole/README.md").read_text()
    assert "model-labelled, by tiny-owlvit" in card and "| boxes | tiny-owlvit | 12 |" in card and "/tmp" not in card

    source = "data"
    for stage in ("name", "locate", "select", "weave", "clean"):
        assert "detector" not in printed_json(
            capsys, *label, source, "--out", source := stage, "--keep", 1, "--stages", stage
        )
    assert records_of("clean") == records_of("whole")


def test_rows_keep_their_own_boxes_unless_relabelled(label, stripes, capsys):
    assert rivcot(*label, stripes, "--out", "kept") == 0
    assert [record.solution for record in records_of("kept")[:6]] == [record.solution for record in RECORDS[:6]]
    first = printed_json(capsys, *label, stripes, "--out", "new", "--relabel")["against_former_boxes"]
    assert first["withheld"] == 12 and first["recall"] == first["precision"] == 0  # a random detector finds no mark
    again = printed_json(capsys, *label, "new", "--out", "again", "--relabel")["against_former_boxes"]
    assert again["recall"] == again["precision"] == 1 and records_of("new")[0].solution != RECORDS[0].solution


def test_a_vocabulary_and_an_unreadable_picture(label, capsys):
    Path("v.yaml").write_text("coach: [bus]")
    save_dataset(Path("broken"), train=[ROWS[0], replace(ROWS[1], image=b"junk")])
    stages = printed_json(capsys, *label, "broken", "--out", "out", "--vocabulary", "v.yaml")["stages"]
    assert (
        stages["name"]["names outside the vocabulary"] == 2
        and stages["locate"]["rows whose picture cannot be read"] == 1
    )
    first, second = records_of("out")
    assert (first.solution.entities[0].label, first.solution.steps[0].text, second.solution.entities) == (
        "coach",
        "A bus",
        (),
    )


def test_all_stages_with_a_language_model_are_estimated_then_paid_once(label, capsys):
    requests, together = [], threading.Barrier(4, timeout=30)

    def reply(request):
        requests.append(request)
        if len(requests) <= 4:
            together.wait()
        return able(request)

    with stand_in(reply) as url:
        command = [
            *label,
            "data",
            "--out",
            "out",
            "--stages",
            "all",
            "--llm",
            "able",
            "--base-url",
            url,
            "--retries",
            0,
        ]
        estimate = printed_json(capsys, *command, "--dry-run")
        assert (
            estimate["calls"] == 48
            and estimate["prompt_tokens"] > 48 * 100
            and not requests
            and not Path("out").exists()
        )
        summary = printed_json(capsys, *command)
        assert summary["language_model"] == {"calls": 45, "cached": 0, "prompt_tokens": 4500, "completion_tokens": 450}
        assert printed_json(capsys, *command)["language_model"]["cached"] == len(requests) == 45
    assert summary["stages"]["filter"]["rows dropped, which need no picture"] == 1
    assert [n["id"] for n in read_rows(Path("out/notices.jsonl")) if n["skipped"]] == ["3"]
    record = records_of("out")[0]
    assert (record.question.options, [step.text for step in record.solution.steps]) == (
        ("Oui", "No"),
        ["A bus", " bloque the car 0."],
    )
    assert record.details["made_by"] == {
        **dict.fromkeys(("filter", "translate", "name", "weave"), "able"),
        "locate": "tiny-owlvit",
    }


@pytest.mark.slow
def test_malformed_empty_and_rate_limited_replies_lose_no_row_and_leak_no_key(label, capsys, tmp_path):
    seen = Counter()

    def reply(request):
        field, given = stage_and_data(request)
        number = int("".join(filter(str.isdigit, str(given).split("car ")[1][:2])))
        seen[field, number] += 1
        faults = {
            1: completion(f'{{"{field}": ["unclosed {KEY}'),
            2: completion(""),
            4: (429, {"error": KEY}),
            5: completion(json.dumps({field: {"wrong": "type"}})),
            6: (200, {"choices": []}),
            7: completion(None),
            8: (429, {}) if seen[field, number] == 1 else None,
            9: completion("No.") if seen[field, number] == 1 else None,
        }
        return faults.get(number) or able(request)

    with stand_in(reply) as url:
        server = ["--llm", "flaky", "--base-url", url, "--retries", 1, "--api-key-env", "OPENAI_API_KEY"]
        assert rivcot(*label, "data", "--out", "out", "--stages", "all", *server) == 0
    printed, records = capsys.readouterr(), {int(record.id): record for record in records_of("out")}
    assert set(records) == set(range(12)) - {3} and all(record.solution.entities for record in records.values())
    assert [n for n, r in records.items() if r.details["made_by"]["weave"] == "rule"] == [1, 2, 4, 5, 6, 7]
    assert (
        "1 rows named by rule (the server answered 429)" in printed.out
        and "2 rows woven by rule (unusable reply: it is empty)" in printed.out
    )
    written = b"".join(path.read_bytes() for path in tmp_path.rglob("*") if path.is_file())
    assert KEY not in printed.out + printed.err and KEY.encode() not in written and b"unclosed ***" in written


def test_a_server_that_cannot_be_used_stops_the_run(label, capsys):
    more = "--retries", 0, "--api-key-env", "OPENAI_API_KEY"
    with stand_in(lambda _: (401, {"error": f"bad key {KEY}"})) as refusing, closed_port() as closed:
        for url, cause in ((refusing, "answered 401"), (closed, "could not be reached")):
            assert rivcot(*label, "data", "--out", "out", "--llm", "m", "--base-url", url, *more) == 1
            message = capsys.readouterr().err
            assert cause in message and KEY not in message and not Path("out").exists()


@pytest.mark.slow
def test_a_killed_run_does_not_pay_twice(label, capsys):
    asked, release = [], threading.Event()

    def reply(request):
        asked.append(json.dumps(request))
        if len(asked) == 6:
            release.wait(120)
        return able(request)

    with stand_in(reply) as url:
        command = [
            *label,
            "data",
            "--out",
            "out",
            "--stages",
            "name",
            "--llm",
            "m",
            "--base-url",
            url,
            "--concurrency",
            1,
        ]
        process = subprocess.Popen([sys.executable, "-m", "rivcot", *map(str, command)], env={"PYTHONPATH": ROOT})
        while len(asked) < 6 and process.poll() is None:
            time.sleep(0.05)
        process.kill(), process.wait(), release.set()
        usage = printed_json(capsys, *command)["language_model"]
    assert (usage["cached"], usage["calls"], len(set(asked))) == (5, 7, 12)


@pytest.mark.parametrize(
    ("more", "cause"),
    [
        (["--stages", "translate"], "--llm"),
        (["--base-url", "http://127.0.0.1:1"], "--llm"),
        (["--llm", "m", "--base-url", "nowhere"], "address"),
        (["--keep", 0], "--keep"),
        (["--split", "test"], "no split"),
        (["--out", "data"], "an input of this command"),
        (["--detector", "."], "cannot load the detector"),
    ],
)
def test_mistakes(label, more, cause, capsys):
    assert rivcot(*label, "data", "--out", "out", *more) == 1 and cause in capsys.readouterr().err
