"""`attention` and `tiles` in every family, against the stock model and its processor."""

from collections import Counter

import pytest
import torch
from transformers import AutoModelForImageTextToText, AutoProcessor

from dataset_scripts.geometry import area
from modeling_rivcot.prompting import write_plainly
from modeling_rivcot.question import Question
from modeling_rivcot.tiles import BatchTile, TileEncoder
from rivcot import load_model
from rivcot.inference.likelihood import option_reply
from rivcot.locators import heads
from rivcot.locators.attention_maps import attention_maps

from ...stripes import noise
from ...tiny import FAMILIES, SIZE

QUESTION = Question(("Which way do they run?",), ("Flat", "Up", "It is plain"))
PICTURE = noise(100, 70)


@pytest.mark.parametrize("family", FAMILIES)
@pytest.mark.slow
def test_tiles_gives_each_option_the_likelihood_that_plain_transformers_gives(untrained, family):
    model = load_model(untrained(family), scene_size=SIZE)
    trace = model.reason(PICTURE, QUESTION.parts[0], QUESTION.options, locator="tiles")

    stock = AutoModelForImageTextToText.from_pretrained(untrained(family))
    processor, own = AutoProcessor.from_pretrained(untrained(family)), model.renderer.family
    prompt = own.first_user + own.picture_lead + own.placeholder + own.after_scene + write_plainly(QUESTION)
    prompt += own.user_end + own.assistant

    def inputs(text):
        return processor(text=[text], images=[[PICTURE]], add_special_tokens=False, return_tensors="pt")

    ids, scores = inputs(prompt).input_ids[0].tolist(), []
    assert list(trace.tokens[: len(ids)]) == ids and trace.tiled and not trace.crops
    for option in QUESTION.options:
        whole = inputs(prompt + own.reply_lead + option_reply(option))
        chances = stock(**whole).logits[0, len(ids) - 1 : -1].log_softmax(1)
        scores.append(chances.gather(1, whole.input_ids[0, len(ids) :, None]).sum().item())
    logarithms = torch.tensor(list(trace.probabilities.values()), dtype=torch.float64).log()
    torch.testing.assert_close(logarithms, torch.tensor(scores).double().log_softmax(0), atol=1e-3, rtol=0)


@pytest.mark.parametrize("family", FAMILIES)
def test_attention_reads_the_models_own_and_hands_over_a_crop(untrained, family, monkeypatch):
    monkeypatch.setattr(heads, "_PICTURES", 2)
    model = load_model(untrained(family), scene_size=2 * SIZE if "qwen" in family else SIZE)
    maps, shape = attention_maps(model, TileEncoder(model, Counter()), PICTURE, "Which?")
    trace = model.reason(PICTURE, "Which?", locator="attention", max_new_tokens=3)
    (crop,) = trace.crops
    assert crop.locator == "attention" and 0 < crop.confidence <= 1.001 and area(crop.region) < 0.2

    scene, ids = model.renderer.scene_tile(PICTURE), model.renderer.opening("Which?", [shape])
    model.set_attn_implementation("eager")
    tiles = [BatchTile(key="scene", shape=shape, pixels=scene.pixels)]
    whole = model(input_ids=torch.tensor([ids]), tiles=tiles, output_attentions=True).attentions
    start = ids.index(model.renderer.image_id)
    expected = torch.stack([layer[0, :, -1, start : start + shape.rows * shape.columns] for layer in whole])
    torch.testing.assert_close(maps.flatten(2), expected, atol=1e-5, rtol=0)


def test_heads_are_those_that_look_at_the_drawn_thing_and_are_found_once(untrained, monkeypatch):
    model, boxes = load_model(untrained(), scene_size=SIZE), iter(heads.drawn_questions(100))
    shape = model.renderer.scene_shape((1, 1))

    def one_head_looks(*_):
        x1, y1, x2, y2 = next(boxes)[2]
        maps = torch.full((2, 4, 2, 2), 0.25)
        maps[1, 2] = 0
        maps[1, 2, int(y1 + y2), int(x1 + x2)] = 1
        return maps, shape

    monkeypatch.setattr(heads, "attention_maps", one_head_looks)
    monkeypatch.setattr(heads, "model_identity", lambda _: "a model that no other test has calibrated")
    found = heads.heads_of(model, None)
    monkeypatch.setattr(heads, "calibrate", None)
    assert found[0] == (1, 2) and heads.heads_of(model, None) == found
