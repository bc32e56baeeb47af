"""Replies and prediction files of kinds that are easily misread, each built and scored as a user would."""

import json
from dataclasses import replace

import pytest

import rivcot as package
from dataset_scripts.solution import Solution
from modeling_rivcot.question import Question
from rivcot.scoring.replies import parse_answer

from ...commands import ROOT, read_rows, records_of, rivcot, save_dataset, write_rows
from ...servers import completion, stand_in
from ...stripes import RECORDS

CASES = ROOT / "tests" / "cases"


@pytest.fixture
def built(tmp_path):
    def split(case, table="questions.json", **keywords):
        package.build("table", CASES / case / table, out=tmp_path / "data", **keywords)
        return {"dataset": tmp_path / "data", "split": "test"}

    return split


@pytest.fixture
def scored(tmp_path):
    """Of one reply to one free question."""

    def scores(text, gold, **keywords):
        record = replace(RECORDS[0], question=Question(("What does it say?",)), solution=Solution((gold,)))
        data = save_dataset(tmp_path / f"data-{len(list(tmp_path.iterdir()))}", train=[record])
        rows = write_rows(tmp_path / "rows.jsonl", [{"id": "0", "text": text}])
        return package.score(rows, dataset=data, split="train", **keywords)

    return scores


@pytest.mark.parametrize("case", ["letter-then-symbol", "stated-letter-lost"])
def test_a_stated_letter_is_read(built, case):
    assert package.score(CASES / case / "replies.jsonl", **built(case)).exam_score == 1


@pytest.mark.parametrize(
    "case", ["answer-described-not-given", "courtesy-yes", "step-number-as-answer", "segment-name-as-letters"]
)
def test_a_reply_is_read_rightly_or_not_at_all(built, case):
    records = records_of(built(case)["dataset"], "test")
    for record, row in zip(records, read_rows(CASES / case / "replies.jsonl"), strict=True):
        assert parse_answer(row["text"], record.question) in (None, *record.solution.answers)


def test_an_answer_of_several_values_is_one_answer(built):
    split = built(case := "answer-of-several-values", "charts.json")
    assert [package.score(CASES / case / f"{name}.jsonl", **split).exam_score for name in ("whole", "half")] == [1, 0.5]


@pytest.mark.parametrize(
    "file",
    [
        "predictions-in-row-order/generated.jsonl",
        *(f"predictions-other-nesting/{name}" for name in ("by-split.json", "by-task.json", "pred-ans.jsonl")),
    ],
)
def test_other_shapes_of_predictions(built, file):
    assert package.score(CASES / file, **built(file.partition("/")[0], answers="letters")).exam_score == 2 / 3


def test_rows_without_ids_must_bear_their_order_out(built, tmp_path):
    split, rows = (
        built(case := "predictions-in-row-order", answers="letters"),
        read_rows(CASES / case / "generated.jsonl"),
    )
    for changed, cause in ((rows[::-1], "another question's"), (rows[:2], "2 rows"), ([{"text": "A"}] * 3, "nothing")):
        with pytest.raises(package.InputError, match=cause):
            package.score(write_rows(tmp_path / "rows.jsonl", changed), **split)


def test_a_field_is_named_by_its_path(stripes, tmp_path):
    rows = [{"id": r.id, "text": "Which?", "prediction": "C", "out": [{"said": "A"}]} for r in RECORDS]
    split, file = {"dataset": stripes, "split": "train"}, write_rows(tmp_path / "rows.jsonl", rows)
    with pytest.raises(package.InputError, match="--column text=prediction"):
        package.score(file, **split)
    assert package.score(file, column={"text": "out.0.said"}, **split).exam_score == 0.5


@pytest.mark.parametrize(
    "answer", ["1. Mai 2020", "Closed since March", "Yes, twice", "(14)", "Stop. Give way", "a\nb"]
)
def test_a_trained_ending_is_the_answer_whole_whatever_the_gold_is(scored, answer):
    text = f"It is plain.\nAnswer(s): {answer}."
    assert parse_answer(text, Question(("What?",))) == answer and scored(text, answer).exam_score == 1
    assert scored(text, answer.split()[0].strip("(.,)")).exam_score == 0


@pytest.mark.parametrize(("reply", "gold"), [("5", ".5"), ('12"', "12'")])
def test_a_mark_that_changes_the_value_counts(scored, reply, gold):
    wrong, right = (scored(f"Answer(s): {own}.", gold) for own in (reply, gold))
    assert (wrong.exam_score, wrong.holds_answer, right.exam_score, right.holds_answer) == (0, 0, 1, 1)


def test_anls_keeps_a_similarity_of_one_half(scored):
    assert scored("30", "50").anls == 0.5


@pytest.mark.usefixtures("judge_cache")
def test_a_judge_reads_an_unparsed_reply_and_never_sees_the_gold(scored):
    reply, requests = "Yes, I can read it. The plate says KX 41.", []
    with stand_in(lambda request: requests.append(request) or completion(json.dumps({"answer": "KX 41"}))) as url:
        right, wrong = (scored(reply, gold, judge="m", judge_url=url) for gold in ("KX 41", "ZZ 99"))
    assert (right.exam_score, wrong.exam_score, right.unparsed, right.read_by_judge) == (1, 0, 0, 1)
    assert len(requests) == 1 and "ZZ 99" not in str(requests) and scored(reply, "KX 41").unparsed == 1


def test_predictions_know_their_questions_and_their_model(stock, stripes, tmp_path, capsys):
    out = tmp_path / "rows.jsonl"
    predict = ["predict", stripes, "--split", "train", "--max-new-tokens", 1, "--out", out, "--model"]
    assert rivcot(*predict, stock()) == 0
    written = out.read_bytes()
    assert rivcot(*predict, stock("idefics3")) == 1 and out.read_bytes() == written
    assert "other settings (model" in capsys.readouterr().err
    other = save_dataset(tmp_path / "other", train=[replace(r, image=RECORDS[7].image) for r in RECORDS])
    with pytest.raises(package.InputError, match="answers other questions"):
        package.score(out, dataset=other, split="train")
    corrected = save_dataset(tmp_path / "corrected", train=[replace(r, solution=Solution(("B",))) for r in RECORDS])
    assert package.score(out, dataset=corrected, split="train").n == 8

    for family, code in (("llava_onevision", 0), ("idefics3", 1)):
        assert rivcot("export", "model", "--model", stock(family), "--out", tmp_path / family) == 0
        results = ["--predictions", out, "--dataset", stripes, "--split", "train", "--dry-run"]
        assert rivcot("push", tmp_path / family, "me/x", *results) == code
    assert "predicted by another model" in capsys.readouterr().err


@pytest.mark.parametrize("header", ["custom_id", "question"])
def test_a_table_without_a_usual_id_loses_no_row(tmp_path, header):
    rows = [
        replace(RECORDS[n % 8], id=str(n + 1), question=Question((f"Is it {n + 1}?",), ("x", "y"))) for n in range(60)
    ]
    data, file = save_dataset(tmp_path / "data", train=rows), tmp_path / "rows.csv"
    cells = [(own.id if header == "custom_id" else own.question.parts[0], own.solution.answers[0]) for own in rows]
    file.write_text(f"My run\n{header},prediction\n" + "".join(f"{a},{b}\n" for a, b in cells))
    assert package.score(file, dataset=data, split="train").exam_score == 1
    write_rows(file := tmp_path / "rows.jsonl", [{"index": n, "prediction": ["A", "B"]} for n in range(60)])
    with pytest.raises(package.InputError, match="counts its rows from 0, and the split's ids count from 1"):
        package.score(file, dataset=data, split="train")
