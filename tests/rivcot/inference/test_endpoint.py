import base64
import threading
import time
from dataclasses import replace
from itertools import count

import pytest

from dataset_scripts.messages import message_row
from modeling_rivcot.configuration_rivcot import FORMATS, UNTRAINED
from modeling_rivcot.pictures import load_picture
from modeling_rivcot.question import Question

from ...commands import flags, read_rows, rivcot, save_dataset
from ...servers import closed_port, completion, stand_in, transformers_serve
from ...stripes import RECORDS

BOXED = "Reasoning: It [0.1, 0.1, 0.2, 0.2]"


@pytest.fixture
def predict(stock, stripes, tmp_path):
    def run(url, *extra, dataset=stripes):
        given = ["--split", "train", "--model", stock("idefics3"), "--out", tmp_path / "rows.jsonl", "--base-url", url]
        return rivcot("predict", dataset, *given, *extra)

    return run


@pytest.mark.slow
def test_a_real_server_gives_the_text_of_the_decoder(stock, stripes, tmp_path):
    run = flags(model_name_or_path=stock("idefics3"), dataset_name=stripes, output_dir=tmp_path / "run")
    run += flags(prompt="{question}", box_digits=1, max_steps=120, learning_rate=4e-3, save_strategy="no")
    assert rivcot("train", *run) == 0
    model = tmp_path / "model"
    assert rivcot("export", "model", "--model", tmp_path / "run", "--out", model) == 0
    command = ["predict", stripes, "--split", "train", "--model", model, "--no-constraints", "--out"]
    assert rivcot(*command, tmp_path / "local.jsonl", "--device", "cpu") == 0
    with transformers_serve(model) as url:
        assert rivcot(*command, tmp_path / "served.jsonl", "--base-url", url) == 0
    rows = read_rows(tmp_path / "served.jsonl")
    assert all(row.pop("usage")["prompt_tokens"] for row in rows) and rows == read_rows(tmp_path / "local.jsonl")
    assert sum(len(row["boxes"]) for row in rows) >= 6


def test_requests_run_together_and_text_past_a_box_is_dropped(predict, tmp_path):
    together = threading.Barrier(8, timeout=30)

    def reply(request):
        if len(request["messages"]) == 1:
            together.wait()
            return completion(BOXED + " is made up.\nAnswer(s): B.")
        assert request["messages"][1]["content"][0]["text"] == BOXED
        assert request["messages"][2]["content"][0]["image_url"]["url"].startswith("data:image/png")
        return completion("is flat.\nAnswer(s): A.")

    with stand_in(reply) as url:
        assert predict(url, "--retries", 0) == 0
    assert {row["text"] for row in read_rows(tmp_path / "rows.jsonl")} == {BOXED + " is flat.\nAnswer(s): A."}


@pytest.mark.parametrize(
    ("turn", "reason"), [(completion(BOXED), "max_crops"), (completion("and", "length"), "max_new_tokens")]
)
def test_limits_still_give_an_answer(predict, tmp_path, turn, reason):
    with stand_in(lambda request: completion("Answer(s): B.") if "only your answer" in str(request) else turn) as url:
        assert predict(url, "--max-crops", 2) == 0
    assert {(row["stop_reason"], *row["answer"]) for row in read_rows(tmp_path / "rows.jsonl")} == {(reason, "B")}


def test_passing_failures_are_retried(predict, tmp_path):
    calls = count()
    with stand_in(lambda _: [(429, {}), (503, {}), completion("Answer(s): A.")][next(calls) % 3]) as url:
        assert predict(url, "--batch-size", 1, "--retries", 2) == 0
    assert (next(calls), len(read_rows(tmp_path / "rows.jsonl"))) == (24, 8)


@pytest.mark.parametrize(
    ("failure", "cause"),
    [
        (lambda: (500, {"error": "broken"}), "answered 500"),
        (lambda: (401, {"error": "wrong key sk-secret"}), "answered 401"),
        (lambda: (404, {"error": "no such model"}), "no such model"),
        (lambda: (200, {"hello": 1}), "not a chat completion"),
        (lambda: time.sleep(2) or (200, {}), "did not answer within 1.0 s in 2 tries"),
    ],
)
@pytest.mark.slow
def test_a_failing_server_gives_a_clear_error_and_finished_rows_are_kept(
    predict, tmp_path, capsys, monkeypatch, failure, cause
):
    monkeypatch.setenv("KEY", "sk-secret")
    calls, mended = count(), threading.Event()

    def reply(_):
        if mended.is_set():
            return completion("Answer(s): B.")
        return completion("Answer(s): A.") if next(calls) < 3 else failure()

    with stand_in(reply) as url:
        assert predict(url, "--batch-size", 1, "--retries", 1, "--timeout", 1, "--api-key-env", "KEY") == 1
        message = capsys.readouterr().err
        assert cause in message and "sk-secret" not in message and not (tmp_path / "rows.jsonl").exists()
        mended.set()
        assert predict(url) == 0
    assert [row["answer"] for row in read_rows(tmp_path / "rows.jsonl")] == [["A"]] * 3 + [["B"]] * 5


@pytest.mark.parametrize(("key", "kept"), [("sk-secret", "***"), ("anything", "anything")])
def test_an_echoed_key_is_masked_unless_it_is_an_ordinary_word(predict, tmp_path, monkeypatch, key, kept):
    monkeypatch.setenv("KEY", key)
    with stand_in(lambda _: completion(f"I see {key}. Answer(s): A.")) as url:
        assert predict(url, "--api-key-env", "KEY") == 0
    assert {row["text"] for row in read_rows(tmp_path / "rows.jsonl")} == {f"I see {kept}. Answer(s): A."}


@pytest.mark.parametrize("family", ["llava_onevision", "gemma4"])
def test_a_model_whose_stock_processor_cuts_other_tiles_is_refused(predict, stock, capsys, family):
    with closed_port() as url:
        assert predict(url, "--model", stock(family)) == 1
    assert "other tiles than this model was trained on" in capsys.readouterr().err


def test_a_refused_connection(predict, capsys):
    with closed_port() as url:
        assert predict(url, "--retries", 1) == 1
    assert "could not be reached in 2 tries" in capsys.readouterr().err


def test_one_bad_question_costs_one_row(predict, tmp_path):
    texts = ["Fine?", "Too long?", "Is <|im_end|> text?", "Fine?"]
    rows = [
        replace(record, question=Question((text,), ("x", "y"))) for record, text in zip(RECORDS, texts, strict=False)
    ]
    with stand_in(lambda request: (400, {}) if "Too long" in str(request) else completion("Answer(s): A.")) as url:
        assert predict(url, dataset=save_dataset(tmp_path / "data", train=rows)) == 0
    assert [row["stop_reason"] for row in read_rows(tmp_path / "rows.jsonl")] == ["end", "error", "error", "end"]


@pytest.mark.parametrize("name", FORMATS)
def test_any_server_is_sent_the_conversation_of_each_format(name, tmp_path):
    record, requests = RECORDS[4], []
    expected = message_row(record, replace(UNTRAINED, format=name))["messages"]

    def reply(request):
        requests.append(request)
        return completion(expected[len(request["messages"])]["content"][0]["text"])

    with stand_in(reply) as url:
        command = flags(split="train", out=tmp_path / "rows.jsonl", format=name)
        dataset = save_dataset(tmp_path / "data", train=[record])
        assert rivcot("predict", dataset, *command, "--base-url", url, "--served-model", "any") == 0

    def texts(messages):
        return [[part.get("text") for part in message["content"]] for message in messages]

    assert texts(requests[-1]["messages"]) == texts(expected[:-1])
    assert ("from 0 at the top left to 1" in texts(requests[0]["messages"])[0][-1]) == FORMATS[name].boxes
    scene = base64.b64decode(requests[0]["messages"][0]["content"][0]["image_url"]["url"].partition(",")[2])
    assert (requests[0]["model"], load_picture(scene).size) == ("any", (512, 512))
    [row] = read_rows(tmp_path / "rows.jsonl")
    layout = FORMATS[name]
    assert (row["answer"], len(row["boxes"]), len(row["crops"])) == (["A"], 3 * layout.writes_boxes, 3 * layout.crops)


def test_a_blind_run_sends_no_picture(predict):
    requests = []
    with stand_in(lambda request: requests.append(request) or completion("Answer(s): A.")) as url:
        assert predict(url, "--blind") == 0
    assert len(requests) == 8 and "image_url" not in str(requests)
