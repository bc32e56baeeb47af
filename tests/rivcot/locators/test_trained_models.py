"""A model that places its own boxes, with the other locators beside its own, and with recognised text."""

from dataclasses import replace

import pytest
from PIL import Image

from dataset_scripts.geometry import holds_centre
from dataset_scripts.record import Record
from dataset_scripts.solution import Passage, Solution
from modeling_rivcot.jobs import Job
from modeling_rivcot.locator import Region
from modeling_rivcot.modeling_rivcot import model_class
from modeling_rivcot.pointer import PointerLocator
from modeling_rivcot.question import Entity, Question
from rivcot import InputError, load_model
from rivcot.training.recipes import with_recipe
from rivcot.training.samples import Augmentation, make_sample

from ...documents import SHOP, printed
from ...scripted import Scripted
from ...stripes import encoded

PAGE, ASKED = printed(SHOP), Question(("What is the total?",))
TOTAL, ITEM = (0.08, 0.753, 0.25, 0.781), (0.08, 0.08, 0.25, 0.11)


def pointing(stock, monkeypatch, box, confidence, **recipe):
    monkeypatch.setattr(PointerLocator, "at_box", lambda *_: Region(box, "pointer", confidence))
    return with_recipe(load_model(stock("idefics3")), {"locator": "pointer", "least_confidence": 0.05, **recipe})


def answer(model, reply, **decoding):
    script = ["Reasoning: The total [", f".\nAnswer(s): {reply}."]
    return Scripted(model, [script], **decoding).traces([Job(PAGE, ASKED)])[0]


def test_auto_looks_where_the_pointer_has_found_nothing(stock, monkeypatch):
    model = pointing(stock, monkeypatch, ITEM, 0.01)
    assert answer(model, "26.60").stop_reason == "no_match"
    trace = answer(model, "26.60", locator="auto")
    assert trace.answer == "26.60" and trace.steps[0].locator == "text" and holds_centre(trace.boxes[0], TOTAL)


def test_auto_does_not_guess_on_a_blank_page(stock, monkeypatch):
    monkeypatch.setattr("rivcot.locators.second_opinion.FOCUSED", (0, 0))  # any peak of the attention would count
    decoder = Scripted(pointing(stock, monkeypatch, ITEM, 0.01), [["Reasoning: The total ["]], locator="auto")
    assert decoder.traces([Job(Image.new("RGB", PAGE.size, "white"), ASKED)])[0].stop_reason == "no_match"


def test_auto_keeps_an_answer_that_is_printed(stock, monkeypatch):
    model = pointing(stock, monkeypatch, TOTAL, 0.1)
    assert answer(model, "26.60", locator="auto") == answer(model, "26.60")


def test_recognised_text_follows_a_crop_as_it_did_in_training(stock, monkeypatch, tmp_path):
    model = pointing(stock, monkeypatch, TOTAL, 0.9, crop_text=True, crop_growth=0.1)
    solution = Solution(("26.60",), "The total.", (Entity("total", TOTAL),), (Passage("The total", 0), Passage(".")))
    sample = make_sample(Record("1", encoded(PAGE), ASKED, solution), PAGE.size, model.renderer, Augmentation(), "")
    trace = answer(model, "26.60")
    assert trace.steps[0].read == "Total 26.60" and "Text: Total 26.60" in model.renderer.decode(trace.tokens)
    assert list(trace.tokens) == sample.tokens(model.renderer)[0]
    assert "Text:" not in model.renderer.decode(answer(model, "26.60", crops="blank").tokens)

    model.save_pretrained(tmp_path)
    with pytest.raises(InputError, match="install the package rivcot"):
        model_class("idefics3").from_pretrained(tmp_path).reason(PAGE, ASKED.parts[0])
    with pytest.raises(InputError, match="crop_text needs the format rivcot"):
        replace(model.recipe, format="cot")
