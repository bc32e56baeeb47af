from dataclasses import replace

import pytest
import torch

from dataset_scripts.solution import Passage, Solution
from modeling_rivcot.notation import find_boxes
from modeling_rivcot.pictures import cut, load_picture
from modeling_rivcot.question import Question
from modeling_rivcot.renderer import IGNORED
from rivcot.scoring.replies import parse_answer
from rivcot.training.collator import collate
from rivcot.training.sampler import GroupedOrder
from rivcot.training.samples import Augmentation, make_sample, scene_of

from ...stripes import PICTURE, RECORDS


def test_padding_is_not_supervised_though_it_is_the_end_token(model):
    renderer = model.renderer
    assert renderer.tokenizer.pad_token_id == renderer.end_id
    batch = collate(
        [(r, make_sample(r, PICTURE, renderer, Augmentation(), "")) for r in (RECORDS[4], RECORDS[0])], renderer
    )
    assert (batch["labels"] == renderer.end_id).sum(1).tolist() == [4, 2]
    assert (batch["input_ids"][1, -9:] == renderer.end_id).all() and (batch["labels"][1, -9:] == IGNORED).all()
    assert torch.equal(batch["labels"][batch["labels"] != IGNORED], batch["input_ids"][batch["labels"] != IGNORED])


def test_shuffling_keeps_the_meaning_of_both_of_the_above(model):
    record = replace(RECORDS[0], question=Question(("Which?",), ("Flat", "Up", "Both of the above")))
    samples = [make_sample(record, PICTURE, model.renderer, Augmentation(shuffle_options=1), s) for s in "abcdefgh"]
    orders = {sample.question.options for sample in samples}
    assert orders == {("Flat", "Up", "Both of the above"), ("Up", "Flat", "Both of the above")}


@pytest.mark.parametrize("text", ["It lies flat, so A is right.", "The first option fits.", "Not (b)."])
def test_options_stay_where_the_explanation_names_them(model, text):
    record = replace(RECORDS[6], solution=Solution(("A",), text, steps=(Passage(text),)))
    changes = Augmentation(shuffle_options=1, drop_options=0.5)
    assert {make_sample(record, PICTURE, model.renderer, changes, s).question for s in "abcdefgh"} == {record.question}


@pytest.mark.parametrize("seed", "abcdefghijkl")
def test_augmented_boxes_crops_and_answers_stay_true(model, seed):
    record, augmentation = RECORDS[5], Augmentation(zoom=0.4, crop_jitter=0.2, shuffle_options=1, drop_options=0.3)
    sample = make_sample(record, PICTURE, model.renderer, augmentation, seed)
    assert (
        sample
        == make_sample(record, PICTURE, model.renderer, augmentation, seed)
        != make_sample(record, PICTURE, model.renderer, augmentation, "")
    )
    scene, text = scene_of(load_picture(record.image), sample.window), "".join(turn.text for turn in sample.turns)
    for box, region in zip(find_boxes(text), sample.regions, strict=True):
        in_box, in_crop = (
            {c: n for n, c in cut(scene, area).getcolors()}[255, 255, 255] for area in (box.corners, region)
        )
        assert in_box >= 105 and in_crop >= 96  # of the mark's 128 white pixels; jitter may cut its edge
    answer = parse_answer(text, sample.question)
    assert (sample.question.options["AB".index(answer[0])] if sample.question.options else answer) == "Up"


def test_batches_have_similar_lengths_and_change_with_the_epoch():
    order = GroupedOrder(list(range(400)), 4, 0)
    first = list(order)
    assert sorted(first) == list(range(400)) and first == list(order)
    assert sum(max(first[i : i + 4]) - min(first[i : i + 4]) for i in range(0, 400, 4)) / 100 < 30
    order.set_epoch(1)
    assert list(order) != first
