"""The report, in Chromium."""

from dataclasses import replace

import pytest

from modeling_rivcot.question import Entity, Question

from ...commands import read_rows, rivcot, save_dataset, write_rows
from ...stripes import RECORDS, encoded, noise

MARKUP = '</template></script><img src=x onerror="alert(1)"><b>{{ 7 * 7 }}</b> &amp; $x$'


@pytest.fixture
def report(page, tmp_path):
    def show(dataset, *files):
        assert rivcot("report", *files, "--dataset", dataset, "--split", "train", "--out", tmp_path / "r.html") == 0
        page.goto((tmp_path / "r.html").as_uri())

    yield show
    assert not page.faults


def shown(page):
    return "".join(page.locator("article .id").all_inner_texts())


def test_two_runs_side_by_side_with_filters(report, page, overfit, stripes, tmp_path):
    learnt = tmp_path / "learnt.jsonl"
    assert rivcot("predict", stripes, "--split", "train", "--model", overfit, "--out", learnt) == 0
    rows = [{"id": row["id"], "text": row["text"]} for row in read_rows(learnt)]
    rows[1]["text"] = "A Zebra [0.7, 0.7, 0.9, 0.9] stands there. Answer: A"
    rows[2]["text"] = "Answer: A"
    report(stripes, write_rows(tmp_path / "theirs.jsonl", rows[:7]), learnt)
    assert page.locator(".headline strong").all_inner_texts() == ["0.750", "1.000", "+0.250"]
    assert page.locator("figure").count() == 5 and "1 missing" in page.inner_text(".headline.run-0")

    card = page.locator("article").nth(4)
    left, right = (card.locator("section").nth(i) for i in (0, 1))
    assert left.bounding_box()["y"] == right.bounding_box()["y"]
    kinds = right.locator(".rv-written, .rv-crops").evaluate_all("parts => parts.map(part => part.className)")
    assert kinds == ["rv-written", "rv-crops"] * 3 and left.get_by_text("around the box").count() == 3
    scene, gold = right.locator(".rv-scene img").bounding_box(), right.locator(".rv-gold").first.bounding_box()
    place = [(gold["x"] - scene["x"]) / scene["width"], (gold["y"] - scene["y"]) / scene["height"]]
    assert place == pytest.approx(RECORDS[4].solution.entities[0].box[:2], abs=0.005)
    page.wait_for_function("() => [...document.images].every(image => image.naturalWidth > 0)")

    for outcome, run, ids in (("wrong", "", "17"), ("wrong", "1", ""), ("missed", "0", "12"), ("differ", "", "17")):
        page.select_option("#outcome", outcome), page.select_option("#run", run)
        assert shown(page) == ids
    page.fill("#search", "a  zebra")
    assert shown(page) == "1"
    page.set_viewport_size({"width": 360, "height": 700})
    assert page.evaluate("document.documentElement.scrollWidth") <= 360


def test_markup_shows_as_text_and_a_bad_picture_costs_only_itself(report, page, tmp_path):
    solution = replace(RECORDS[0].solution, explanation=MARKUP, entities=(Entity(MARKUP, (0, 0, 1, 1)),))
    record = replace(RECORDS[0], id=MARKUP, kind=MARKUP, question=Question((MARKUP,), (MARKUP, "x")), solution=solution)
    dataset = save_dataset(tmp_path / "data", train=[record, replace(RECORDS[6], image=b"broken")])
    row = {"id": MARKUP, "text": MARKUP, "error": MARKUP, "stop_reason": MARKUP, "crops": MARKUP}
    write_rows(tmp_path / "rows.jsonl", [row, {"id": "6", "text": "\ud800 [9, 9, 9, 9]"}])
    report(dataset, f"<b>run</b>={tmp_path / 'rows.jsonl'}")
    for selector in ("h3", "li", ".rv-text", ".id"):
        assert MARKUP in page.locator(f"article {selector}").first.inner_text()
    assert page.locator("b, img[src=x]").count() == 0 and page.inner_text("h2.name") == "<b>run</b>"
    assert page.get_attribute(".rv-gold", "title") == f"gold: {MARKUP}"
    assert "corrupt" in page.locator("article").nth(1).inner_text()


def test_a_thousand_questions_are_shown_a_page_at_a_time(report, page, tmp_path):
    pictures = [encoded(noise(32, 32, seed)) for seed in range(10)]
    records = [replace(RECORDS[6], id=f"q{i}", image=pictures[i % 10]) for i in range(1000)]
    rows = write_rows(tmp_path / "rows.jsonl", [{"id": record.id, "text": "A"} for record in records])
    report(save_dataset(tmp_path / "data", train=records), rows)
    assert (tmp_path / "r.html").read_text().count("data:image") == 10
    page.click("#next")
    assert shown(page) == "".join(f"q{i}" for i in range(20, 40)) and "of 1000" in page.inner_text("#count")
    page.fill("#search", "q999")
    assert shown(page) == "q999" and page.is_disabled("#next")
