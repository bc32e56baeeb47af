"""Pairs from annotated pictures: the sources, the pixel and diffusion painters, and the check."""

import json
from collections import Counter
from itertools import product
from pathlib import Path

import numpy as np
import pytest
from PIL import Image, ImageDraw
from transformers import pipeline

from modeling_rivcot.boxes import crop_region, to_pixel_xyxy
from modeling_rivcot.pictures import load_picture
from rivcot.counterfactual.cobra.changes import Change
from rivcot.counterfactual.cobra.edit_check import EditChecker
from rivcot.counterfactual.cobra.pixels import PixelPainter
from rivcot.counterfactual.cobra.sources import genome_scenes, gqa_scenes
from tests.commands import SHARED, read_rows, records_of, rivcot
from tests.rivcot.counterfactual.cobra.tiny_painters import save_checker, save_diffusion
from tests.servers import completion, stand_in

COLOURS = {"red": (220, 20, 20), "blue": (20, 70, 220), "green": (20, 200, 20), "yellow": (230, 210, 20)}
NAMES = ["cup", "vase", "bowl"]
COCO = ["build", "cobra", "--coco", "coco.json", "--images", "photos", "--checker", "none"]


@pytest.fixture(autouse=True)
def photos(tmp_path, monkeypatch):
    """Each has two coloured diamonds on grey. One more is missing, and one has a crowd."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    Path("photos").mkdir()
    annotations = [{"image_id": 9, "category_id": 0, "bbox": [0, 0, 9, 9], "iscrowd": 1}]
    for number in range(8):
        canvas = ImageDraw.Draw(picture := Image.new("RGB", (240, 120), (120 + number,) * 3))
        for place, x in enumerate((10, 190)):
            diamond = [x + 20, 40, x + 40, 60, x + 20, 80, x, 60]
            canvas.polygon(diamond, list(COLOURS.values())[(number + place) % 4])
            shape = {"bbox": [x, 40, 41, 41], "segmentation": [diamond]}
            annotations.append({"image_id": number, "category_id": (number + place) % 3, **shape})
        picture.save(f"photos/{number}.jpg", "PNG")
    images = [{"id": n, "file_name": f"{n}.jpg", "width": 240, "height": 120} for n in range(10)]
    categories = [{"id": id_, "name": name} for id_, name in enumerate(NAMES)]
    Path("coco.json").write_text(json.dumps({"images": images, "annotations": annotations, "categories": categories}))


def pairs_of(dataset):
    records = records_of(dataset)
    for original, edited in zip(records[::2], records[1::2], strict=True):
        before, after = (np.asarray(load_picture(record.image)) for record in (original, edited))
        near = np.zeros(before.shape[:2], bool)
        for node in (*original.details["graph"]["nodes"], *edited.details["graph"]["nodes"]):
            x1, y1, x2, y2 = to_pixel_xyxy(crop_region(node["box"], 0.15, 0), (240, 120))
            near[y1:y2, x1:x2] |= node["id"] in original.details["edit"]["nodes"]
        yield original, edited, before, after, near


def test_pixel_edits_show_the_edited_graph_and_touch_nothing_else(capsys):
    assert rivcot(*COCO, "--pairs", 24, "--test-share", 0) == 0
    assert "2 scenes that cannot be read" in capsys.readouterr().out
    rules = set()
    for original, edited, before, after, near in pairs_of("cobra"):
        edit = edited.details["edit"]
        rules.add(edit["rule"])
        assert (before == np.asarray(Image.open(f"photos/{original.details['scene']}.jpg"))).all()
        assert original.image[:8] == edited.image[:8] and (before == after)[~near].all()
        for node in edited.details["graph"]["nodes"]:
            x1, y1, x2, y2 = to_pixel_xyxy(node["box"], (240, 120))
            middle = after[(y1 + y2) // 2, (x1 + x2) // 2].astype(int)
            nearest = min(COLOURS, key=lambda name: abs(middle - COLOURS[name]).sum())
            assert np.ptp(middle) > 100 and [word["text"] for word in node["properties"]] in ([], [nearest])
        if edit["rule"] == "removeEntity":
            assert np.ptp(after[near].astype(int)) < 10
    assert rules == set(PixelPainter.rules) and any(record.details["control"] for record in records_of("cobra"))


def test_no_photo_is_in_two_splits():
    assert rivcot(*COCO, "--pairs", 8, "--test-share", 0.5) == 0
    train, test = ({record.details["scene"] for record in records_of("cobra", split)} for split in ("train", "test"))
    assert train and test and not train & test


@pytest.mark.slow
def test_diffusion_changes_only_its_mask_unless_both_are_restyled(tmp_path):
    diffusion = [
        *COCO,
        "--pairs",
        3,
        "--test-share",
        0,
        "--painter",
        "diffusion",
        "--steps",
        3,
        *save_diffusion(tmp_path),
    ]
    diffusion += ["--rules", "addEntity", "removeEntity", "swapProperty"]
    assert (
        rivcot(*diffusion)
        == rivcot(*diffusion, "--out", "again")
        == rivcot(*diffusion, "--out", "styled", "--style", "ink")
        == 0
    )
    assert records_of("cobra") == records_of("again") and len(records_of("cobra")) == 6
    for (_, edited, before, after, near), (_, _, *styled, _) in zip(pairs_of("cobra"), pairs_of("styled"), strict=True):
        assert (before == after)[~near].all() and (before != after)[near].mean() > 0.5
        assert all((own != before)[~near].mean() > 0.5 for own in styled)
        assert edited.details["made_by"] == {"paint": "inpainter"}


def test_diffusion_keeps_no_blacked_out_edit_and_needs_enough_steps(tmp_path, monkeypatch, capsys):
    flags = iter([True])
    monkeypatch.setattr(
        "diffusers.StableDiffusionControlNetInpaintPipeline.run_safety_checker",
        lambda _, image, *__: (image, [next(flags, False)]),
    )
    command = [*COCO, "--pairs", 1, "--test-share", 0, "--painter", "diffusion", *save_diffusion(tmp_path)]
    assert rivcot(*command, "--steps", 0) == rivcot(*command, "--steps", 2, "--style", "ink") == 1
    assert "--steps must be from 3 to 500 with --style" in capsys.readouterr().err
    assert rivcot(*command, "--steps", 1) == 0 and len(records_of("cobra")) == 2
    [notice] = read_rows(Path("cobra/notices.jsonl"))
    assert "safety checker" in notice["reason"]


def test_edits_that_did_not_take_are_dropped_and_counted(tmp_path, capsys):
    checker, pictures = save_checker(tmp_path / "clip"), [Image.new("RGB", (9, 9), c) for c in ("red", "blue")]
    took, change = EditChecker(str(checker)).took, Change((0, 0, 1, 1), "a cup", "a vase")
    assert not took(pictures[:1] * 2, [change]) and not (took(pictures, [change]) and took(pictures[::-1], [change]))
    assert rivcot(*COCO, "--checker", checker, "--test-share", 0, "--per-picture", 12) == 0
    dropped = [row for row in read_rows(Path("cobra/notices.jsonl")) if "did not take" in row["reason"]]
    assert dropped and f"{len(dropped)} edits that did not take" in capsys.readouterr().out


def test_an_edit_took_if_the_stock_classifier_prefers_each_pictures_own_words(tmp_path):
    checker, change = save_checker(tmp_path / "clip"), Change((0, 0, 1, 1), "a cup", "a vase")
    took, classify = EditChecker(str(checker)).took, pipeline("zero-shot-image-classification", str(checker))
    preferred = {}
    for colour in product((0, 128, 255), repeat=3):
        picture = Image.new("RGB", (9, 9), colour)
        best = classify(picture, candidate_labels=["a cup", "a vase"], hypothesis_template="a photo of {}.")[0]
        preferred[best["label"]] = picture
    assert took([preferred["a cup"], preferred["a vase"]], [change])
    assert not took([preferred["a vase"], preferred["a cup"]], [change])


def test_gqa_and_visual_genome_give_the_same_graph_and_questions_without_pictures():
    man, horse = {"x": 10, "y": 10, "w": 30, "h": 40}, {"x": 100, "y": 20, "w": 80, "h": 60, "attributes": ["Brown"]}
    links = [
        {"name": "riding", "object": "2"},
        {"name": "to the left of", "object": "2"},
        {"name": "on", "object": "9"},
    ]
    objects = {"1": {"name": "man", **man, "relations": links}, "2": {"name": "horses", **horse}, "3": {"name": "sky"}}
    Path("gqa.json").write_text(json.dumps({"0": {"width": 240, "height": 120, "objects": objects}, "1": []}))
    listed = [{"object_id": 1, "names": ["Man", "guy"], **man}, {"object_id": 2, "names": ["horse"], **horse}]
    links = [{"subject_id": 1, "predicate": text, "object_id": id_} for text, id_ in (("RIDING", 2), ("ON", 9))]
    Path("vg.json").write_text(json.dumps([{"image_id": 0, "objects": listed, "relationships": links}]))
    Path("image_data.json").write_text(json.dumps([{"image_id": 0, "width": 240, "height": 120}]))
    [gqa], [genome] = (
        gqa_scenes(Path("gqa.json"), None, tally := Counter()),
        genome_scenes(Path("vg.json"), None, Counter()),
    )
    assert gqa == genome and list(tally.values()) == [1, 1, 1]
    assert gqa.graph.triples({"2"}) == ["horse-has colour-brown", "man-riding-horse", "horse-is a-animal"]
    assert rivcot("build", "cobra", "--gqa", "gqa.json", "--painter", "none", "--test-share", 0) == 0
    assert read_rows(Path("cobra/train.jsonl"))[1]["details"]["role"] == "counterfactual"


@pytest.mark.skipif(not SHARED.is_dir(), reason="needs the real GQA graphs")
def test_real_gqa_graphs():
    source = ["--gqa", SHARED / "gqa" / "sceneGraphs_sample.json", "--painter", "none", "--test-share", 0]
    assert rivcot("build", "cobra", *source, "--pairs", 4) == 0 and len(read_rows(Path("cobra/train.jsonl"))) == 8


def test_captions_by_rule_and_by_a_language_model(tiny_detector):
    Path("c.csv").write_text(
        "Image;Caption\nphotos/0.jpg;A cup near a vase.\nphotos/1.jpg;A dog is on a bench.\ngone.jpg;A cat\n"
    )
    command = [
        "build",
        "cobra",
        "--captions",
        "c.csv",
        "--detector",
        tiny_detector(),
        "--painter",
        "none",
        "--test-share",
        0,
    ]

    def graphs(*more):
        assert rivcot(*command, *more) == 0
        details = [row["details"] for row in read_rows(Path("cobra/train.jsonl"))[::2]]
        return {
            own["scene"]: (
                [n["name"]["text"] for n in own["graph"]["nodes"]],
                [r["word"]["text"] for r in own["graph"]["relations"]],
            )
            for own in details
        }

    by_rule = graphs()
    assert by_rule["photos/1.jpg"] == (["dog", "bench"], ["on"])
    told = {"things": {"mug": ["wooden"], "jar": []}, "relations": [["mug", "beside", "jar"]]}
    with stand_in(lambda request: completion(json.dumps(told) if "cup" in str(request) else "{}")) as url:
        assert graphs("--llm", "m", "--base-url", url) == {**by_rule, "photos/0.jpg": (["mug", "jar"], ["beside"])}
