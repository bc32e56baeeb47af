"""Small files of the kinds that people hold, each built as a user would."""

from pathlib import Path

import numpy as np
import pytest
from datasets import load_dataset
from PIL import Image

from modeling_rivcot.configuration_rivcot import FORMATS
from modeling_rivcot.pictures import load_picture, opened

from ..commands import flags, read_rows, records_of, rivcot
from .tables import asked, boxes
from .tables import read_rows as records_from

CASES = Path(__file__).parent / "cases"
LIMIT, SHAPE = "What is the speed limit?", "What shape is the sign?"
SPEEDS = ["30 km/h", "50 km/h", "70 km/h"]


@pytest.fixture
def build(tmp_path):
    def run(file, *more, kind="table"):
        assert rivcot("build", kind, CASES / file, "--out", tmp_path / "out", *more) == 0
        return records_of(tmp_path / "out"), read_rows(tmp_path / "out" / "notices.jsonl")

    return run


@pytest.mark.parametrize(
    ("file", "expected", "skipped"),
    [
        ("base64-tsv/small.tsv", [(LIMIT, ["30", "50", "70"], ["B"]), (SHAPE, ["round", "square"], ["A"])], []),
        ("base64-tsv/large.tsv", [(LIMIT, ["30", "50", "70"], ["C"])], []),
        (
            "conversation-json/llava.json",
            [(LIMIT, [], ["50 km/h"]), ("What colour is the rim?", [], ["red"])],
            [("item 2 (s2)", "no image")],
        ),
        ("conversation-json/messages.jsonl", [(SHAPE, [], ["round"]), ("Is it day?", [], ["yes"])], []),
        (
            "image-placeholder/questions.csv",
            [(LIMIT, ["30", "50"], ["B"]), (SHAPE, ["round", "square"], ["A"])],
            [("row 4", "2 pictures")],
        ),
        (
            "lettered-options/questions.jsonl",
            [
                (LIMIT, SPEEDS, ["B"]),
                (SHAPE, ["round", "square"], ["A"]),
                ("What colour is its rim?", ["blue", "red"], ["B"]),
                ("Is it day?", ["Yes", "No"], ["A"]),
            ],
            [],
        ),
        (
            "options-in-question/questions.csv",
            [
                (LIMIT, SPEEDS, ["B"]),
                (SHAPE, ["square", "triangle", "round"], ["C"]),
                ("What colour is its rim?", ["red", "blue"], ["A"]),
                ("Route A. Then route B. Which number does the sign on both show?", [], ["50"]),
            ],
            [],
        ),
        ("parquet-table/questions.parquet", [(LIMIT, ["30", "50"], ["B"])], []),
    ],
)
def test_questions(build, file, expected, skipped):
    records, notices = build(file)
    assert list(map(asked, records)) == expected
    for notice, (place, cause) in zip(notices, skipped, strict=True):
        assert notice["id"] == place and cause in notice["reason"] and notice["skipped"]


def test_an_index_stands_for_that_rows_picture(build):
    (first, second), _ = build("base64-tsv/small.tsv")
    assert first.image == second.image and first.image.startswith(b"\xff\xd8")
    assert (second.id, second.question.context, second.kind) == ("20", "Look to the right.", "shape")


@pytest.mark.parametrize("case", ["heic-photo", "mistyped-exif"])
def test_a_phones_photo_is_stored_so_that_any_tool_sees_it_upright(build, tmp_path, case):
    records, notices = build(f"{case}/questions.csv")
    plain = np.asarray(Image.open(CASES / case / "plain.png").convert("RGB"), float)
    with opened(records[0].image) as stored:
        assert stored.format == "JPEG" and not notices
    for picture in (load_picture(records[0].image), load_dataset(str(tmp_path / "out"))["train"][0]["image"]):
        assert picture.size == (320, 240) and np.abs(np.asarray(picture) - plain).mean() < 4


def test_boxes_on_a_grid(build):
    records, _ = build("table-grid-boxes/questions.jsonl", "--boxes", "grid-xyxy")
    assert list(map(boxes, records)) == [[("sign", [0.6, 0.2, 0.8, 0.467])]] * 2


def test_boxes_without_reasoning_train(build, tmp_path, stock, capsys):
    records, notices = build("visual-cot-no-reasoning/rows.jsonl", kind="visual-cot")
    assert [record.solution.answers for record in records] == [("50",), ("50", "50 km/h")]
    assert not notices and "not every format" not in capsys.readouterr().out
    assert all(len(load_dataset(str(tmp_path / "out"), name)["train"]) == 2 for name in list(FORMATS)[:2])
    [row, _] = load_dataset(str(tmp_path / "out"), "rivcot")["train"]
    assert row["messages"][1]["content"][0]["text"].endswith("region [0.600, 0.200, 0.800, 0.467]")
    assert len(row["images"]) == 2 and row["messages"][-1]["content"][0]["text"].endswith("Answer(s): 50.")
    run = flags(model_name_or_path=stock(), dataset_name=tmp_path / "out", output_dir=tmp_path / "run", max_steps=1)
    assert rivcot("train", *run, *flags(format="rivcot", bf16=False)) == 0
    assert "Skipped" not in capsys.readouterr().err


COLOUR, DISC = "What colour is the disc?", [0.1, 0.167, 0.4, 0.567]


@pytest.mark.parametrize(
    ("file", "answers", "skipped"),
    [
        ("imagefolder-retyped-answers/numbers", ["007", "1.50"], []),
        ("imagefolder-retyped-answers/dates", ["2021-03-04", "2020-11-30"], []),
        ("tags-in-answer-column/rows.jsonl", ["1", "blue"], []),
        ("reward-parquet/train.parquet", ["red", "blue"], []),
        ("box-then-crop-conversation/chats.json", ["red"], []),
        ("replies-marked-bad/feedback.json", ["red"], ["a bad one"]),
        ("replies-marked-bad/masked.jsonl", ["red", "one"], ["a bad one"]),
        ("several-pages-in-one-file/rows.csv", ["red"], ["2 pages"]),
    ],
)
def test_gold_answers_arrive_as_they_were_written(build, file, answers, skipped):
    records, notices = build(file)
    assert [record.solution.answers for record in records] == [(own,) for own in answers]
    assert all(cause in own["reason"] for own, cause in zip(notices, skipped, strict=True))


def test_thinking_is_the_explanation_and_an_input_goes_on_from_its_instruction(build):
    assert build("tags-in-answer-column/rows.jsonl")[0][1].solution.explanation == "It is the colour of the sea."
    assert [asked(record)[0] for record in build("reward-parquet/train.parquet")[0]] == [COLOUR] * 2
    records, _ = build("instruction-and-input/rows.json")
    assert [asked(record)[0] for record in records] == [f"Answer from the picture.\n{COLOUR}", "Name the shape."]


@pytest.mark.parametrize(
    ("file", "more", "expected"),
    [
        ("json-boxes-in-conversation/chats.json", ["--boxes", "pixel-xyxy"], [[DISC], [DISC]]),
        ("two-boxes-in-one-tag/chats.json", ["--boxes", "grid-xyxy"], [[DISC, [0.5, 0.5, 0.7, 0.7]]]),
        ("boxes-with-named-sides/corners.jsonl", ["--boxes", "pixel-xyxy"], [[DISC], [DISC]]),
        ("boxes-with-named-sides/class-first.csv", ["--boxes", "normalised-cxcywh"], [[DISC]]),
        ("query-with-objects/rows.jsonl", ["--boxes", "pixel-xyxy"], [[DISC], [DISC]]),
        ("box-then-crop-conversation/chats.json", [], [[DISC]]),
        (
            "coco-name-in-another-folder/rows.csv",
            ["--annotations", CASES / "coco-name-in-another-folder/train.json"],
            [[DISC], []],
        ),
    ],
)
def test_every_box_reaches_its_own_record(build, file, more, expected):
    records, _ = build(file, *more)
    assert [[box for _, box in boxes(record)] for record in records] == expected
    assert not any("bbox" in answer for record in records for answer in record.solution.answers)


@pytest.mark.parametrize(
    ("name", "encoding", "answer"),
    [
        ("polish", "cp1250", "żółty"),
        ("russian", "cp1251", "Дом"),
        ("japanese", "shift_jis", "バス"),
        ("chinese", "gbk", "红色"),
    ],
)
def test_a_guessed_encoding_is_named(build, capsys, name, encoding, answer):
    build(f"short-legacy-code-page/{name}.csv")
    assert "give --encoding" in capsys.readouterr().err
    records, _ = build(f"short-legacy-code-page/{name}.csv", "--encoding", encoding)
    assert records[0].solution.answers == (answer,) and "--encoding" not in capsys.readouterr().err


def test_a_clipped_box_is_a_repair(tmp_path):
    row = {"image": "a.jpg", "question": "Why?", "answer": "So", "entities": [{"label": "a", "box": [9, 9, 250, 50]}]}
    [record], [notice] = records_from(tmp_path, row, boxes="pixel-xyxy")
    assert record.solution.entities[0].box[2] == 1 and "clipped" in notice.reason and not notice.skipped
