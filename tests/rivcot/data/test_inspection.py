from dataclasses import replace

import pytest
from playwright.sync_api import expect

from dataset_scripts.solution import Passage, Solution
from dataset_scripts.sources.scenes import scene_record
from modeling_rivcot.pictures import load_picture, shrunk
from modeling_rivcot.question import Entity, Question

from ...commands import printed_json, records_of, rivcot, save_dataset
from ...stripes import RECORDS, encoded
from ..reporting.test_report import MARKUP


@pytest.fixture(scope="module")
def flawed(tmp_path_factory):
    scenes = [scene_record(0, "train", index) for index in range(4)]
    train = [
        replace(scenes[n % 3], id=f"t{n}", question=Question(("Q",), ("x", "y")), solution=Solution(("B",)))
        for n in range(16)
    ]
    smaller = encoded(shrunk(load_picture(scenes[1].image), 300), "JPEG", quality=50)
    tiny = replace(scenes[3].solution, entities=(Entity(MARKUP, (0.5, 0.5, 0.505, 0.6)),), steps=())
    test = [
        scenes[0],
        replace(scenes[1], image=smaller),
        replace(scenes[3], solution=tiny),
        replace(scenes[2], image=b"x"),
    ]
    return save_dataset(tmp_path_factory.mktemp("data") / "flawed", train=train, test=test)


def test_statistics_and_no_false_warning(tmp_path, capsys):
    result = printed_json(capsys, "inspect", save_dataset(tmp_path / "data", train=RECORDS))
    assert (result["questions"], result["pictures"], result["mean_entities"], result["warnings"]) == (
        {"train": 8},
        7,
        1.25,
        [],
    )
    counts = result["distributions"]
    assert (counts["entities_of_a_question"], counts["commonest_labels"]) == ({"0": 2, "1": 4, "3": 2}, {"mark": 10})
    assert (counts["options"], counts["picture_covered_by_a_box"]["under 0.1%"]) == ({"2": 8}, 10)


def test_warnings(flawed, capsys):
    warnings = {warning["kind"]: warning for warning in printed_json(capsys, "inspect", flawed)["warnings"]}
    assert "B is 100%" in warnings.pop("answer_letters")["message"]
    assert {kind: [id_ for _, id_ in own["rows"]] for kind, own in warnings.items()} == {
        "same_picture": ["train-0"],
        "similar_picture": ["train-1"],
        "small_boxes": ["train-3"],
        "unreadable": ["train-2"],
    }


def test_the_gallery(flawed, page, tmp_path, capsys):
    assert rivcot("inspect", flawed, "--out", tmp_path / "g.html", "--limit", 10) == 0
    assert capsys.readouterr().out.count("Warning: ") == 5
    page.goto((tmp_path / "g.html").as_uri())
    assert page.locator("article").count() == 10 and MARKUP in page.inner_text(".plots")
    page.select_option("#outcome", "same_picture")
    assert page.locator("article .id").all_inner_texts() == ["train-0"] and page.locator(".rv-crops img").count() == 1
    page.select_option("#outcome", "small_boxes")
    assert MARKUP in page.inner_text("article") and not page.faults


def test_the_gallery_numbers_its_boxes(page, tmp_path):
    boxes = {"cat": (0.1, 0.1, 0.2, 0.2), "unsaid": (0.4, 0.4, 0.5, 0.5), "dog": (0.7, 0.7, 0.8, 0.8)}
    steps = (Passage("A dog", 2), Passage(" and a cat", 0), Passage("."))
    solution = Solution(("A",), "A dog and a cat.", tuple(Entity(*own) for own in boxes.items()), steps)
    dataset = save_dataset(tmp_path / "data", train=[replace(RECORDS[0], solution=solution)])
    assert rivcot("inspect", dataset, "--out", tmp_path / "g.html") == 0
    page.goto((tmp_path / "g.html").as_uri())
    assert "1: dog · 2: cat · 3: unsaid" in page.inner_text("article")
    scene = page.locator(".rv-scene").bounding_box()
    places = {
        number.inner_text(): round((number.bounding_box()["x"] - scene["x"]) / scene["width"], 1)
        for number in page.locator(".rv-scene .number").all()
    }
    assert places == {"1": 0.7, "2": 0.1, "3": 0.4}
    assert [text[:5] for text in page.locator(".rv-written").all_inner_texts()] == ["1[0.7", "2[0.1"]


def test_the_gallery_says_which_box_is_bad(page, tmp_path):
    boxes = {"good": (0.1, 0.1, 0.3, 0.3), "speck": (0.4, 0.4, 0.401, 0.5), "all": (0, 0, 1, 1)}
    solution = Solution(("A",), "It is so.", tuple(Entity(*own) for own in boxes.items()))
    dataset = save_dataset(tmp_path / "data", train=[replace(RECORDS[0], solution=solution)])
    assert rivcot("inspect", dataset, "--out", tmp_path / "g.html") == 0
    page.goto((tmp_path / "g.html").as_uri())
    assert page.locator("article .wrong").all_inner_texts() == [
        "· box 2 is too small",
        "· box 3 covers the whole picture",
    ]


@pytest.mark.parametrize("limit", [5, 1000])
@pytest.mark.slow
def test_each_warning_links_to_its_rows(flawed, page, tmp_path, limit):
    train, test = records_of(flawed), records_of(flawed, "test")
    train += [replace(record, id=f"again {record.id}") for record in train]  # so that test is on the second page
    dataset = save_dataset(tmp_path / "data", train=train, test=[*test[:3], replace(test[3], id=MARKUP)])
    assert rivcot("inspect", dataset, "--out", tmp_path / "g.html", "--limit", limit) == 0
    page.goto((tmp_path / "g.html").as_uri())
    warnings = page.locator(".warning").all()
    for warning, id_ in zip(warnings, ["train-0", "train-1", "t0", "train-3", MARKUP], strict=True):
        page.fill("#search", "hides every row")
        warning.get_by_role("link", name=id_, exact=True).click()
        assert page.inner_text(".linked .id") == id_
        expect(page.locator(".linked .id")).to_be_in_viewport()
    assert ("adds the other 31" in warnings[2].inner_text()) == (limit == 5)
    page.reload()
    assert page.inner_text(".linked .id") == MARKUP and not page.faults
