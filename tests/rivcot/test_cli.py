import json
import threading
from http.server import HTTPServer, SimpleHTTPRequestHandler

import pytest
from PIL import Image

from ..commands import printed_json, rivcot
from ..stripes import RECORDS


@pytest.fixture(autouse=True)
def in_a_folder_with_a_picture(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "scene.png").write_bytes(RECORDS[1].image)


def test_ask(overfit, capsys):
    command = ["ask", "scene.png", "Which way do they run?", "--option", "Flat", "--option", "Up", "--model", overfit]
    assert rivcot(*command, "--json") == 0
    row = json.loads(capsys.readouterr().out)
    assert (row["answer"], row["boxes"], row["stop_reason"]) == (["B"], [[0.12, 0.12, 0.16, 0.16]], "end")
    assert rivcot(*command, "--save", "out/trace.png") == 0
    printed = capsys.readouterr().out
    assert printed.startswith(row["text"] + "\n") and printed.splitlines()[-1].startswith(">")
    assert (0xE6, 0x19, 0x8C) in {colour for _, colour in Image.open("out/trace.png").getcolors(2**20)}


def test_ask_about_a_url(stock, capsys):
    asked = ["Which?", "--model", stock(), "--max-new-tokens", 4]
    with HTTPServer(("127.0.0.1", 0), SimpleHTTPRequestHandler) as server:
        threading.Thread(target=server.handle_request, daemon=True).start()
        row = printed_json(capsys, "ask", f"http://127.0.0.1:{server.server_port}/scene.png", *asked)
    assert row == printed_json(capsys, "ask", "scene.png", *asked)


@pytest.mark.parametrize(
    ("command", "cause"),
    [
        (["ask", "gone.png", "Which?"], "gone.png"),
        (["ask", "scene.png", "x" * 20_001], "limit is 20000"),
        (["ask", "scene.png", "Which?", "--max-crops", "99"], "from 0 to 64"),
        (["ask", "scene.png", "Which?", "--save", "scene.png"], "never replaced"),
        (["ask", "scene.png", "Which?", "--save", "trace.txt"], ".png"),
        (["ask", "scene.png", "Which?", "--model", "gone"], "no model folder"),
        (["ask", "scene.png", "Which?", "--model", "."], "config.json"),
        (["ask", "scene.png", "Which?", "--device", "abacus"], "unknown device"),
        (["build", "drivingvqa", "--source", "gone"], "does not exist"),
        (["build", "drivingvqa", "--source", "scene.png"], "folder or a zip"),
        (["build", "drivingvqa", "--source", "."], "train.json"),
        (["build", "cobra", "--coco", "a", "--gqa", "b"], "only one of"),
        (["build", "scenes", "--train", "-1"], "negative"),
        (["build", "scenes", "--out", "."], "working directory"),
        (["build", "scenes", "--out", "scene.png"], "is a file"),
        (["train", "--config", "pointer", "--max_step", "3"], "did you mean max_steps?"),
        (["predict", "gone", "--split", "test", "--out", "x"], "no dataset folder"),
    ],
)
def test_a_mistake_gives_one_message(command, cause, capsys):
    assert rivcot(*command) == 1
    printed = capsys.readouterr()
    assert cause in printed.err and printed.err.count("\n") == 1 and not printed.out


def test_a_folder_with_the_users_files_is_not_replaced(tmp_path, capsys):
    command = ["build", "scenes", "--train", 1, "--validation", 0, "--test", 0]
    assert rivcot(*command) == rivcot(*command) == 0
    (tmp_path / "scenes" / "notes.txt").write_text("mine")
    assert rivcot(*command) == 1
    assert "notes.txt" in capsys.readouterr().err and (tmp_path / "scenes" / "notes.txt").read_text() == "mine"


def test_flags_take_hyphens_or_underscores_may_be_joined_to_their_value_and_come_first(stock, capsys):
    plain = ["scene.png", "Which?", "--option", "a_b", "--option=-b", "--max-new-tokens", 3, "--model", stock()]
    other = ["--max_new_tokens=3", "--option", "a_b", "scene.png", "--model", stock(), "Which?", "--option=-b"]
    row = printed_json(capsys, "ask", *plain)
    assert row == printed_json(capsys, "ask", *other) and row["stop_reason"] == "max_new_tokens"


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ("score a --dataset d", "required: --split"),
        ("ask a b --model", "expected one argument"),
        ("ask a b --max-crops many", "invalid int value"),
        ("ask a b --dtype int8", "invalid choice"),
        ("label a --out b --split", "expected at least one argument"),
        ("ask a b --max-c 2", "--max-c 2; did you mean --max-crops?"),
        ("compare a b --dataset d --split s --json --latex", "not allowed with"),
        ("inspect a --colour", "unrecognized arguments"),
    ],
)
def test_wrong_usage_exits_with_2(words, cause, capsys):
    with pytest.raises(SystemExit) as stopped:
        rivcot(*words.split())
    assert stopped.value.code == 2 and cause in capsys.readouterr().err
