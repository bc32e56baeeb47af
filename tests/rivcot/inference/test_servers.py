"""What holds for every command that calls a server."""

import json
import signal
import subprocess
import sys
import threading
from dataclasses import dataclass, replace
from itertools import count
from pathlib import Path

import pytest
import yaml

from dataset_scripts.solution import Solution

from ...commands import ROOT, read_rows, records_of, rivcot, save_dataset, write_rows
from ...servers import completion, stand_in
from ...stripes import RECORDS

pytestmark = pytest.mark.usefixtures("judge_cache")
THINKING = 'Perhaps [0.5, 0.5, 0.6, 0.6] shows it. Answer: A. {"entities": ["cat"]} Verdict: FAIL'


@dataclass
class Command:
    words: list  # the URL comes last
    wanted: str  # a reply that it can use
    used: object  # tells from what was printed and written whether every row got that reply
    one_by_one: tuple = ()

    def __call__(self, url, *more):
        return rivcot(*self.words, url, *more)


@pytest.fixture
def commands(stripes, tiny_detector, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_rows(Path("rows.jsonl"), [{"id": r.id, "text": f"I see {r.id}.\nAnswer: A"} for r in RECORDS])
    save_dataset(Path("bare"), train=[replace(r, solution=Solution(("A",), f"A bus {r.id}.")) for r in RECORDS])
    Path("photo.png").write_bytes(RECORDS[0].image)
    write_rows(Path("captions.jsonl"), [{"image": "photo.png", "caption": f"A dog on bench {n}."} for n in range(8)])
    served = ["--split", "train", "--out", "out", "--format", "direct", "--served-model", "m", "--base-url"]
    llm = ["--out", "out", "--detector", tiny_detector(), "--llm", "m", "--base-url"]

    def answered(*files):
        return {row["text"] for file in files for row in read_rows(Path(file))} == {"Answer: B"}

    return {
        "predict": Command(["predict", stripes, *served], "Answer: B", lambda _: answered("out"), ("--batch-size", 1)),
        "check": Command(
            ["check", "options", stripes, *served],
            "Answer: B",
            lambda _: answered("out/predicted.jsonl", "out/shuffled.jsonl"),
            ("--batch-size", 1),
        ),
        "judge": Command(
            ["score", "rows.jsonl", "--dataset", stripes, "--split", "train", "--json", "--judge", "m", "--judge-url"],
            "Verdict: PASS",
            lambda printed: (json.loads(printed)["reasoning"], json.loads(printed)["judge"]["judged"]) == (1, 8),
            ("--judge-concurrency", 1),
        ),
        "label": Command(
            ["label", "bare", "--stages", "name", *llm],
            '{"entities": ["coach"]}',
            lambda _: [record.details["names"] for record in records_of("out")] == [["coach"]] * 8,
            ("--concurrency", 1),
        ),
        "captions": Command(
            ["build", "cobra", "--captions", "captions.jsonl", "--painter", "none", "--test-share", 0, *llm],
            '{"things": {"mug": ["wooden"], "jar": []}, "relations": [["mug", "beside", "jar"]]}',
            lambda printed: "by rule" not in printed and "mug" in Path("out/train.jsonl").read_text(),
        ),
    }


@pytest.fixture(params=["predict", "check", "judge", "label", "captions"])
def command(request, commands):
    return commands[request.param]


def limit_of(request):
    return request.get("max_tokens") or request["max_completion_tokens"]


def strict(request, text):
    if "max_tokens" in request:
        return 400, {"error": {"code": "unsupported_parameter", "param": "max_tokens"}}
    if request.get("temperature", 1) != 1:
        return 400, {"error": {"code": "unsupported_value", "param": "temperature"}}
    return completion(text)


def strict_in_words(request, text):
    if "temperature" in request:
        return 422, {"detail": "Temperature cannot be set for this model."}
    if "max_tokens" in request:
        return 400, {"message": "max_tokens is not supported in this context"}
    return completion(text)


def thinks_aloud(request, text):
    if limit_of(request) < 1500:
        return completion(None, "length", limit_of(request), reasoning_content=THINKING)
    return completion(text, tokens=1400, reasoning_content=THINKING)


def thinks_unseen(request, text):
    if limit_of(request) < 5000:
        return completion(text[:3], "length", limit_of(request))
    return completion(text, tokens=4900)


def thinks_in_tags(request, text):
    if limit_of(request) < 1500:
        return completion("<think>" + THINKING, "length")
    return completion(f"<think>{THINKING}</think>\n\n{text}")


def strict_and_thinks(request, text):
    status, body = strict(request, text)
    if status == 200 and limit_of(request) < 1500:
        return completion("", "length", limit_of(request), {"reasoning_tokens": limit_of(request)})
    return status, body


def in_parts(_, text):
    thinking = {"type": "thinking", "thinking": [{"type": "text", "text": THINKING}]}
    return completion([thinking, {"type": "text", "text": text[:4]}, {"type": "text", "text": text[4:]}])


SERVERS = {
    "strict": (strict, "not greedy"),
    "strict in words": (strict_in_words, "not greedy"),
    "thinks aloud": (thinks_aloud, "thinks before"),
    "thinks unseen": (thinks_unseen, "thinks before"),
    "thinks in tags": (thinks_in_tags, "thinks before"),
    "strict and thinks": (strict_and_thinks, "not greedy"),
    "closes a block that its prompt opened": (lambda _, text: completion(f"{THINKING}</think>{text}"), None),
    "in parts": (in_parts, None),
    "all in reasoning_content": (lambda _, text: completion(None, reasoning_content=text), "reasoning field"),
    "all in reasoning": (lambda _, text: completion("", reasoning=text), "reasoning field"),
}


@pytest.mark.parametrize(("server", "note"), SERVERS.values(), ids=SERVERS)
@pytest.mark.slow
def test_reasoning_models(command, server, note, capsys):
    calls = count()
    with stand_in(lambda request: (next(calls), server(request, command.wanted))[1]) as url:
        assert command(url, *command.one_by_one) == 0
    printed, runs = capsys.readouterr(), 2 if command.words[0] == "check" else 1
    assert command.used(printed.out)
    assert printed.err.count(note) == runs if note else "thinks" not in printed.err
    assert next(calls) <= runs * (8 + 3)  # what the first row has taught is not found out again


NO_REPLIES = {
    "null": (completion(None), "empty"),
    "blank": (completion(" \n"), "empty"),
    "no choices": ((200, {"choices": []}), "no message"),
    "filtered": (completion("Answer: A", "content_filter"), "filtered"),
    "filtered prompt": ((400, {"error": {"code": "content_filter"}}), "filtered"),
    "declined": (completion(None, refusal="I cannot help."), "declined"),
    "broken off": (completion("Answer: A", "error"), "broke it off"),
    "all thinking": (completion(None, "length", reasoning_content=THINKING), "budget on thinking"),
}


@pytest.mark.parametrize("kind", ["null", "filtered", "all thinking"])
@pytest.mark.slow
def test_a_run_in_which_every_row_failed_fails_and_the_next_asks_again(command, kind, capsys):
    replies = [NO_REPLIES[kind][0]]
    with stand_in(lambda _: replies[-1]) as url:
        assert command(url) == 1
        assert NO_REPLIES[kind][1] in capsys.readouterr().err.splitlines()[-1]
        replies.append(completion(command.wanted))
        assert command(url) == 0
    assert command.used(capsys.readouterr().out)


@pytest.mark.parametrize("kind", NO_REPLIES)
def test_a_row_without_a_reply_is_an_error_row_and_a_second_run_asks_only_that(commands, kind, capsys):
    predict, (reply, cause), calls, failing = commands["predict"], NO_REPLIES[kind], [], [True]

    def server(request):
        calls.append(request)
        return reply if failing and "Which option is right" in str(request) else completion("Answer: B")

    with stand_in(server) as url:
        assert predict(url) == 0 and "1 after an error" in capsys.readouterr().out
        [row] = [row for row in read_rows(Path("out")) if row["stop_reason"] == "error"]
        assert (row["id"], row["answer"]) == ("6", None) and cause in row["error"]
        failing.clear(), calls.clear()
        assert predict(url) == 0
    assert len(calls) == 1 and predict.used("") and [row["id"] for row in read_rows(Path("out"))] == list("01234567")


@pytest.mark.parametrize("name", ["check", "judge", "label", "captions"])
@pytest.mark.slow
def test_a_second_run_of_the_other_commands_asks_only_the_filtered_row(commands, name, capsys):
    command, calls = commands[name], count()
    with stand_in(lambda _: NO_REPLIES["filtered"][0] if next(calls) == 2 else completion(command.wanted)) as url:
        assert command(url) == 0
        first = next(calls)
        capsys.readouterr()
        assert command(url) == 0
    assert next(calls) - first - 1 == 1 and command.used(capsys.readouterr().out)


def test_a_key_goes_only_to_its_own_server(command, capsys, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "sk-openai"), monkeypatch.setenv("OWN_KEY", "own")
    flag, keys = "--judge-api-key-env" if command.words[0] == "score" else "--api-key-env", set()
    with stand_in(lambda _: completion(command.wanted) if "own" in keys else (401, {}), keys) as url:
        assert command(url) == 1 and flag in capsys.readouterr().err
        assert command(url, flag, "OWN_KEY") == 0
    assert keys == {"no-key", "own"}


@pytest.mark.parametrize("failing", [0, 7])
def test_one_401_fails_the_run(command, failing, capsys, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "sk-secret-123")
    calls, refusal = count(), (401, {"error": "wrong key sk-secret-123"})
    with stand_in(lambda _: refusal if next(calls) == failing else completion(command.wanted)) as url:
        monkeypatch.setenv("OPENAI_BASE_URL", url)
        assert command(url) == 1
    printed = capsys.readouterr()
    assert "401" in printed.err and "check OPENAI_API_KEY" in printed.err and "secret" not in printed.err
    assert not printed.out


def test_a_401_from_its_judge_fails_an_experiment(stock, stripes, tmp_path, capsys, monkeypatch):
    monkeypatch.setattr("rivcot.scoring.judge.reasoning_of", lambda *_: "I see.")  # the model is untrained
    calls, config = count(), tmp_path / "experiment.yaml"
    settings = {"dataset": str(stripes), "split": "train", "output_dir": str(tmp_path / "out"), "formats": ["cot"]}
    settings["train"] = {"model_name_or_path": str(stock()), "max_steps": 1, "bf16": False}
    # `crops` does nothing for this format, and an experiment shares it between formats all the same.
    settings.update(predict={"max_new_tokens": 2, "crops": "oracle"}, timed_questions=0)
    with stand_in(lambda _: (401, {}) if next(calls) == 2 else completion("Verdict: PASS")) as url:
        config.write_text(yaml.safe_dump({**settings, "judge": {"model": "m", "base_url": url}}))
        assert rivcot("experiment", config) == 1
        assert "401" in capsys.readouterr().err and not list(tmp_path.rglob("score.json"))
        assert rivcot("experiment", config) == 0


@pytest.mark.parametrize(("key", "cause"), [(" sk-secret-123\n", "401"), ("sk\u2013secret-123", "that no key has")])
def test_a_key_is_stripped_and_never_shown(commands, key, cause, capsys, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", key)
    with stand_in(lambda _: (401, {"error": f"wrong key {key}"})) as url:
        monkeypatch.setenv("OPENAI_BASE_URL", url)
        assert commands["predict"](url) == 1
    message = capsys.readouterr().err
    assert cause in message and "OPENAI_API_KEY" in message and "secret" not in message


def test_a_stand_in_key_may_have_a_space(commands, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "not needed")
    with stand_in(lambda _: completion("Answer: B")) as url:
        monkeypatch.setenv("OPENAI_BASE_URL", url)
        assert commands["predict"](url) == 0


@pytest.mark.parametrize("name", ["predict", "judge", "label"])
@pytest.mark.slow
def test_one_interrupt_stops_a_job_whose_server_hangs(commands, name):
    command = commands[name]
    asked, released, calls = threading.Event(), threading.Event(), count()

    def reply(_):
        if next(calls) >= 2:
            asked.set()
            released.wait()
        return completion(command.wanted)

    # A shell's background job, which the tests may be, ignores the signal, and a child would inherit that.
    script = "import signal, sys; from rivcot.cli import main; signal.signal(2, signal.default_int_handler); "
    patient = ["--judge-timeout" if command.words[0] == "score" else "--timeout", 3600]
    with stand_in(reply) as url:
        words = [sys.executable, "-c", script + "sys.exit(main())", *map(str, [*command.words, url, *patient])]
        environment = {"PYTHONPATH": ROOT, "XDG_CACHE_HOME": Path("cache").resolve(), "OMP_NUM_THREADS": "1"}
        with subprocess.Popen(words, env=environment, stderr=subprocess.PIPE, text=True) as process:
            try:
                while not asked.wait(0.1):
                    assert process.poll() is None, process.stderr.read()
                process.send_signal(signal.SIGINT)
                message = process.communicate(timeout=120)[1]
            finally:
                process.kill()
                released.set()
    assert process.returncode == 130 and message.endswith("rivcot: interrupted\n") and "Traceback" not in message
