import threading
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import partial

import pytest
import torch
from PIL import Image

from dataset_scripts.turns import write_turns
from modeling_rivcot.boxes import WHOLE
from modeling_rivcot.configuration_rivcot import Recipe
from modeling_rivcot.conversation import ANOTHER
from modeling_rivcot.jobs import Job
from modeling_rivcot.limits import InputError
from modeling_rivcot.locator import Region
from modeling_rivcot.pointer import closer_view, patch_grid, tower_layers, view_pixels, whole_view
from rivcot import load_model
from rivcot.inference.decoder import Decoder
from rivcot.training.recipes import with_recipe

from ..scripted import QUESTION, Scripted, follow, trained_tokens
from ..stripes import RECORDS, noise
from ..tiny import FAMILIES

SCRIPT = ("Reasoning: The sign [", " is plain.\nAnswer(s): B.")


def pointing(stock, family="idefics3", **recipe):
    return with_recipe(load_model(stock(family), device="cpu"), {"locator": "pointer", "pointer_size": 64, **recipe})


@pytest.mark.parametrize("family", FAMILIES)
def test_a_patch_lies_in_the_grid_where_it_lies_in_the_picture(stock, family):
    model, plain = pointing(stock, family), Image.new("RGB", (96, 64), "grey")
    view = whole_view(model.renderer.family, plain.size, 576)

    def grid(picture):
        return patch_grid(model.model, view_pixels(model.renderer.family, picture, view)).float()

    for row, column in ((0, 11), (5, 2), (2, 7)):
        marked = plain.copy()
        marked.paste(noise(8, 8), (8 * column, 8 * row))
        change = (grid(marked) - grid(plain)).norm(dim=-1)
        assert change.shape == (8, 12) and divmod(int(change.argmax()), 12) == (row, column)


@pytest.mark.parametrize("family", FAMILIES)
@pytest.mark.slow
def test_every_family_points_and_reads_the_tokens_that_it_was_trained_on(stock, family):
    model, record = pointing(stock, family, second_look=32), RECORDS[4]
    turns = write_turns(record.question, record.solution, model.recipe)
    decoder = Scripted(model, [[turn.text for turn in turns]])
    real = decoder._locator.at_box

    def gold(picture, state, seen, pick):
        pointed = real(picture, state, seen, pick)
        return replace(pointed, box=record.solution.entities[len(seen)].box, more=len(seen) < 2)

    decoder._locator.at_box = gold
    [trace] = decoder.traces([Job(record.image, record.question)])
    assert trace.text == "".join(turn.text for turn in turns)
    assert list(trace.tokens) == trained_tokens(model.renderer, record.question, turns)[0]
    assert model.renderer.decode(trace.tokens).count(ANOTHER) == 2


def test_the_pointer_gets_the_state_at_the_opener_with_and_without_drafts(stock, monkeypatch):
    def states(draft_length):
        monkeypatch.setattr(Decoder, "draft_length", draft_length)
        decoder, seen = Scripted(pointing(stock), [SCRIPT] * 3, batch_size=1), []
        decoder._locator.at_box = lambda picture, state, *_: seen.append(state) or Region(WHOLE, "pointer", 1.0)
        decoder.traces([Job(noise(64, 64), QUESTION)] * 3)
        assert bool(decoder.counts["accepted"]) == bool(draft_length)
        return torch.stack(seen)

    torch.testing.assert_close(states(3), states(0), atol=1e-4, rtol=0)


@pytest.mark.parametrize("size", [(1, 1), (3000, 2), (2, 3000)])
@pytest.mark.parametrize("decoding", [{}, {"constrained": False}, {"blind": True}])
def test_any_picture_gets_a_valid_box(stock, size, decoding):
    decoder = Scripted(pointing(stock, second_look=32), [SCRIPT], **decoding)
    [trace] = decoder.traces([Job(noise(*size), QUESTION)])
    [(x1, y1, x2, y2)] = trace.boxes
    assert 0 <= x1 < x2 <= 1 and 0 <= y1 < y2 <= 1 and trace.answer == ["B"]


def test_a_model_that_keeps_pointing_is_stopped_and_streams_its_text(stock):
    events = []
    trace = follow(pointing(stock), SCRIPT[0], " and the mark [", max_crops=2, listener=events.append)
    assert len(trace.boxes) == 2 and trace.stop_reason == "max_crops"
    assert "".join(event for event in events if isinstance(event, str)).strip() == trace.text


def test_a_second_look_surrounds_the_guess_and_maps_back(stock):
    family, guess = pointing(stock).renderer.family, (0.9, 0.4, 0.95, 0.5)
    view = closer_view(family, (1000, 500), whole_view(family, (1000, 500), 576), guess, 64)
    assert view.window == pytest.approx((0.85, 0.3, 1.0, 0.6)) and view.shape.size == (64, 64)
    assert view.to_picture(view.to_view(guess)) == pytest.approx(guess)


@pytest.mark.parametrize("setting", [{"locator": "finger"}, {"pointer_size": 0}, {"second_look": "yes"}])
def test_a_bad_setting_is_named(setting):
    with pytest.raises(InputError, match=next(iter(setting))):
        Recipe(**setting)


def test_two_threads_get_their_own_patches(stock):
    model = pointing(stock)
    view = whole_view(model.renderer.family, (96, 64), 576)
    pictures = [view_pixels(model.renderer.family, noise(96, 64, seed), view) for seed in (1, 2)]
    alone, together = [patch_grid(model.model, own) for own in pictures], threading.Barrier(2, timeout=30)
    tower_layers(model.model)[0].register_forward_pre_hook(lambda *_: (together.wait(), None)[1])
    with ThreadPoolExecutor(2) as pool:
        torch.testing.assert_close(list(pool.map(partial(patch_grid, model.model), pictures)), alone)
