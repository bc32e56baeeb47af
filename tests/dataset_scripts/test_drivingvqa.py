import json
import shutil

import huggingface_hub
import pytest
from datasets import load_dataset
from PIL import Image, ImageOps

from dataset_scripts.reader import open_split
from modeling_rivcot.limits import InputError
from modeling_rivcot.pictures import cut, load_picture
from tests.dataset_scripts.raw import build_drivingvqa

from ..commands import SHARED, read_rows, rivcot
from ..stripes import noise
from .raw import item, write_source


def records(folder, split="train"):
    return list(open_split(str(folder), split).records())


def built(tmp_path, **changes):
    facts = build_drivingvqa(write_source(tmp_path / "raw", train={"1": item(**changes)}), tmp_path / "out")
    return records(tmp_path / "out")[0], [notice.reason for notice in facts.splits["train"].notices]


def test_both_configs_load_by_name(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_source(tmp_path / "raw", train={"0017": item()}, test={"2": item(img_filename="a.jpg")})
    assert rivcot("build", "drivingvqa", "--source", "raw") == 0
    plain, chats = load_dataset("drivingvqa"), load_dataset("drivingvqa", "rivcot")
    row = plain["train"][0]
    assert (row["id"], row["options"], row["answers"], row["image"].size) == ("0017", ["70", "No"], ["A"], (200, 100))
    assert row["entities"] == [{"label": "sign", "box": [0.1, 0.1, 0.2, 0.2]}]
    assert "motorcycle in France" in row["context"]
    assert chats["test"][0]["messages"][1:] == [
        {
            "role": "assistant",
            "content": [{"type": "text", "text": "Reasoning: The sign [0.100, 0.100, 0.200, 0.200]"}],
        },
        {"role": "user", "content": [{"type": "image"}]},
        {"role": "assistant", "content": [{"type": "text", "text": " allows it.\nAnswer(s): A."}]},
    ]
    assert chats["test"][0]["images"][1].tobytes() == row["image"].crop((10, 5, 50, 25)).tobytes()
    assert next(iter(load_dataset("drivingvqa", streaming=True)["test"]))["id"] == "2"
    assert huggingface_hub.DatasetCard.load("drivingvqa/README.md").data.license is None


def test_mentions_are_matched_by_coordinates(tmp_path):
    record, repairs = built(
        tmp_path,
        questions=["At 50?", "At 70?"],
        possible_answers={"A": "Yes", "B": "No", "C": "Yes", "D": "No"},
        true_answers=["C", "A", "B"],
        relevant_entities=[
            {"car": [0, 0, 20, 10]},
            {"car": [180.25, 50, 40, 10]},
            {"far": [300, 0, 9, 9]},
            {"x": [5, 5, 90, 9]},
        ],
        interleaved_explanation="**Vans** [**180.3**, **50**, **40**, **10**] "
        "pass a **car** [0, 0, 20, 10], a bus [9, 9, 1, 1].",
    )
    assert [(step.text, step.entity) for step in record.solution.steps] == [
        ("Vans", 1),
        (" pass a car", 0),
        (", a bus.", None),
    ]
    assert record.solution.entities[1].box == (0.90125, 0.5, 1.0, 0.6)
    assert (record.question.letter_groups, record.solution.answers) == (["AB", "CD"], ("A", "B", "C"))
    for repair, words in zip(repairs, ("clipped", "outside", "matched no entity", "not mentioned"), strict=True):
        assert words in repair


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ({"has_multiple_questions": True}, "kept as one"),
        ({"questions": ["One?", "Two?"], "possible_answers": dict.fromkeys("ABCD", "x")}, "no right option"),
        ({"relevant_entities": [{"x": [9, 9, 0, 0]}], "interleaved_explanation": "It [9, 9, 0, 0]."}, "no area"),
    ],
)
def test_likely_mistakes_are_kept_and_reported(tmp_path, changes, words):
    [notice] = built(tmp_path, **changes)[1]
    assert words in notice


def test_an_item_without_entities(tmp_path):
    record, repairs = built(tmp_path, questions=["May I?"], relevant_entities=[], interleaved_explanation=None)
    assert ([step.text for step in record.solution.steps], repairs) == (["The sign allows it."], [])


@pytest.mark.parametrize("orientation", [5, 6, 7, 8])
@pytest.mark.parametrize("drawn_upright", [True, False])
def test_boxes_agree_with_a_turned_photo(tmp_path, orientation, drawn_upright):
    stored, exif = Image.new("RGB", (200, 100)), Image.Exif()
    stored.paste("red", (20, 10, 60, 30))
    exif[0x0112] = orientation
    (tmp_path / "raw").mkdir()
    stored.save(tmp_path / "raw" / "phone.png", exif=exif)
    frame = ImageOps.exif_transpose(Image.open(tmp_path / "raw" / "phone.png")) if drawn_upright else stored
    x1, y1, x2, y2 = frame.getbbox()
    entities = [{"sign": [x1, y1, x2 - x1, y2 - y1]}]
    record, _ = built(tmp_path, img_filename="phone.png", img_size=frame.size, relevant_entities=entities)
    for source in (record.image, load_dataset(str(tmp_path / "out"))["train"][0]["image"]):
        assert cut(load_picture(source), record.solution.entities[0].box).getcolors() == [(800, (255, 0, 0))]


@pytest.mark.slow
def test_bad_records_are_named_and_counted_and_the_rest_is_built(tmp_path, capsys):
    bad = {
        "missing": item(img_filename="gone.jpg"),
        "corrupt": item(img_filename="bad.jpg"),
        "is missing": item(img_filename="../secret.jpg"),
        "not among its options": item(true_answers=["C"]),
        "no true_answers": item(true_answers=[]),
        "no questions": item(questions=None),
        "lettered from A": item(possible_answers={"A": "x", "C": "y"}),
        "wrong type": item(relevant_entities="sign"),
        "does not fit": item(img_size=[100, 100]),
        "limit": item(questions="x" * 30_000),
        "not a JSON object": 7,
    }
    source = write_source(tmp_path / "raw", train={**bad, **{str(i): item() for i in range(1000 - len(bad))}})
    (source / "images" / "bad.jpg").write_bytes(b"junk")
    noise(200, 100).save(tmp_path / "secret.jpg")
    assert rivcot("build", "drivingvqa", "--source", source, "--out", tmp_path / "out") == 0
    printed = capsys.readouterr()
    assert "989 rows, 11 skipped" in printed.out and "gone.jpg" in printed.err
    notices = read_rows(tmp_path / "out" / "notices.jsonl")
    assert [notice["id"] for notice in notices if notice["id"] in notice["reason"]] == list(bad)
    assert len(records(tmp_path / "out")) == 989


def test_a_repeated_id_is_reported(tmp_path):
    source = write_source(tmp_path / "raw")
    (source / "train.json").write_text(f'{{"1": {json.dumps(item())}, "1": {json.dumps(item())}}}', "utf-8-sig")
    facts = build_drivingvqa(source, tmp_path / "out").splits["train"]
    assert (facts.rows, facts.skipped) == (1, 1)


def test_zips_and_the_hub_give_the_same_records(tmp_path, monkeypatch):
    source = write_source(tmp_path / "raw", train={"1": item()})
    build_drivingvqa(source, tmp_path / "expected")
    flat = shutil.make_archive(tmp_path / "flat", "zip", tmp_path, "raw")
    shutil.make_archive(source / "images", "zip", source, "images")
    shutil.rmtree(source / "images")
    nested = shutil.make_archive(tmp_path / "nested", "zip", source)
    asked = []  # the Hub's datasets are out of reach, so its folder is stood in for
    monkeypatch.setattr(huggingface_hub, "snapshot_download", lambda name, **_: asked.append(name) or source)
    for given in (["--source", flat], ["--source", nested], ["--source", source], []):
        assert rivcot("build", "drivingvqa", *given, "--out", tmp_path / "out") == 0
        assert records(tmp_path / "out") == records(tmp_path / "expected")
    assert asked == ["EPFL-DrivingVQA/DrivingVQA"]


def test_a_holdout_keeps_each_picture_in_one_split(tmp_path):
    items = {str(i): item(img_filename=f"{i % 4}.jpg") for i in range(8)}
    source = write_source(tmp_path / "raw", train=items)
    for i in range(4):
        noise(200, 100, i).save(source / f"{i}.jpg")
    build_drivingvqa(source, tmp_path / "out", holdout=0.25)
    assert [record.id for record in records(tmp_path / "out", "validation")] == ["3", "7"]
    assert len(records(tmp_path / "out")) == 6


@pytest.mark.parametrize(
    ("text", "cause"), [("{", "not valid JSON"), ("[]", "keyed by id"), ('{"1": {}}', "no record")]
)
def test_a_failed_build_leaves_the_old_dataset(tmp_path, text, cause):
    before, _ = built(tmp_path)
    (tmp_path / "raw" / "train.json").write_text(text)
    with pytest.raises(InputError, match=cause):
        build_drivingvqa(tmp_path / "raw", tmp_path / "out")
    assert records(tmp_path / "out") == [before]
    assert sorted(path.name for path in tmp_path.iterdir()) == ["out", "raw"]


@pytest.mark.skipif(not (SHARED / "road_exam").is_dir(), reason="needs the road_exam photos")
@pytest.mark.slow
def test_real_photos(tmp_path):
    splits = build_drivingvqa(SHARED / "road_exam", tmp_path / "out").splits
    assert {name: (facts.rows, facts.notices) for name, facts in splits.items()} == {
        "train": (868, []),
        "test": (148, []),
    }
