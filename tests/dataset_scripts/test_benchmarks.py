"""VCR, C-VQA and Bingo, from made-up rows in their layouts to their scores."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import rivcot as api
from dataset_scripts.outlines import with_numbered_outlines
from modeling_rivcot.pictures import load_picture
from rivcot.counterfactual.cobra.stored_pairs import stored_pairs

from ..commands import printed_json, records_of, rivcot, write_rows
from ..servers import completion, stand_in
from ..stripes import encoded

HEADER = "img_path,query,answer,new query,new answer,type\n"


@pytest.fixture(autouse=True)
def in_own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def save_picture(path, shade=0):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Image.new("RGB", (320, 160), (shade, shade, shade)).save(path)


def replies(texts, name="mine.jsonl"):
    return write_rows(Path(name), [{"id": id_, "text": text} for id_, text in texts.items()])


def skipped(built, split):
    return {notice.id: notice.reason for notice in built.splits[split].notices if notice.skipped}


def vcr_row(number, **changes):
    return {
        "annot_id": f"val-{number}",
        "img_fn": f"film/{number % 2}@0.jpg",
        "metadata_fn": f"film/{number % 2}@0.json",
        "objects": ["person", "kite"],
        "question": ["Why", "does", [0], "run", "?"],
        "answer_choices": [[word, "."] for word in ("Rain", "Sport", "Fear")] + [["To", "lift", [1], "."]],
        "answer_label": 3,
        "rationale_choices": [[[0, 1], "share", "a", "string", "."]] + [[word, "."] for word in ("Wet", "Hot", "Late")],
        "rationale_label": 0,
        **changes,
    }


def vcr_source(rows):
    for number in range(2):
        save_picture(f"raw/vcr1images/film/{number}@0.jpg", 40 * number)
        boxes = [[20.5, 20.0, 120.0, 140.0, 0.99], [200, 40, 300, 100, 0.8]]
        Path(f"raw/vcr1images/film/{number}@0.json").write_text(json.dumps({"boxes": boxes, "segms": [[], []]}))
    write_rows(Path("raw/val.jsonl"), rows)
    return "raw"


def test_vcr_asks_two_questions_about_an_outlined_picture():
    shutil.make_archive("packed", "zip", vcr_source([vcr_row(0)]))
    assert rivcot("build", "vcr", "--source", "packed.zip") == 0
    first, second = records_of("vcr", "validation")
    assert first.question.parts == ("Why does person 1 run?",) and first.question.options[3] == "To lift kite 2."
    assert (first.solution.answers, second.solution.answers) == (("D",), ("A",))
    assert "To lift kite 2." in second.question.parts[0] and "Sport" not in second.question.parts[0]
    assert second.question.options[0] == first.solution.explanation == "person 1 and kite 2 share a string."
    bright = np.asarray(load_picture(first.image).convert("L")) > 100
    assert bright[140, 30:110].all() and bright[60:95, 300].all() and not bright[50:130, 40:110].any()
    assert "Zellers" in Path("vcr/README.md").read_text()


def test_boxes_that_share_a_corner_each_show_their_own_number():
    picture = with_numbered_outlines(encoded(Image.new("RGB", (640, 320)), "PNG"), [(0, 0, 0.5, 0.9), (0, 0, 0.9, 0.5)])
    pixels = np.asarray(load_picture(picture))
    yellow, cyan = pixels[3:23, 3:23], pixels[28:48, 3:23]
    assert np.median(yellow[..., 2]) < 50 < np.median(yellow[..., 0]) and np.median(cyan[..., 2]) > 200
    one, two = yellow[..., 1] < 100, cyan[..., 1] < 100
    assert one.any() and two.any() and (one != two).sum() > 10


def test_a_bad_vcr_row_loses_both_its_stages():
    faults = {
        "rationale_label -1 is not": {"rationale_label": -1},
        "it has no answer_label": {"answer_label": None},
        "refers to [2]": {"question": ["Is", [2], "?"]},
        "has 2 boxes": {"objects": ["person", "kite", "dog"]},
        "gone.jpg is missing": {"img_fn": "film/gone.jpg"},
    }
    rows = [vcr_row(0), *(vcr_row(number, **change) for number, change in enumerate(faults.values(), 1))]
    built = api.build("vcr", source=vcr_source(rows))
    assert built.splits["validation"].rows == 2
    for cause, reason in zip(faults, skipped(built, "validation").values(), strict=True):
        assert cause in reason
    with pytest.raises(api.InputError, match=r"no train\.jsonl"):
        api.build("vcr", source="raw", split=["train", "validation"], out="both")
    with pytest.raises(api.InputError, match="split"):
        api.build("vcr", source="raw", split="test", out="both")


def test_vcr_scores_each_stage_and_both(capsys):
    api.build("vcr", source=vcr_source([vcr_row(number) for number in range(4)]))
    texts = {f"val-{number}-answer": letter for number, letter in enumerate("DDDA")}
    texts |= {"val-0-rationale": "A", "val-1-rationale": "B", "val-3-rationale": "A"}
    where = ("--dataset", "vcr", "--split", "validation")
    scores = printed_json(capsys, "score", replies(texts), *where)
    assert [scores[name] for name in ("q_a", "qa_r", "q_ar", "pictures", "missing")] == [0.75, 0.5, 0.25, 2, 1]
    assert scores["intervals"]["q_ar"] == [0, 0.5]
    assert rivcot("score", "mine.jsonl", *where) == 0
    assert "q_ar 0.250 0.000 to 0.500" in " ".join(capsys.readouterr().out.split())
    better = replies(texts | {"val-1-rationale": "A", "val-2-rationale": "A"}, "better.jsonl")
    comparison = api.compare(["mine.jsonl", str(better)], dataset="vcr", split="validation", metric="q_ar")
    assert comparison.comparisons[0].difference == 0.5


def test_cvqa_gives_the_gap_of_each_type(capsys):
    for number in range(2):
        save_picture(f"raw/Real/images/{number}.jpg", 40 * number)
    Path("raw/Real/C-VQA-Real_questions.csv").write_text(
        HEADER + '0.jpg,How many cups?,2,"If one broke, how many cups?",1,direct\n'
        "1.jpg,How many jars?,3,How many jars if it rained?,3,indirect\n"
        "1.jpg,Is it lit?,yes,Would it be lit with no lamp?,no,boolean\n"
        "1.jpg,How many pens?,4,How many pens if one went?,3,direct\n"
        "1.jpg,How many hats?,1,If one came, how many?,2,direct\n"
        "1.jpg,How many hats?,1\n"
    )
    built = api.build("cvqa", source="raw")
    assert skipped(built, "test") == {"row-6": "it has more cells than the header", "row-7": "its new query is empty"}
    answers = {2: ("Two", "2"), 3: ("5", "3"), 4: ("Yes, it is.", "Yes"), 5: ("4", "Answer(s): three.")}
    texts = {f"row-{row}-original": pair[0] for row, pair in answers.items()}
    file = replies(texts | {f"row-{row}-counterfactual": pair[1] for row, pair in answers.items()})
    scores = api.score(file, dataset="cvqa", split="test")
    by_type = scores.counterfactual["by_rule"]
    assert {name: own["gap"] for name, own in by_type.items()} == {"direct": 0.5, "indirect": -1, "boolean": 1}
    assert by_type["direct"]["intervals"]["gap"] == [0, 1] and scores.q_a is None
    assert rivcot("score", file, "--dataset", "cvqa", "--split", "test") == 0
    assert "all 4 0.750 0.500 +0.250" in " ".join(capsys.readouterr().out.split())
    api.report(file, dataset="cvqa", split="test", out="report.html")
    assert "If one broke" in Path("report.html").read_text()
    with pytest.raises(api.InputError, match="no programs"):
        stored_pairs(records_of("cvqa", "test"), "cvqa")


def test_cvqas_synthetic_options_are_taken_out_of_the_question():
    save_picture("raw/1.png")
    asked = "How many stars? Select the correct answer:A:16  B:7  C:2  D:0"
    rows = [f"1.png,{asked},C,{asked},{letter},abs_counting_1\n" for letter in "DE"]
    Path("raw/C-VQA-Synthetic_questions.csv").write_text(HEADER + "".join(rows) + rows[0].replace("  D:0", ""))
    notices = skipped(api.build("cvqa", source="raw"), "test_synthetic")
    assert "E is not among" in notices["row-3"] and "not A: to D:" in notices["row-4"]
    original, supposed = records_of("cvqa", "test_synthetic")
    assert (original.question.parts, original.question.options) == (("How many stars?",), ("16", "7", "2", "0"))
    assert (original.solution.answers, supposed.solution.answers) == (("C",), ("D",))


def test_bingo_has_whole_replies_judged(judge_cache, capsys):
    truths = {"OCR/french/0.png": "\nA bakery.", "OCR/french/1.png": "A bank.", "t2i/dis/2.png": 7}
    for shade, path in enumerate(truths):
        save_picture(f"raw/Bingo_benchmark/{path}", shade)
    truths |= {"t2i/cor/2.png": "A namesake lies in another folder.", "t2i/dis/3.png": " "}
    rows = [{"path": f"/{path}", "question": "What is it?", "ground truth": truth} for path, truth in truths.items()]
    write_rows(Path("raw/Bingo_benchmark/annotation.jsonl"), rows)
    notices = skipped(api.build("bingo", source="raw"), "test")
    assert "cor/2.png is missing" in notices["line-4"] and "truth is empty" in notices["line-5"]

    def judge(request):
        case = json.loads(request["messages"][-1]["content"])
        return completion("Verdict: " + ("PASS" if case["reference"] in case["reasoning"] else "FAIL"))

    file = replies({"line-1": "Answer(s): A bakery.", "line-2": "<think>A bank.</think> A shop.", "line-3": "I see 7."})
    command = ("score", file, "--dataset", "bingo", "--split", "test")
    assert rivcot(*command) == 0 and "--judge" in capsys.readouterr().err
    with stand_in(judge) as url:
        scores = printed_json(capsys, *command, "--judge", "any", "--judge-url", url)
        assert rivcot(*command, "--judge", "any", "--judge-url", url) == 0
    assert scores["reasoning"] == pytest.approx(2 / 3)
    by_kind = [(own["group"], own["n"], own["reasoning"]) for own in scores["reasoning_by_kind"]]
    assert by_kind == [("OCR/french", 2, 0.5), ("t2i/dis", 1, 1)]
    assert "OCR/french 2 0.500 0.000 to 1.000" in " ".join(capsys.readouterr().out.split())


@pytest.mark.parametrize(
    ("kind", "file", "content", "cause"),
    [
        ("vcr", "other.txt", b"", r"no val\.jsonl"),
        ("vcr", "val.jsonl", b"{", "line 1: the line is not valid JSON"),
        ("cvqa", "other.txt", b"", "neither C-VQA-Real_questions"),
        ("cvqa", "C-VQA-Real_questions.csv", b"img_path,query,answer\n", "no column 'new query'"),
        ("cvqa", "C-VQA-Real_questions.csv", b"\xff\xfe", "not a CSV file in UTF-8"),
        ("bingo", "other.txt", b"", r"no annotation\.jsonl"),
        ("bingo", "annotation.jsonl", b'{"path": "/a/b/0.png", "question": "Why?"}', "it has no ground truth"),
    ],
)
def test_an_unusable_source_is_refused(kind, file, content, cause):
    Path("raw").mkdir()
    Path("raw", file).write_bytes(content)
    with pytest.raises(api.InputError, match=cause):
        api.build(kind, source="raw")
    assert not Path(kind).exists()
