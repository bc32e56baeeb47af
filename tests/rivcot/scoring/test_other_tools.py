"""Scoring the files, boxes and free answers of other tools."""

import io
import json
from dataclasses import replace

import pytest
from openpyxl import Workbook
from PIL import ExifTags, Image, ImageFile

import rivcot as package
from dataset_scripts.solution import Solution
from modeling_rivcot.question import Entity, Question

from ...commands import ROOT, printed_json, rivcot, save_dataset, write_rows
from ...stripes import RECORDS

CASES = ROOT / "tests" / "cases"
GOLD = Solution(("A",), entities=(Entity("sign", (0.6, 0.2, 0.8, 0.5)),))


def built(case, folder, **keywords):
    [table] = (CASES / case).glob("questions.*")
    package.build("table", table, out=folder / "data", **keywords)
    return {"dataset": folder / "data", "split": "test"}


@pytest.mark.parametrize("file", ["predictions-array/predictions.json", "predictions-other-keys/predictions.jsonl"])
def test_the_reported_files(file, tmp_path):
    scores = package.score(CASES / file, **built(file.partition("/")[0], tmp_path))
    assert (scores.n, scores.exam_score) == (2, 0.5)
    assert scores.pass_chance and scores.vqa_accuracy is scores.anls is None


def test_the_reported_free_answers(tmp_path, capsys):
    file, split = CASES / "number-answers/predictions.jsonl", built("number-answers", tmp_path)
    flags = ["--dataset", split["dataset"], "--split", "test"]
    result = printed_json(capsys, "score", file, *flags)
    assert (result["exam_score"], result["vqa_accuracy"]) == (0, 0.75)
    assert result["anls"] == pytest.approx((2 / 3 + 2 / 3 + 1 / 2) / 4)
    assert "pass_chance" not in result and "pass_chance" not in result["intervals"]
    wrong = write_rows(tmp_path / "wrong.jsonl", [{"id": "1", "text": "8"}])
    assert package.compare(wrong, file, metric="vqa_accuracy", **split).comparisons[0].difference == 0.75


@pytest.mark.parametrize("gold", ["(14)", "Yes, at night", "No. 5", "Stop. Give way"])
def test_a_gold_answer_that_looks_like_markup_can_be_given(gold, tmp_path):
    record = replace(RECORDS[0], question=Question(("What does it say?",)), solution=Solution((gold,)))
    split = {"dataset": save_dataset(tmp_path / "data", train=[record]), "split": "train"}
    for text in (gold, f"It is plain.\nAnswer(s): {gold}."):
        scores = package.score(write_rows(tmp_path / "rows.jsonl", [{"id": "0", "text": text}]), **split)
        assert scores.exam_score == scores.vqa_accuracy == scores.anls == 1


def lines(*rows):
    return "\n".join(map(json.dumps, rows))


def batch_row(id_, text):
    return {
        "id": f"batch_req_{id_}",
        "custom_id": id_,
        "response": {"body": {"choices": [{"message": {"content": text}}]}},
    }


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("array.json", json.dumps([{"id": 0, "text": "A"}, {"id": 1, "text": "A"}, {"id": 3, "text": "B"}])),
        ("vqa.json", json.dumps([{"question_id": 0, "answer": "A"}, {"question_id": 3, "answer": "B"}], indent=1)),
        ("by-id.json", json.dumps({"0": "A", "1": None, "3": ["B"]})),
        ("objects.json", json.dumps({"0": {"pred": "A", "answer": "B"}, "3": {"pred": "B"}}, indent=2)),
        ("wrapped.json", json.dumps({"model": "m", "results": [{"qid": 0, "output": "A"}, {"qid": 3, "output": "B"}]})),
        ("lmms.jsonl", lines({"doc_id": 0, "filtered_resps": ["A"]}, {"doc_id": 3, "resps": [["B"]], "target": "A"})),
        ("doc.jsonl", lines(*({"doc_id": 9, "doc": {"id": i}, "resps": [[x]]} for i, x in ("0A", "3B")))),
        ("batch.jsonl", lines(batch_row("0", "A"), batch_row("3", "B"), {"custom_id": "1", "response": None})),
        ("table.csv", 'index,answer,prediction\n0,B,"Flat, so\nAnswer: A"\n\n3,A,B\n1,B\n'),
        ("table.tsv", "index\timage\tprediction\n0\t" + "x" * 200_000 + "\tA\n3\t\tB\n"),
        ("asked.jsonl", lines(*({"question_id": i, "text": "Which?", "prediction": x} for i, x in ("0A", "3B")))),
        ("ours.csv", lines({"id": "0", "text": "A"}, {"id": "3", "text": "B"})),
    ],
    ids=lambda value: value[:12],
)
def test_files_of_other_shapes(stripes, tmp_path, name, content):
    (tmp_path / name).write_text(content)
    scores = package.score(tmp_path / name, dataset=stripes, split="train")
    assert (scores.exam_score, scores.unknown) == (2 / 8, 0)


def test_a_workbook(stripes, tmp_path):
    workbook = Workbook()
    for row in (["index", "answer", "prediction"], [0, "B", "A"], [3, "A", "(B)"], [1, "B", None]):
        workbook.active.append(row)
    workbook.save(tmp_path / "rows.xlsx")
    assert package.score(tmp_path / "rows.xlsx", dataset=stripes, split="train").exam_score == 2 / 8


def test_a_row_number_is_not_taken_for_an_id(tmp_path):
    file = write_rows(tmp_path / "samples.jsonl", [{"doc_id": 0, "resps": [["B"]]}, {"doc_id": 1, "resps": [["A"]]}])
    assert package.score(file, **built("predictions-array", tmp_path)).exam_score == 1


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("gold.json", '[{"id": 0, "question": "Which?", "answer": "A"}]', "item 1: it needs a `text`"),
        ("gold.csv", "id,answer,my_model\n0,A,B\n", "has only id, answer, my_model"),
        ("cut.json", '[\n{"id": 0, "text": "A"},\n{"id": 1', "not valid JSON.*line 3"),
        ("texts.json", '["A", "B"]', "item 1: it is not a JSON object"),
        ("samples.jsonl", '{"id": 0, "resps": ["A", "B"]}', "its `resps` must be a string"),
        ("rows.parquet", "PAR1", "cannot be read"),
        ("text.xlsx", "id,text", "workbook"),
    ],
)
def test_what_is_no_prediction_file(stripes, tmp_path, name, content, cause):
    (tmp_path / name).write_text(content)
    with pytest.raises(package.InputError, match=cause):
        package.score(tmp_path / name, dataset=stripes, split="train")


@pytest.mark.parametrize(
    ("file", "boxes"), [("grid", "grid-xyxy"), ("pixels", "pixel-xyxy"), ("grid-y-first", "grid-yxyx")]
)
def test_the_reported_boxes(file, boxes, tmp_path, capsys):
    dataset = built("reply-boxes", tmp_path, boxes="pixel-xyxy")["dataset"]
    command = ["score", CASES / "reply-boxes" / f"{file}.jsonl", "--dataset", dataset, "--split", "test", "--json"]
    result = printed_json(capsys, *command, "--boxes", boxes)
    assert result["box_accuracy"] == result["exam_score"] == 1
    assert rivcot(*command) == 1 and "Name their convention with --boxes" in capsys.readouterr().err


@pytest.mark.parametrize("kind", ["PNG", "JPEG"])
@pytest.mark.parametrize(
    "row",
    [
        {"text": "<box>[[60, 40, 80, 100]]</box>"},
        {"text": "It is at (60, 40, 80, 100)."},
        {"text": "<bbox>60 40 80 100</bbox>"},
        {"text": "[[60, 40], [80, 100]]"},
        {"text": '{"bbox": [\n  60,\n  40,\n  80,\n  100\n]}'},
        {"text": "", "boxes": [[60, 40, 80, 100]]},
        {"text": "[60, 40, 80, 100]", "boxes": [], "invalid_boxes": 1, "format_version": 1},
    ],
)
def test_pixels_are_those_of_the_upright_picture_which_is_not_decoded(row, kind, tmp_path, monkeypatch):
    exif, photo = Image.Exif(), io.BytesIO()
    exif[ExifTags.Base.Orientation] = 6
    Image.new("RGB", (200, 100) if kind == "JPEG" else (100, 200)).save(
        photo, kind, **{"exif": exif} if kind == "JPEG" else {}
    )
    dataset = save_dataset(tmp_path / "data", train=[replace(RECORDS[0], image=photo.getvalue(), solution=GOLD)])
    monkeypatch.setattr(ImageFile.ImageFile, "load", lambda _: pytest.fail("a picture was decoded"))
    file = write_rows(tmp_path / "rows.jsonl", [{"id": "0", **row}])
    scores = package.score(file, dataset=dataset, split="train", boxes="pixel-xyxy")
    assert (scores.box_mean_iou, scores.box_precision) == pytest.approx((1, 1))


def test_a_convention_leaves_our_own_boxes_alone_and_must_apply_to_some(tmp_path):
    split = {"dataset": save_dataset(tmp_path / "data", train=[replace(RECORDS[0], solution=GOLD)]), "split": "train"}
    ours = write_rows(
        tmp_path / "ours.jsonl", [{"id": "0", "text": "A", "boxes": [GOLD.entities[0].box], "format_version": 1}]
    )
    theirs = write_rows(tmp_path / "theirs.jsonl", [{"id": "0", "text": "[0.6, 0.2, 0.2, 0.3]"}])
    result = package.compare(ours, theirs, metric="box_accuracy", boxes="normalised-xywh", **split)
    assert [system.scores["box_accuracy"].mean for system in result.systems] == [1, 1]
    with pytest.raises(package.InputError, match="would do nothing: the replies have no boxes"):
        package.score(ours, boxes="pixel-xyxy", **split)
    unboxed = save_dataset(tmp_path / "unboxed", train=[replace(RECORDS[0], solution=Solution(("A",)))])
    with pytest.raises(package.InputError, match="would do nothing: the split has no gold boxes"):
        package.score(theirs, boxes="pixel-xyxy", dataset=unboxed, split="train")
