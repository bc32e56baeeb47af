"""The report, in Chromium."""

import io
from dataclasses import replace

import pytest
from PIL import Image

from modeling_rivcot.question import Entity, Question

from ...commands import printed_json, read_rows, records_of, rivcot, save_dataset, write_rows
from ...stripes import RECORDS, encoded, noise

pytestmark = pytest.mark.slow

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


def counted(page, outcome):
    """The total that the page states under a filter, which must be what its pages show."""
    page.select_option("#outcome", outcome)
    stated, cards = page.inner_text("#count"), page.locator("article:not(.partner)").count()
    while page.is_enabled("#next"):
        page.click("#next")
        cards += page.locator("article:not(.partner)").count()
        assert page.locator(".original").count() == page.locator(".edited").count()
    total = 0 if stated == "No match" else int(stated.split()[2])
    assert cards == total * (2 if stated.endswith("pairs") else 1)
    return total


def test_filters_count_what_the_scores_count_on_pairs(report, page, pairs, tmp_path, capsys):
    records = [*records_of(pairs), RECORDS[6]]  # a question that is of no pair must not vanish
    rows = []
    for index, record in enumerate(records):
        right = record.solution.answers[0]
        letter = next(x for x in record.question.letters if x != right) if index % 7 in (1, 2, 3, 6) else right
        rows.append({"id": record.id, "text": "Hm." if index in (4, 21, 30) else f"Answer: {letter}"})
    file = write_rows(tmp_path / "rows.jsonl", rows[:9] + rows[11:])
    dataset = save_dataset(tmp_path / "data", train=records)
    scores = printed_json(capsys, "score", file, "--dataset", dataset, "--split", "train")
    report(dataset, file)

    right = round(scores["exam_score"] * 49)
    assert [counted(page, outcome) for outcome in ("", "right", "wrong")] == [49, right, 49 - right]
    assert counted(page, "unparsed") == scores["unparsed"] == 3 and counted(page, "missing") == scores["missing"] == 2
    assert page.locator("article:not(.partner) .id").all_inner_texts() == [records[9].id, records[10].id]
    assert page.locator(".partner .id").all_inner_texts() == [records[8].id, records[11].id]
    both, original, edit, neither = (counted(page, f"pair-{own}") for own in ("both", "original", "edit", "neither"))
    gap = scores["counterfactual"]
    assert both + original + edit + neither == gap["pairs"] < 22 and min(both, original, edit, neither) > 0
    assert [both / gap["pairs"], (original - edit) / gap["pairs"]] == pytest.approx([gap["both"], gap["gap"]])


@pytest.mark.parametrize("width", [1280, 360])
def test_a_filter_goes_back_to_the_first_question(report, page, stripes, tmp_path, width):
    page.set_viewport_size({"width": width, "height": 600})
    report(stripes, write_rows(tmp_path / "rows.jsonl", [{"id": r.id, "text": "Answer: A"} for r in RECORDS]))
    for change in (lambda: page.select_option("#outcome", "wrong"), lambda: page.fill("#search", "which")):
        page.evaluate("scrollTo(0, document.body.scrollHeight)")
        change()
        filters, first = page.locator("#filters").bounding_box(), page.locator("article").first.bounding_box()
        assert first["y"] == pytest.approx(filters["y"] + filters["height"], abs=2)


def test_a_gold_box_shows_under_an_exact_predicted_one(report, page, tmp_path):
    solution = replace(RECORDS[0].solution, entities=(Entity("mark", (0.2, 0.2, 0.6, 0.6)),))
    record = replace(RECORDS[0], image=encoded(Image.new("RGB", (200, 200), "white")), solution=solution)
    rows = write_rows(tmp_path / "rows.jsonl", [{"id": record.id, "text": "It [0.2, 0.2, 0.6, 0.6]. Answer: A"}])
    report(save_dataset(tmp_path / "data", train=[record]), rows)
    scene = Image.open(io.BytesIO(page.locator(".rv-scene").screenshot())).convert("RGB")
    pixels = {colour: count for count, colour in scene.getcolors(2**20)}
    assert min(pixels.get((0xFF, 0xD4, 0x00), 0), pixels.get((0xD6, 0x11, 0x7F), 0)) > 500


def test_filters_by_run_and_kind_outlast_a_reload_and_a_picture_enlarges(report, page, tmp_path):
    records = [replace(record, kind=("even", "odd")[n % 2]) for n, record in enumerate(RECORDS[:4])]
    runs = [
        write_rows(tmp_path / f"{name}.jsonl", [{"id": r.id, "text": "A zebra" * (r.id in ids)} for r in records])
        for name, ids in (("one", "012"), ("two", "3"))
    ]
    report(save_dataset(tmp_path / "data", train=records), *runs)
    page.fill("#search", "zebra"), page.select_option("#run", "0")
    assert shown(page) == "012"
    page.select_option("#kind", "odd"), page.reload()
    assert shown(page) == "1" and page.input_value("#search") == "zebra"
    scene = page.locator(".rv-scene").first
    small = scene.bounding_box()["width"]
    scene.click()
    assert scene.bounding_box()["width"] > 1.3 * small
