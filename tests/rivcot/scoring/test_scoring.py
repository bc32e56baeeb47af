import json
from dataclasses import replace
from math import comb

import pytest

from dataset_scripts.solution import Solution
from modeling_rivcot.question import Question

from ...commands import python, rivcot, save_dataset
from ...stripes import RECORDS


@pytest.fixture
def score(stripes, tmp_path, capsys):
    def run(content, dataset=stripes, status=0):
        lines = content if isinstance(content, bytes) else "\n".join(map(json.dumps, content)).encode()
        (tmp_path / "rows.jsonl").write_bytes(lines)
        assert rivcot("score", tmp_path / "rows.jsonl", "--dataset", dataset, "--split", "train", "--json") == status
        printed = capsys.readouterr()
        return json.loads(printed.out or "null"), printed.err

    return run


def test_missing_repeated_unknown_and_unparsed_are_counted(score):
    result, warnings = score(
        [
            {"id": 0, "text": "The answer is (A)."},
            {"id": "1", "text": "Answer: A and B"},
            {"id": "1", "text": "Answer: B"},
            {"id": "2", "text": "I cannot help with that.", "answer": ["A"]},
            {"id": "stray", "text": "Answer: A"},
        ]
    )
    counts = {"n": 8, "exam_score": 1 / 8, "f1": 4 / 11, "unparsed": 1, "missing": 5, "repeated": 1, "unknown": 1}
    assert {key: result[key] for key in counts} == counts
    assert "count as wrong (5): 3, 4" in warnings and "Repeated" in warnings and "stray" in warnings


def test_boxes_come_from_the_row_or_else_its_text(score):
    rows = [
        {"id": "0", "text": "It [0.125, 0.125, 0.156, 0.156] and [5, 5, 9, 9]."},
        {"id": "1", "text": "It [64, 64, 80, 80].", "boxes": [list(RECORDS[1].solution.entities[0].box)]},
        {"id": "2", "text": "It [7, 7, 8, 8].", "boxes": [], "invalid_boxes": 1},
    ]
    result, _ = score(rows)
    assert (result["box_accuracy"], result["box_precision"], result["invalid_boxes"]) == (2 / 10, 2 / 4, 2)


def test_intervals_breakdowns_and_detection(score):
    def row(record, right):
        boxes = [list(entity.box) for entity in record.solution.entities[: 3 if right else 1]]
        return {"id": record.id, "text": "Answer: " + "AB"[(int(record.id) + (not right)) % 2], "boxes": boxes}

    result, _ = score([row(record, record.id not in "056") for record in RECORDS])
    assert (result["exam_score"], result["pictures"], result["chance"]) == (5 / 8, 7, 0.5)
    assert result["pass_chance"] == pytest.approx(
        sum(comb(40, k) * 5**k * 3 ** (40 - k) for k in range(35, 41)) / 8**40
    )
    assert all(low <= result[name] <= high for name, (low, high) in result["intervals"].items())
    groups = {name: [(g["group"], g["n"], g["exam_score"]) for g in own] for name, own in result["breakdowns"].items()}
    assert groups == {
        "kind": [("one right option", 8, 5 / 8)],
        "entities": [("0", 2, 1 / 2), ("1", 4, 3 / 4), ("3", 2, 1 / 2)],
        "box_size": [("under 0.3%", 6, 4 / 6), ("no box", 2, 1 / 2)],
    }
    detection = {name: (own["n"], own["accuracy"]) for name, own in result["detection"].items()}
    assert detection == {"all": (8, 8 / 10), "right": (5, 1), "wrong": (3, 2 / 4)}


def test_copies_of_a_question_about_one_picture_do_not_narrow_the_interval(score, tmp_path):
    widths = []
    for copies in (1, 20):
        records = [replace(record, id=f"{record.id}/{i}") for record in RECORDS for i in range(copies)]
        rows = [{"id": record.id, "text": "Answer: A"} for record in records]
        widths.append(score(rows, save_dataset(tmp_path / str(copies), train=records))[0]["intervals"]["exam_score"])
    assert widths[0] == widths[1]


def test_shuffled_options_are_mapped_back(score):
    assert score([{"id": "0", "text": "Answer: B", "options_order": "BA"}])[0]["exam_score"] == 1 / 8
    assert "options_order of row 0" in score([{"id": "0", "text": "B", "options_order": "AC"}], status=1)[1]


def test_free_answers(score, tmp_path):
    free = [replace(r, question=Question(("Which?",)), solution=Solution(("flat", "level"))) for r in RECORDS[:2]]
    dataset = save_dataset(tmp_path / "free", train=[*free, replace(RECORDS[2], solution=Solution(()))])
    result, _ = score([{"id": "0", "text": "Answer(s): Level."}, {"id": "1", "text": "Answer(s): up."}], dataset)
    assert (result["n"], result["exam_score"], result["unlabelled"]) == (2, 0.5, 1)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_files_as_people_save_them(score, encoding):
    text = '{"id": "0", "text": "Là\u2028Answer: A"}\r\n\r\n{"id": "1", "text": "B"}\r\n'
    assert score(text.encode(encoding))[0]["exam_score"] == 2 / 8


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        (b'{"id": "1", "te', "not valid JSON"),
        (b'{"id": "1"}', "`text`"),
        (b'{"text": "A"}', "`id`"),
        (b"[]", "not a JSON object"),
        (b'{"id": "1", "text": "", "format_version": 2}', "upgrade"),
    ],
)
def test_a_bad_line_is_named(score, line, cause):
    _, message = score(b'{"id": "0", "text": "A"}\n' + line, status=1)
    assert "line 2" in message and cause in message


@pytest.mark.slow
def test_help_and_score_do_not_import_torch(stripes, tmp_path):
    (tmp_path / "rows.jsonl").write_text('{"id": "0", "text": "A"}')
    script = """
import contextlib, sys
from rivcot.cli import main
with contextlib.suppress(SystemExit):
    main(["--help"])
assert main(["score", "rows.jsonl", "--dataset", sys.argv[1], "--split", "train"]) == 0
print("torch" in sys.modules)
"""
    printed = python("-c", script, stripes, cwd=tmp_path)
    assert "exam_score     0.125" in printed and printed.endswith("False\n")
