"""The script that makes `receipts`, on files in SROIE's layout."""

import json

from PIL import Image

from recipes import receipts

from .commands import records_of, rivcot

LINES = [("SUB TOTAL", 10, 100), ("9.00", 300, 100), ("TOTAL, RM", 10, 200), ("9.00", 300, 200), ("01/02/18", 10, 300)]


def test_receipts_builds_with_and_without_its_boxes(tmp_path, monkeypatch):
    for folder in ("img", "box", "key"):
        (tmp_path / folder).mkdir()
    for scan in ("000", "001"):
        Image.new("RGB", (800, 3200)).save(tmp_path / "img" / f"{scan}.jpg")
        (tmp_path / "key" / f"{scan}.json").write_text(json.dumps({"total": "RM 9.00", "date": "01/02/18"}))
        rows = [f"{x},{y},{x + 90},{y},{x + 90},{y + 20},{x},{y + 20},{text}\n" for text, x, y in LINES]
        (tmp_path / "box" / f"{scan}.csv").write_text("".join(rows))
    monkeypatch.setattr(receipts, "SPLITS", {"train": "000"})
    monkeypatch.setattr("sys.argv", ["receipts.py", str(tmp_path), str(out := tmp_path / "scans")])
    receipts.main()
    assert rivcot("build", "table", out / "questions.csv", "--out", tmp_path / "plain") == 0
    assert rivcot("build", "table", out / "boxed.jsonl", "--boxes", "pixel-xyxy", "--out", tmp_path / "boxed") == 0
    total, date = records_of(tmp_path / "plain")
    assert (total.id, total.solution.answers, date.solution.answers) == ("000-total", ("9.00",), ("01/02/18",))
    assert records_of(tmp_path / "boxed")[0].solution.entities[0].box == (5 / 400, 100 / 1600, 195 / 400, 110 / 1600)
