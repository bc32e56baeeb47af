"""What `auto` shows for each kind of picture and reply, and the commands through which it runs."""

from dataclasses import replace

import openai
import pytest
from PIL import Image

import rivcot as package
from modeling_rivcot.configuration_rivcot import Decoding
from modeling_rivcot.locator import Asked, Region
from modeling_rivcot.pictures import held_pictures
from modeling_rivcot.question import Question
from modeling_rivcot.trace import Crop, Step, Trace, failed
from rivcot.locators import auto, heads, text
from rivcot.locators.attention import Attention
from rivcot.locators.recognition import Line
from rivcot.locators.supply import Supply
from rivcot.locators.untrained import Means

from ...commands import read_rows
from ...servers import chat
from ...stripes import OPTIONS, encoded, noise
from ...tiny import SIZE
from .test_text import RECEIPT

SIGN = [Line("Total 26.60", (100, 100, 200, 116), 16)]
DOCUMENT = [*SIGN, *(Line(f"Item {row}", (700, 50 * row, 800, 50 * row + 16), 16) for row in range(19))]
POSTER = [Line("Total 26.60", (0, 0, 1000, 900), 900)]
SENTENCE = "It is a receipt from a shop on a table."


@pytest.fixture
def random_attention(monkeypatch):
    """A random model's attention is even, and would earn no crop."""
    monkeypatch.setattr(heads, "_PICTURES", 2)
    monkeypatch.setattr(auto, "FOCUSED", (0,))


@pytest.fixture(scope="module")
def model(untrained):
    return package.load_model(untrained(), scene_size=SIZE)


@pytest.fixture
def looks(model, monkeypatch):
    """Runs a search on given lines, attention and replies. Gives what each attempt showed, and the final trace."""

    def search(lines, replies, question="What is the total?", shares=(0.5, 0.1), **settings):
        boxes = [(0.5, 0.0, 0.9, 0.4), (0.0, 0.5, 0.4, 0.9)]
        found = [Region(box, "attention", share, window=box) for box, share in zip(boxes, shares, strict=True)]
        monkeypatch.setattr(Attention, "regions", lambda *_: iter(found))
        monkeypatch.setattr(text, "lines_of", lambda _: lines)
        locator = auto.AutoLocator(Means(Supply(), model.recipe, lambda: (model, None), SIZE, model))
        asked = Asked(held_pictures([Image.new("RGB", (1000, 1000))]), Question((question,)), Decoding(**settings))
        going, shown, trace = locator.search(asked), [], None
        with pytest.raises(StopIteration) as finished:
            for reply in [*replies, None]:
                attempt = going.send(trace)
                parts = ["tiles" if attempt.tiled else "scene"] * attempt.scene
                shown.append(" ".join(parts + [own.locator for own in attempt.regions] + ["note"] * bool(attempt.note)))
                written, confidence = reply if isinstance(reply, tuple) else (f"reply {len(shown)}", reply)
                crops = tuple(Crop(0, own.window, locator=own.locator) for own in attempt.regions)
                trace = Trace(written, written, (Step(written),), "end", crops=crops, confidence=confidence)
                trace = failed(ValueError("too long")) if reply == "fails" else trace
        return shown, finished.value.value

    return search


@pytest.mark.parametrize(
    ("lines", "replies", "settings", "shown", "answer"),
    [
        (DOCUMENT, [0.9], {}, ["text note"], "reply 1"),
        (DOCUMENT, [0.5, 0.4], {}, ["text note", "scene text note"], "reply 1"),
        (DOCUMENT, [0.4, 0.5], {}, ["text note", "scene text note"], "reply 2"),
        (DOCUMENT, [0.2, 0.1, 0.1], {}, ["text note", "scene text note", "tiles"], "reply 3"),
        (DOCUMENT, [0.4, "fails"], {}, ["text note", "scene text note"], "reply 1"),
        (DOCUMENT, [0.2, 0.1, "fails"], {}, ["text note", "scene text note", "tiles"], "reply 1"),
        (DOCUMENT, ["fails"], {}, ["text note"], None),
        (DOCUMENT, [0.4], {"max_crops": 1}, ["text note"], "reply 1"),
        (DOCUMENT, [0.1], {"max_crops": 0}, ["scene"], "reply 1"),
        (DOCUMENT, [0.1], {"crops": "blank"}, ["text note"], "reply 1"),
        (DOCUMENT, [0.4, 0.9], {"question": "Is it raining?"}, ["scene attention note", "scene text note"], "reply 2"),
        (SIGN, [0.4, 0.9], {}, ["text", "scene text note"], "reply 2"),
        (SIGN, [0.9], {"question": "Is it raining?"}, ["scene attention"], "reply 1"),
        (POSTER, [0.9], {}, ["scene"], "reply 1"),
        ([], [0.4], {"shares": (0.4, 0.3)}, ["scene attention attention"], "reply 1"),
        ([], [0.4], {"shares": (0.25, 0.2)}, ["scene"], "reply 1"),
        ([], [0.1, 0.1], {}, ["scene attention", "tiles"], "reply 2"),
        ([], [(SENTENCE, 0.1)], {}, ["scene attention"], SENTENCE),
    ],
)
def test_the_looks_and_the_reply_that_stands(looks, lines, replies, settings, shown, answer):
    attempts, trace = looks(lines, replies, **settings)
    assert (attempts, trace.answer) == (shown, answer)


def test_the_trace_has_each_looks_crop_once_and_the_answers_first(looks):
    first, second = (looks(DOCUMENT, replies)[1].crops for replies in ([0.5, 0.4], [0.4, 0.5]))
    assert len(first) == 2 and first == second[::-1]
    assert len(looks(SIGN, [0.4, 0.5])[1].crops) == 1


@pytest.mark.slow
def test_a_batch_and_the_server_give_the_answers_of_one_question_at_a_time(untrained, model, random_attention):
    rows = [
        {"image": RECEIPT, "question": "What is the total?"},
        {"image": noise(90, 60), "question": "Which way?", "options": OPTIONS},
        {"image": RECEIPT, "question": "How much was the oil?", "options": ["8.75", "2.15"]},
        {"image": noise(60, 90), "question": "What is it?"},
    ]
    alone = [model.reason(row, max_new_tokens=3) for row in rows]
    together = model.reason(rows, max_new_tokens=3, batch_size=3)
    assert [replace(trace, probabilities=None) for trace in together] == [
        replace(trace, probabilities=None) for trace in alone
    ]
    assert [trace.crops[0].locator for trace in alone] == ["text", "attention"] * 2

    server = package.serve(model=untrained(), scene_size=SIZE, name="m", port=0)
    try:
        with openai.OpenAI(base_url=server.url, api_key="any", max_retries=0) as client:
            asking = {"model": "m", "messages": chat("What is the total?", encoded(RECEIPT)), "max_tokens": 3}
            whole, chunks = (client.chat.completions.create(**asking, stream=stream) for stream in (False, True))
            streamed = "".join(chunk.choices[0].delta.content or "" for chunk in chunks if chunk.choices)
    finally:
        server.close()
    assert whole.choices[0].message.content == streamed == alone[0].text


def test_predict_and_the_checks_look_by_default_and_a_baseline_does_not(untrained, stripes, tmp_path, random_attention):
    on = {"split": "validation", "model": untrained(), "scene_size": SIZE}
    rows = read_rows(package.predict(stripes, out=tmp_path / "auto.jsonl", **on).out)
    assert [row["crops"][0]["locator"] for row in rows] == ["attention"] * 2
    blind = package.predict(stripes, split="validation", model=untrained(), blind=True, out=tmp_path / "blind.jsonl")
    assert not any(row["crops"] for row in read_rows(blind.out))
    package.check("crops", stripes, out=tmp_path / "check", **on)
    crops = [row["crops"] for file in (tmp_path / "check").glob("*.jsonl") for row in read_rows(file)]
    assert all(crops) and {own[0]["region"] is None for own in crops} == {False, True}
