"""Questions about several pictures, and about the pages of a PDF or a TIFF."""

import io

import pytest
from PIL import Image

import rivcot
from modeling_rivcot.jobs import Job
from modeling_rivcot.limits import InputError
from modeling_rivcot.pictures import held_pictures
from rivcot.locators import recognition
from rivcot.locators.page_search import NO_MATCH

from ...commands import printed_json, python
from ...commands import rivcot as run
from ...documents import LETTER, SHOP, locked, pdf, printed, scanned
from ...scripted import QUESTION, Scripted
from ...stripes import noise
from ...tiny import SIZE

WHITE, TOTAL = Image.new("RGB", (700, 1000), "white"), "What is the total?"


@pytest.fixture(scope="module")
def model(untrained):
    return rivcot.load_model(untrained(), scene_size=SIZE)


def ask(model, document, question=TOTAL, **settings):
    return model.reason({"images": document, "question": question}, max_new_tokens=2, **settings)


@pytest.mark.parametrize("locator", ["auto", "text"])
def test_a_text_layer_names_the_page_and_the_line(model, monkeypatch, locator):
    monkeypatch.setattr(recognition, "_read", lambda _: pytest.fail("the text layer stands in"))
    trace = ask(model, document := pdf(*[LETTER] * 6, SHOP, LETTER), locator=locator)
    [step], top = [own for own in trace.steps if "Total 26.60" in own.read], (72 + 20 * 17) / 792
    assert (trace.page, step.page, trace.to_dict()["box_pages"][0]) == (7, 7, 7)
    assert step.box[0] == pytest.approx(72 / 612, abs=0.01) and step.box[1] < top < step.box[3] < top + 0.01
    assert max(step.crop(document).size) == pytest.approx(1024, abs=2) and "Page 7" in trace._repr_html_()


def test_the_text_of_a_turned_page_lies_where_it_is_drawn():
    [page] = held_pictures([pdf(["Total 26.60"], rotate=180)])
    [line] = recognition.lines_of(page)
    assert page().crop(line.box).getextrema()[0][0] < 99 and line.centre[1] > 1900


@pytest.mark.parametrize("kind", ["PDF", "TIFF"])
@pytest.mark.slow
def test_a_scan_is_recognised_at_its_own_resolution(model, kind):
    trace = ask(model, document := scanned(kind, WHITE, printed(LETTER), printed(SHOP)))
    assert trace.page == 3 and "26.60" in str(trace.crops) and held_pictures([document])[2].size == WHITE.size


def test_a_scan_is_rendered_pixel_for_pixel():
    picture = noise(461, 933).convert("L").point(lambda value: 255 * (value > 127)).convert("P")  # stored without loss
    picture.save(file := io.BytesIO(), "pdf", resolution=150)
    assert held_pictures([file.getvalue()])[0]().tobytes() == picture.convert("RGB").tobytes()


def test_a_question_can_name_its_page(model):
    assert ask(model, pdf(*[SHOP] * 6), "What is the total on page 5?").page == 5


@pytest.mark.parametrize("pages", [[LETTER] * 6, [LETTER] * 2, [[]] * 3], ids=["long", "short", "blank"])
def test_when_nothing_matches_nothing_is_cited(model, pages):
    streamed = []
    trace = ask(model, pdf(*pages), "Who is the landlord?", stream=streamed.append)
    assert (trace.stop_reason, trace.answer, trace.boxes, trace.page, streamed) == (
        "no_match",
        None,
        [],
        None,
        [NO_MATCH],
    )


def test_separate_pictures_are_all_shown_and_each_match_gets_its_crop(model):
    trace = ask(model, [printed(SHOP), WHITE, printed([*SHOP[:-2], "Total 3.10"])], "Which total is higher?")
    assert sorted((crop.page, "3.10" in crop.read) for crop in trace.crops) == [(1, False), (3, True)]
    assert trace.tokens.count(model.renderer.image_id) == 5 * model.renderer.largest_crop.tokens


def test_two_short_files_are_compared(model):
    assert sorted(crop.page for crop in ask(model, [pdf(SHOP), pdf(SHOP[1:])], "Which total is higher?").crops) == [
        1,
        2,
    ]


@pytest.mark.filterwarnings("ignore:Corrupt EXIF", "ignore:Truncated")
def test_a_tiff_that_is_cut_short_is_refused(model):
    with pytest.raises(InputError, match="TIFF is broken"):
        ask(model, scanned("TIFF", WHITE, WHITE)[:1_000_000])


def test_no_box_lands_on_a_blank_page(stock, model, monkeypatch):
    monkeypatch.setattr("rivcot.locators.heads._PICTURES", 2)
    assert [crop.page for crop in ask(model, [WHITE, noise(90, 90)], locator="attention").crops] == [2]
    writing = Scripted(rivcot.load_model(stock()), [["Reasoning: It [0.1, 0.1, 0.2, 0.2]", ".\nAnswer(s): A."]])
    assert [crop.page for crop in writing.traces([Job(WHITE, QUESTION, more_pictures=(noise(90, 90),))])[0].crops] == [
        2
    ]


def test_ask(untrained, tmp_path, capsys):
    (tmp_path / "a.pdf").write_bytes(pdf(LETTER, SHOP))
    WHITE.save(tmp_path / "b.png")
    flags = ["--model", untrained(), "--scene-size", SIZE, "--max-new-tokens", 2, "--locator", "text"]
    assert run("ask", tmp_path / "a.pdf", *flags, TOTAL, "--save", tmp_path / "trace.png") == 0
    assert "Looking at page 2" in capsys.readouterr().err and (tmp_path / "trace.png").exists()
    assert printed_json(capsys, "ask", tmp_path / "b.png", TOTAL, "--also", tmp_path / "a.pdf", *flags)["page"] == 3


REFUSED = {
    "is broken": pdf(SHOP)[:60],
    "is locked": locked(pdf(SHOP)),
    "5,000 pages": pdf(*[[]] * 5000),
    "200 by 200 inches": pdf(SHOP, SHOP, size=(14_400, 14_400)),
}


def test_a_pdf_past_the_limits_is_refused_under_a_cap_on_memory(tmp_path):
    for name, file in REFUSED.items():
        (tmp_path / name).write_bytes(file)
    script = """import resource, sys
from rivcot.cli import main
resource.setrlimit(resource.RLIMIT_DATA, (2**29, 2**29))
assert [main(["ask", name, "What?"]) for name in sys.argv[1:]] == [1] * 4 and "torch" not in sys.modules"""
    lines = python("-c", script, *REFUSED, cwd=tmp_path, stream="stderr").splitlines()
    assert all(cause in line for cause, line in zip(REFUSED, lines, strict=True))


def test_the_limit_on_pages_holds_for_all_of_a_question(model):
    with pytest.raises(InputError, match="120 pages"):
        ask(model, [pdf(*[[]] * 60)] * 2)
