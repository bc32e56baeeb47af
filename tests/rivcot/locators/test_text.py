"""The real recogniser and the real sentence model, on drawn pages."""

import io

import pytest
from PIL import Image, ImageDraw, ImageFont

from dataset_scripts.geometry import area
from modeling_rivcot.configuration_rivcot import Decoding
from modeling_rivcot.locator import Asked
from modeling_rivcot.pictures import held_pictures
from modeling_rivcot.question import Question
from rivcot import load_model
from rivcot.integrations.app.examples import receipt
from rivcot.locators.recognition import read_lines
from rivcot.locators.relevance import shared_words
from rivcot.locators.text import Page

from ...tiny import SIZE

RECEIPT = Image.open(io.BytesIO(receipt())).crop((900, 300, 1900, 1200))


@pytest.mark.parametrize(
    ("question", "line", "row"),
    [
        ("What is the total?", "TOTAL", "TOTAL 26.60"),
        ("How much was the oil?", "Olive oil", "Olive oil 8.75"),
        ("What did the espresso cost?", "Coffee beans", "Coffee beans 7.45"),  # no word in common
    ],
)
def test_the_line_that_bears_on_the_question(question, line, row):
    page = Page(Asked(held_pictures([RECEIPT]), Question((question,)), Decoding()))
    region = next(page.regions())
    assert page.ranked[0].text == line and row in region.read and area(region.window) < 0.2


@pytest.mark.parametrize(
    ("question", "lines"),
    [
        ("合计金额是多少", ["开票日期", "合计金额 26.60", "购买方名称"]),
        ("Quel est le montant payé ?", ["Date", "MONTANT PAYE", "Merci"]),
        ("Wie hoch ist der Gesamtbetrag?", ["Datum", "Gesamt 26,60", "Danke"]),
        ("What is the invoice number?", ["Order number", "lnvoiceNumber", "What is this"]),  # as it can be misread
    ],
)
def test_words_match_in_other_languages_and_in_part(question, lines):
    assert shared_words(question, lines).argmax() == 1


def test_small_print_in_a_large_picture_is_read_whole_across_the_windows():
    picture, text = Image.new("RGB", (4500, 300), "white"), "Serial number 4471 of the long production run 2908"
    ImageDraw.Draw(picture).text((1350, 100), text, "black", ImageFont.load_default(14))
    assert [line.text for line in read_lines(picture)] == [text]


def test_the_model_is_given_what_was_read_and_the_trace_says_so(untrained):
    model = load_model(untrained(), scene_size=SIZE, locator="text")
    trace = model.reason(RECEIPT, "What is the total?", max_new_tokens=2)
    (crop,) = trace.to_dict()["crops"]
    assert crop["locator"] == "text" and "26.60" in crop["read"] and "26.60" in trace._repr_html_()
    assert "TOTAL 26.60" in model.renderer.decode(trace.tokens) and "26.60" not in trace.answer

    orders = [model.reason(RECEIPT, "What is the total?", options) for options in (["30", "26.60"], ["26.60", "30"])]
    assert orders[0].probabilities["A"] == pytest.approx(orders[1].probabilities["B"], rel=1e-4, abs=0)

    hidden = model.reason(RECEIPT, "What is the total?", max_new_tokens=2, crops="blank", locator="text")
    assert "26.60" not in model.renderer.decode(hidden.tokens) + str(hidden.to_dict())
    assert not model.reason(Image.new("RGB", (90, 60)), "What is the total?", max_new_tokens=2).crops
