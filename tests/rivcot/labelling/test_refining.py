import json
import re
import shlex
from pathlib import Path
from urllib.parse import parse_qs, urlsplit
from xml.etree import ElementTree

import pytest
from datasets import load_dataset
from PIL import Image

from dataset_scripts.interleave import weave
from dataset_scripts.record import Record
from dataset_scripts.solution import Solution
from modeling_rivcot.question import Entity, Question

from ...commands import records_of, rivcot, save_dataset
from ...stripes import encoded, noise

ENTITIES = (Entity("car", (0.1, 0.1, 0.3, 0.3)), Entity('b"<us>', (0.5, 0.5, 0.9, 0.7)))
SOLVED = weave(Solution(("A",), 'A car passes the b"<us> and a cone.', ENTITIES))
ROWS = [
    Record(name, encoded(noise(200, 100)), Question(("Which?",), ("x", "y")), SOLVED).noting(confidences=[0.9, least])
    for name, least in (("sure", 0.8), ("../unsure", 0.1), ("between", 0.5))
]


@pytest.fixture(autouse=True)
def data(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    save_dataset(tmp_path / "data", train=ROWS, test=ROWS[:1])


def exported(tool, *more):
    assert rivcot("refine", "export", "data", "--format", tool, "--out", "sheets", *more) == 0
    return json.loads(Path("sheets", "annotations.json" if tool == "coco" else "tasks.json").read_text())


def imported(whole):
    Path("edits.json").write_text(json.dumps(whole))
    return rivcot("refine", "import", "edits.json", "--dataset", "data", "--out", "refined")


def conversation(index):
    messages = load_dataset("refined", "rivcot")["train"][index]["messages"]
    return "|".join(message["content"][0]["text"] for message in messages[1::2])


def test_coco_least_confident_first_and_back():
    whole = exported("coco")
    assert [image["row_id"] for image in whole["images"]] == ["../unsure", "between", "sure", "sure"]
    assert Image.open(Path("sheets/images", whole["images"][0]["file_name"])).size == (200, 100)
    assert whole["annotations"][0]["bbox"] == [20, 10, 40, 20]
    assert imported(whole) == 0 and records_of("refined") == ROWS

    whole["categories"] += [{"id": 7, "name": "ambulance"}, {"id": 8, "name": "cone"}]
    whole["annotations"][0]["category_id"] = 7
    whole["annotations"][1]["bbox"] = [0, 80, 20, 20]
    whole["annotations"][2] = {"image_id": 2, "category_id": 8, "bbox": [180, 0, 20, 10]}
    whole["annotations"].reverse()
    assert imported(whole) == 0
    assert conversation(1) == (
        'Reasoning: An ambulance [0.100, 0.100, 0.300, 0.300]| passes the b"<us> [0.000, 0.800, 0.100, 1.000]|'
        " and a cone.\nAnswer(s): A."
    )
    assert conversation(2).startswith(
        'Reasoning: A car passes the b"<us> [0.500, 0.500, 0.900, 0.700]| and a cone [0.900,'
    )
    assert [record.details["confidences"] for record in records_of("refined")] == [
        [0.9, 0.8],
        [None, None],
        [0.5, None],
    ]
    assert records_of("refined", "test") == ROWS[:1]


def test_label_studio():
    tasks = exported("label-studio", "--limit", 3)
    assert [label.get("value") for label in ElementTree.parse("sheets/config.xml").iter("Label")] == ['b"<us>', "car"]
    for task, cancelled in zip(tasks, (False, True, False), strict=True):
        task["annotations"] = [
            {"result": [] if cancelled else task["predictions"][0]["result"], "was_cancelled": cancelled}
        ]
        task["data"]["image"] = "/data/upload/3/9f2c-" + task["data"]["image"].rpartition("/")[2]
    tasks[0]["annotations"][0]["result"][0]["value"].update(x=30, y=10, width=10, height=40, rotation=90)
    tasks[0]["annotations"][0]["result"][1]["value"].update(width=10)
    assert imported(tasks) == 0
    sure, unsure, between = records_of("refined")
    assert [entity.box for entity in unsure.solution.entities] == [ENTITIES[0].box, (0.5, 0.5, 0.6, 0.7)]
    assert between == ROWS[2] and sure == ROWS[0].noting(refined_in="Label Studio")


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda whole: whole["images"][0].update(file_name="other.jpg"), "no row of this dataset"),
        (lambda whole: whole["images"][0].update(file_name=whole["images"][1]["file_name"]), "twice"),
        (lambda whole: whole["annotations"][0].update(bbox=[900, 0, 5, 5]), "outside"),
        (lambda whole: whole["annotations"][0].update(category_id=99), "category"),
        (lambda whole: whole.pop("images"), "no images"),
        (lambda _: [{"image": "a.jpg", "label": []}], "JSON-MIN"),
        (lambda _: [{"data": {"image": "a.jpg"}}], "no annotated picture"),
    ],
)
def test_a_file_that_does_not_fit_is_refused(change, cause, capsys):
    changed = change(whole := exported("coco"))
    assert imported(changed if cause.startswith(("JSON", "no ann")) else whole) == 1
    assert cause in capsys.readouterr().err and not Path("refined").exists()


@pytest.mark.parametrize("out", ["sheets", "my work/für R&D #1+2"])
def test_label_studios_steps_serve_every_tasks_picture(out, capsys):
    assert rivcot("refine", "export", "data", "--format", "label-studio", "--out", out) == 0
    steps = Path(out, "steps.txt").read_text()
    assert steps in capsys.readouterr().err
    *assignments, _ = shlex.split(re.search(r"(?m)^ +(LABEL_STUDIO.*)", steps)[1])
    environment = dict(assignment.split("=", 1) for assignment in assignments)
    root = Path(environment["LABEL_STUDIO_LOCAL_FILES_DOCUMENT_ROOT"])
    storage = Path(re.search(r"Local Files, with the path (.*)", steps)[1])
    assert environment["LABEL_STUDIO_LOCAL_FILES_SERVING_ENABLED"] == "true"
    assert root.is_absolute() and root in storage.parents and Path(re.search(r"paste (.*)", steps)[1]).is_file()
    tasks = json.loads(Path(re.search(r"Import (.*)", steps)[1]).read_text())
    served = {root / parse_qs(urlsplit(task["data"]["image"]).query)["d"][0] for task in tasks}
    assert served == set(storage.iterdir()) and len(served) == 4


def test_a_box_that_cvat_has_rotated(capsys):
    case = Path(__file__).with_name("cvat_rotated_box")
    assert rivcot("build", "table", case / "questions.jsonl", "--boxes", "pixel-xyxy", "--out", "out") == 0
    assert rivcot("refine", "import", case / "edited.json", "--dataset", "out", "--out", "refined") == 0
    assert records_of("refined")[0].solution.entities[0].box == (0.475, 0.25, 0.525, 0.75)
    assert "; 1 boxes moved" in capsys.readouterr().out


@pytest.mark.parametrize("degrees", [30, 90, -45, 180, 247.5, 360])
@pytest.mark.parametrize("tool", ["coco", "label-studio"])
@pytest.mark.slow
def test_a_rotated_box_becomes_the_box_around_what_the_tool_shows(tool, degrees):
    x, y, w, h = 80, 40, 30, 12
    shown = Image.new("1", (2000, 1000))
    shown.paste(1, (10 * x, 10 * y, 10 * (x + w), 10 * (y + h)))
    pivot = (10 * x + 5 * w, 10 * y + 5 * h) if tool == "coco" else (10 * x, 10 * y)
    left, top, right, bottom = shown.rotate(-degrees, center=pivot).getbbox()
    whole = exported(tool)
    if tool == "coco":
        whole["annotations"][0].update(bbox=[x, y, w, h], attributes={"rotation": str(degrees), "occluded": False})
    else:
        whole[0]["annotations"] = whole[0]["predictions"]
        whole[0]["annotations"][0]["result"][0]["value"].update(x=x / 2, y=y, width=w / 2, height=h, rotation=degrees)
    assert imported(whole) == 0
    box = records_of("refined")[1].solution.entities[0].box
    assert box == pytest.approx((left / 2000, top / 1000, right / 2000, bottom / 1000), abs=0.002)


def test_a_rotated_box_is_clipped_after_it_is_turned():
    whole = exported("coco")
    whole["annotations"][0].update(bbox=[-20, 45, 60, 10], attributes={"rotation": 90})
    assert imported(whole) == 0
    assert records_of("refined")[1].solution.entities[0].box == pytest.approx((0.025, 0.2, 0.075, 0.8))


def test_a_rotation_that_cannot_be_followed_is_refused(capsys):
    whole = exported("coco")
    for rotation in ("left", float("nan")):
        whole["annotations"][0]["attributes"] = {"rotation": rotation}
        assert imported(whole) == 1 and "its rotation" in capsys.readouterr().err
    task = exported("label-studio")[0]
    region = task["predictions"][0]["result"][0]
    region["value"]["rotation"] = 30
    del region["original_width"]
    assert imported([{**task, "annotations": [{"result": [region]}]}]) == 1
    assert "original_width" in capsys.readouterr().err


def test_a_box_added_to_a_row_without_any_comes_before_the_answer():
    asked = Question(("What stands there?",), ("A cone", "A bin"))
    row = Record("bare", encoded(noise(200, 100)), asked, Solution(("A",), "A cone stands there."))
    save_dataset(Path("bare"), train=[row])
    assert rivcot("refine", "export", "bare", "--format", "coco", "--out", "sheets") == 0
    whole = json.loads(Path("sheets/annotations.json").read_text())
    whole["categories"] = [{"id": 1, "name": "cone"}]
    whole["annotations"] = [{"image_id": 1, "category_id": 1, "bbox": [0, 0, 20, 20]}]
    Path("edits.json").write_text(json.dumps(whole))
    assert rivcot("refine", "import", "edits.json", "--dataset", "bare", "--out", "refined") == 0
    assert conversation(0).startswith("Reasoning: I look at this part [0.000, 0.000, 0.100, 0.200]|. A cone stands")
