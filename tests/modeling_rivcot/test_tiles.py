"""Tiles that keep their picture's aspect ratio."""

from dataclasses import replace

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from dataset_scripts.turns import write_turns
from modeling_rivcot.configuration_rivcot import Recipe
from modeling_rivcot.jobs import Job
from modeling_rivcot.limits import InputError
from modeling_rivcot.pictures import load_picture
from modeling_rivcot.renderer import IGNORED, recipe_of
from modeling_rivcot.tiles import fitted_grid
from rivcot import load_model
from rivcot.training.collator import collate
from rivcot.training.samples import Augmentation, make_sample

from ..scripted import Scripted, with_recipe
from ..stripes import RECORDS, encoded, noise
from ..tiny import FAMILIES
from .test_families import stock_inputs

WIDE = replace(RECORDS[4], image=encoded(noise(900, 300)))


@given(st.integers(1, 5000), st.integers(1, 5000), st.integers(1, 300))
def test_a_grid_keeps_its_budget_and_no_other_shows_the_picture_larger(width, height, budget):
    rows, columns = fitted_grid((width, height), budget)
    assert 1 <= rows * columns <= budget
    scale = min(rows / height, columns / width)
    assert (int(height * scale) + 2) * (int(width * scale) + 2) > budget or min(rows, columns) == 1
    if min(rows, columns) > 1:
        assert abs(columns - rows * width / height) <= 0.5 or abs(rows - columns * height / width) <= 0.5


@pytest.mark.parametrize("family", [name for name in FAMILIES if "llava" not in name])
@pytest.mark.slow
def test_decoding_training_and_the_stock_model_agree(stock, family, tmp_path):
    model = with_recipe(load_model(stock(family), dtype="float32"), keep_aspect=True)
    sample = make_sample(WIDE, (900, 300), model.renderer, Augmentation(), "")
    batch = collate([(WIDE, sample)], model.renderer)
    assert {(tile["shape"].rows, tile["shape"].columns) for tile in batch["tiles"]} == {(1, 3)}
    decoder = Scripted(model, [[turn.text for turn in write_turns(WIDE.question, WIDE.solution, model.recipe)]])
    [trace] = decoder.traces([Job(WIDE.image, WIDE.question)])
    assert list(trace.tokens) == batch["input_ids"][0].tolist() and (batch["labels"] != IGNORED).any()
    with torch.no_grad():
        references = [model(input_ids=batch["input_ids"].to(model.device), tiles=batch["tiles"]).logits[0]]
        if model.renderer.family.pretrained_on_any_shape:  # SmolVLM's stock processor makes only squares
            model.save_pretrained(tmp_path)
            references.append(model(**stock_inputs(tmp_path, model, WIDE)).logits[0])
    for full in references:
        seen = [(scores, full[length - 1]) for _, length, scores in decoder.seen]
        torch.testing.assert_close(*zip(*seen, strict=True), rtol=0, atol=1e-4)


def test_smolvlms_tokens_are_those_of_its_connector_on_any_grid(stock):
    model = load_model(stock("idefics3"), device="cpu")
    family, patches = model.renderer.family, torch.randn(1, 8, 8, 32)
    square = model.model.connector(patches.flatten(1, 2)).view(4, 4, -1)
    shape = replace(family.tile_shape((1, 1), 32), rows=2, columns=3, tokens=6)
    part = family.project(model.model, patches[:, :4, :6].flatten(1, 2), shape)
    torch.testing.assert_close(part[0], square[:2, :3].flatten(0, 1))


def test_a_line_of_text_fills_its_tile_without_padding(stock):
    renderer = with_recipe(load_model(stock("qwen3_vl")), keep_aspect=True, crop_size=128).renderer
    shape = renderer.crop_shape((400, 25))
    assert (shape.rows, shape.columns, shape.content) == (2, 32, (0, 0, 512, 32))


@pytest.mark.parametrize("family", FAMILIES)
def test_a_stock_model_gets_the_tiles_of_its_pretraining_and_a_stored_one_its_squares(stock, family):
    config = load_model(stock(family)).config
    config.rivcot = {"format_version": 1}
    assert recipe_of(config) == Recipe()
    config.rivcot = None
    assert recipe_of(config).keep_aspect == (family not in ("idefics3", "smolvlm", "llava", "llava_onevision"))


def test_qwen_keeps_its_own_resolution_up_to_a_limit(stock):
    renderer = with_recipe(load_model(stock("qwen3_vl")), keep_aspect=True, scene_size=None).renderer
    assert renderer.scene_tile(load_picture(noise(322, 158))).pixels.shape == (3, 160, 320)
    assert 1200 < renderer.scene_shape((4000, 3000)).tokens <= 1280


def test_a_family_of_squares_says_so(model):
    with pytest.raises(InputError, match="square tiles only"):
        with_recipe(model, keep_aspect=True)
