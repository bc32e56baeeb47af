"""A-OKVQA, Visual-CoT and V*Bench."""

import json
from collections import Counter
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from dataset_scripts.solution import Passage
from dataset_scripts.sources.aokvqa import record_of
from modeling_rivcot.question import Entity
from rivcot.scoring.metric_modules import aokvqa_math

from ..commands import SHARED, printed_json, read_rows, records_of, rivcot, write_rows
from ..stripes import encoded, noise

PHOTO = encoded(noise(200, 100), "JPEG")


def official(id_, **changes):
    return {
        **{"split": "val", "image_id": 42, "question_id": id_, "question": "What does he wait for?"},
        **{"choices": ["bus", "cab", "tram", "cab"], "correct_choice_idx": 1, "difficult_direct_answer": False},
        **{"direct_answers": ["ride", "cab", "cab", "taxi", "cab"], "rationales": ["He waves.", "He waves at a cab."]},
        **changes,
    }


@pytest.fixture(autouse=True)
def raw(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for split in ("val", "test"):
        Path(f"coco/{split}2017").mkdir(parents=True)
        Path(f"coco/{split}2017/000000000042.jpg").write_bytes(PHOTO)
    rows = [official("a"), official("b", difficult_direct_answer=True), official("c", image_id=7)]
    Path("aokvqa_v1p0_val.json").write_text(json.dumps([*rows, official("d", correct_choice_idx=4)]))
    hidden = ("correct_choice_idx", "direct_answers", "rationales")
    Path("aokvqa_v1p0_test.json").write_text(
        json.dumps([{k: v for k, v in official("t", split="test").items() if k not in hidden}])
    )


def test_the_official_json_and_the_hubs_parquet_give_the_same_records(capsys):
    assert rivcot("build", "aokvqa", "--source", ".") == 1 and "--coco" in capsys.readouterr().err
    assert rivcot("build", "aokvqa", "--source", ".", "--coco", "coco") == 0
    assert [n["id"] for n in read_rows(Path("aokvqa/notices.jsonl")) if n["skipped"]] == ["c", "d"]
    [first, _], [hidden] = records_of("aokvqa", "validation"), records_of("aokvqa", "test")
    assert (first.solution.answers, first.solution.explanation, hidden.solution.answers) == (
        ("B",),
        "He waves at a cab.",
        (),
    )

    row = {key: value for key, value in official("a").items() if key not in ("split", "image_id")}
    row.update(image={"bytes": PHOTO, "path": None}, direct_answers=str(row["direct_answers"]))
    Path("hub/data").mkdir(parents=True)
    pq.write_table(pa.Table.from_pylist([row]), "hub/data/validation-00000-of-00001-b2bd.parquet")
    assert rivcot("build", "aokvqa", "--source", "hub", "--out", "copy") == 0
    assert records_of("copy", "validation") == [first]


def test_scores_and_the_leaderboard_file(capsys):
    for out, more in (("choices", []), ("direct", ["--direct"])):
        assert rivcot("build", "aokvqa", "--source", ".", "--coco", "coco", "--out", out, *more) == 0
    chosen = write_rows(Path("mc.jsonl"), [{"id": "a", "text": "Answer: D"}, {"id": "b", "text": "Answer: A, C"}])
    said = write_rows(Path("da.jsonl"), [{"id": "a", "text": "Answer(s): Taxi."}, {"id": "b", "text": "cab"}])
    split = ["--split", "validation", "--dataset"]
    assert printed_json(capsys, "score", chosen, *split, "choices")["exam_score"] == 0.5  # D repeats the right choice
    assert printed_json(capsys, "score", said, *split, "direct")["direct_answer"] == pytest.approx(1 / 6)  # a and d

    files = ["--multiple-choice", chosen, "--direct-answer", said, "--out", "board.json"]
    assert rivcot("export", "leaderboard", *files, *split, "direct") == 1
    assert rivcot("export", "leaderboard", *files, *split, "choices") == 0
    board = json.loads(Path("board.json").read_text())
    assert board == {"a": {"multiple_choice": "cab", "direct_answer": "taxi"}, "b": {"direct_answer": "cab"}}
    result = aokvqa_math.aokvqa(board.values(), [official("a"), official("b", difficult_direct_answer=True)])
    assert result == {"multiple_choice": 0.5, "multiple_choice_n": 2, "direct_answer": 1 / 3, "direct_answer_n": 1}
    with pytest.raises(ValueError, match=r"references\[1\]"):
        aokvqa_math.aokvqa(board.values(), [official("a"), official("b", correct_choice_idx=None)])


@pytest.mark.skipif(not SHARED.is_dir(), reason="needs the real A-OKVQA validation file")
def test_every_real_validation_row_parses_and_its_gold_answer_scores():
    rows, answers = json.loads((SHARED / "aokvqa" / "aokvqa_v1p0_val.json").read_bytes()), []
    for row in rows:
        choices, direct = record_of(row, b""), record_of(row, b"", direct=True)
        text = choices.question.options[choices.question.letters.index(*choices.solution.answers)]
        answers.append({"multiple_choice": text, "direct_answer": direct.solution.answers[0]})
    best = pytest.approx((993 + 82 * 2 / 3) / 1075)  # on 82 questions, no answer was given three times
    expected = {"multiple_choice": 1.0, "multiple_choice_n": 1145, "direct_answer": best, "direct_answer_n": 1075}
    assert aokvqa_math.aokvqa(answers, rows) == expected


def test_visual_cot():
    row = {"question": "What?", "answer": "a cone", "image": "000000000042.jpg", "width": 400, "height": 200}
    rows = [{**row, "bboxs": [[100, 100, 300, 150]], "dataset": "val2017"}, {**row, "bboxs": [], "image": "gone.jpg"}]
    write_rows(Path("gqa.jsonl"), rows).open("a").write("{broken\n")
    assert rivcot("build", "visual-cot", "gqa.jsonl", "--images", "coco") == 0
    [record] = records_of("visual_cot")
    assert record.solution.entities == (Entity("region", (0.25, 0.5, 0.75, 0.75)),)
    assert record.solution.steps == (Passage("I look at the region", 0), Passage("."))
    assert [n["id"] for n in read_rows(Path("visual_cot/notices.jsonl")) if n["skipped"]] == ["gqa-2", "gqa-3"]


def test_visual_cots_textcap_has_its_pictures_with_textvqa():
    Path("coco/val2017").rename("coco/textvqa")
    row = {"question": "What?", "answer": "x", "image": "000000000042.jpg", "width": 200, "height": 100, "bboxs": []}
    write_rows(Path("rows.jsonl"), [{**row, "dataset": "textcap"}])
    assert rivcot("build", "visual-cot", "rows.jsonl", "--images", "coco") == 0
    assert [(record.image, record.kind) for record in records_of("visual_cot")] == [(PHOTO, "textcap")]


def test_vstar_is_its_two_scored_tasks(capsys):
    item = {"question": "Which?", "options": ["a", "b"], "target_object": [], "bbox": []}
    for task in ("direct_attributes", "GPT4V-hard", "OCR", "relative_position"):
        write_rows(Path("bench", task, "1.json"), [item]).with_suffix(".jpg").write_bytes(PHOTO)
    assert rivcot("build", "vstar", "bench") == 0 and "left out: 2" in capsys.readouterr().err
    assert [record.kind for record in records_of("vstar", "test")] == ["direct_attributes", "relative_position"]
    assert rivcot("build", "vstar", "bench/OCR") == 0 and len(records_of("vstar", "test")) == 1


def test_vstar_shuffles_its_options_by_the_seed():
    (folder := Path("bench/direct_attributes")).mkdir(parents=True)
    item = {
        "question": "Which?",
        "options": ["right", "b", "c", "d"],
        "target_object": ["cone"],
        "bbox": [[50, 50, 100, 25]],
    }
    for number in range(24):
        (folder / f"sa_{number}.json").write_text(json.dumps(item)), (folder / f"sa_{number}.JPG").write_bytes(PHOTO)
    runs = [(rivcot("build", "vstar", "bench", "--seed", seed), records_of("vstar", "test"))[1] for seed in (0, 0, 1)]
    assert runs[0] == runs[1] != runs[2] and len(Counter(record.solution.answers for record in runs[0])) == 4
    for record in runs[0]:
        assert record.question.options["ABCD".index(*record.solution.answers)] == "right"
        assert (record.kind, record.solution.entities[0].box) == ("direct_attributes", (0.25, 0.5, 0.75, 0.75))
